"""All that knows JAX's insides: compiling, the cache of compiled code, and random keys."""
