"""The atlas lowered to arrays: the questions that a policy asks each round (JAX)."""
