"""Conscious Planning (Zhao et al. 2021) and its baselines: agents that see a set of objects."""
