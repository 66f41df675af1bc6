"""Simulation studies, and replay of a log."""
