"""Which runs are live, and who means to make them."""
