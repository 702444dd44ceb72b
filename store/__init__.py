"""The run format, for those who write it and those who read it. It needs no torch, Hydra or pandas."""
