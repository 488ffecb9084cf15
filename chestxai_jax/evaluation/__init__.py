"""Statistics of a predictions table, and the checks for shortcuts. Nothing here imports JAX."""
