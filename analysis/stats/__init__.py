"""Summaries, tests, corrections and verdicts."""
