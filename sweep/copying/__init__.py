"""W&B as a copy of the run files."""
