"""Priors cut to the domain, the NumPyro model, and draws from the posterior."""
