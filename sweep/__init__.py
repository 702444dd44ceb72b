"""Many runs: the command line, condition identity and the launcher."""
