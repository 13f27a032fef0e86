"""Train state, transforms and loss terms: pure JAX and optax, with no Flax and no files."""
