"""Networks, as Flax Linen modules behind plain `init` and `apply` functions."""
