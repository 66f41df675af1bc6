"""Reward families, one a file. `family.py` says what each must provide."""
