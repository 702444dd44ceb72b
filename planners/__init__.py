"""Planners: they choose actions through a model, learned or true, knowing only its interface."""
