"""Experiments in time: late results and drift, turned into a tally that can be trusted."""
