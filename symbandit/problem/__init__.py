"""What the user states: formulas, domains, noise, priors and model files (SymPy)."""
