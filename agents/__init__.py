"""Agents: they act, store what happened, update, and give and take their state."""
