"""ReLU networks for batches of sets, N x n x D.

Each is called as `module(x, mask=None)`. The mask is N x n, and true for real rows. Padding may
be anywhere and hold anything, NaN included: it reaches neither outputs nor gradients.

Examples 1 and 2 are those of "Improved Generalization Bound of Permutation Invariant Deep Neural
Networks". Saved weights refer to the layers' names.
"""

import flax.linen as nn
import jax

from mcm.errors import InputError
from mcm.networks import _pooling
from mcm.networks._checks import check_count
from mcm.networks._set_layers import checked_batch, dense, without_padding
from mcm.networks._sort import sort_rows

__all__ = ["DeepSets", "EquivariantLayer", "FlatMLP", "SortedFeatures", "SortedMLP"]


class EquivariantLayer(nn.Module):
    """X @ own + mean(X) @ shared + bias: N x n x outputs, with zeros for padding.

    Example 1's lambda I + gamma 11^T with channels, where shared = n gamma. With the mean in place
    of the sum, the layer's gain does not grow with the set.
    """

    outputs: int
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        check_count("outputs", self.outputs, 1)
        x, mask = checked_batch(x, mask)
        mean = _pooling.pool_mean(x, mask)
        start = {"kernel_init": self.kernel_init, "bias_init": self.bias_init}
        own = dense(self, "own", self.outputs, x, **start)
        shared = dense(self, "shared", self.outputs, mean, use_bias=False, **start)
        return without_padding(own + shared[:, None], mask)


class _SetNetwork(nn.Module):
    """The sizes and the dense parts that the networks have in common."""

    width: int
    depth: int
    outputs: int

    def __post_init__(self) -> None:
        for name, least in {"width": 1, "depth": 0, "outputs": 1}.items():
            check_count(name, getattr(self, name), least)
        super().__post_init__()

    @nn.nowrap
    def _hidden(self, x: jax.Array) -> jax.Array:
        for layer in range(self.depth):
            x = nn.relu(dense(self, f"hidden_{layer}", self.width, x))
        return x

    @nn.nowrap
    def _mlp(self, x: jax.Array) -> jax.Array:
        return dense(self, "output", self.outputs, self._hidden(jax.lax.collapse(x, 1)))

    @nn.nowrap
    def _head(self, pooled: jax.Array) -> jax.Array:
        hidden = nn.relu(dense(self, "head", self.width, jax.lax.collapse(pooled, 1)))
        return dense(self, "output", self.outputs, hidden)


class DeepSets(_SetNetwork):
    """Example 1: `depth` equivariant ReLU layers, pooling, and a head with one hidden layer.

    `pooling` is "mean", "sum" or "max". Only the sum can tell a set from the same set twice over.
    """

    pooling: str = "mean"

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        if self.pooling not in _pooling.POOLINGS:
            choices = ", ".join(_pooling.POOLINGS)
            raise InputError(f"There is no pooling {self.pooling!r}. Give one of {choices}.")
        x, mask = checked_batch(x, mask)
        for layer in range(self.depth):
            x = nn.relu(EquivariantLayer(self.width, name=f"equivariant_{layer}")(x, mask))
        return self._head(_pooling.POOLINGS[self.pooling](x, mask))


class SortedMLP(_SetNetwork):
    """Example 2: `FlatMLP` after the Sort layer, with the same weights.

    Exactly invariant, but continuous only for D = 1. Padding moves to the end, as zeros.
    """

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return self._mlp(sort_rows(*checked_batch(x, mask)))


class SortedFeatures(_SetNetwork):
    """`depth` ReLU layers on each row, a sort of each feature, and a head with one hidden layer.

    Invariant and continuous for every D. Each sorted feature is averaged over `bins` equal shares
    of its set, so one set of weights serves every n.
    """

    bins: int = 8

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        check_count("bins", self.bins, 1)
        x, mask = checked_batch(x, mask)
        return self._head(_pooling.pool_sorted(self._hidden(x), mask, self.bins))


class FlatMLP(_SetNetwork):
    """The baseline, not invariant: `depth` ReLU layers on the n x D numbers, and a linear layer.

    Padding stays where it is, as zeros.
    """

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return self._mlp(checked_batch(x, mask)[0])
