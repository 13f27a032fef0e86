"""Batch normalisation whose statistics are fixed once, after training."""

import flax.linen as nn
import jax
import jax.numpy as jnp

STATISTICS = "statistics"


class Normalize(nn.Module):
    """Uses the stored statistics if the variables hold any, and otherwise the batch's.

    There is no running average: one would describe the last weights, not the averaged weights
    that are exported.
    """

    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        precision, x = x.dtype, x.astype(jnp.float32)
        if self.has_variable(STATISTICS, "mean"):
            mean: jax.Array = self.get_variable(STATISTICS, "mean")
            variance: jax.Array = self.get_variable(STATISTICS, "variance")
        else:
            axes = tuple(range(x.ndim - 1))
            mean = x.mean(axes)
            variance = jnp.maximum(jnp.square(x).mean(axes) - jnp.square(mean), 0)
            if self.is_mutable_collection(STATISTICS) and not self.is_initializing():
                self.put_variable(STATISTICS, "mean", mean)
                self.put_variable(STATISTICS, "variance", variance)
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), mean.shape)
        bias = self.param("bias", nn.initializers.zeros, mean.shape)
        factor = scale * jax.lax.rsqrt(variance + 1e-5)
        return (x * factor + (bias - mean * factor)).astype(precision)
