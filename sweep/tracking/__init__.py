"""Copying runs to W&B."""
