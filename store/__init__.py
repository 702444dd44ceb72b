"""The stored form of a run's settings, for those who write it and those who read it."""
