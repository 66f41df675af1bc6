"""Certified calculus on formulas: values, signs, roots and monotone pieces (SymPy, Arb)."""
