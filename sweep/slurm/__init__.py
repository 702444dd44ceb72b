"""Running on a SLURM cluster."""
