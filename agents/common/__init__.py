"""The parts from which agents are built: networks, distributions, optimisers, replays and hooks."""
