# One task, which env= chooses.
