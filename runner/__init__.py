"""One run: its config, training loop, evaluation, checkpoints and files."""
