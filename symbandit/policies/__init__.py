"""Rules that pick an arm, one to a file, and the wrappers around them."""
