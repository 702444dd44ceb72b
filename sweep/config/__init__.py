"""From a command line to checked configs, through Hydra."""
