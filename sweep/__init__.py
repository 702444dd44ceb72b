"""Many runs: composing, planning, launching and following them."""
