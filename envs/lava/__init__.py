"""The lava worlds of Zhao et al. (2021)."""
