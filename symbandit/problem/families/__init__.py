"""The reward families, one a file."""
