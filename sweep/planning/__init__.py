"""Which runs a sweep has to make, and in which folders."""
