"""An experiment in a database, which many processes serve. Only `update` needs JAX."""
