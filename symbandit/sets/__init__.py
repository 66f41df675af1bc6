"""Confidence sets from bands and from the likelihood, with one module for each kind of Θ."""
