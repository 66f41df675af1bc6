"""The posterior and its methods, the random effects, and the bridges to NumPyro and ArviZ."""
