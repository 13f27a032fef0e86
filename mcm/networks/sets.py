"""ReLU networks for batches of sets, N x n x D.

Each is called as `module(x, mask=None)` and, `EquivariantLayer` aside, returns N x outputs. The
mask is N x n, and true for real rows. Padding may be anywhere and hold anything, NaN included: it
reaches neither outputs nor gradients.

Examples 1 and 2 are those of "Improved Generalization Bound of Permutation Invariant Deep Neural
Networks". Saved weights refer to the layers' names: `hidden_0` and so on, or `equivariant_0/own`
and `equivariant_0/shared`, then any `head`, and `output`.

The weights of `FlatMLP` and `SortedMLP` fix n, and those two cannot tell padding from a row of
zeros, unless every row gets a column of ones. The others take any n, and an empty set pools to
zeros. Modules that take means or sums are symmetric up to rounding.

>>> import jax, jax.numpy as jnp
>>> from mcm.networks import sets
>>> x = jax.random.normal(jax.random.key(0), (2, 5, 2))
>>> mask = jnp.arange(5) < jnp.array([[5], [3]])  # the second set has three rows
>>> model = sets.DeepSets(width=32, depth=2, outputs=1)
>>> weights = model.init(jax.random.key(1), x, mask)
>>> y = model.apply(weights, x, mask)
>>> print(jnp.allclose(y, model.apply(weights, x[:, ::-1], mask[:, ::-1]), atol=1e-5))
True
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mcm.errors import InputError
from mcm.networks._inputs import check_count, checked_batch, without_padding
from mcm.networks.sorting import sort_rows

__all__ = ["DeepSets", "EquivariantLayer", "FlatMLP", "SortedFeatures", "SortedMLP"]


class EquivariantLayer(nn.Module):
    """X @ own + mean(X) @ shared + bias: N x n x outputs, with zeros for padding.

    Example 1's lambda I + gamma 11^T with channels, where shared = n gamma. With the mean in place
    of the sum, the layer's gain does not grow with the set.

    >>> module = sets.EquivariantLayer(outputs=4)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((2, 5, 3)))
    >>> y.shape
    (2, 5, 4)
    """

    outputs: int
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        check_count("outputs", self.outputs, 1)
        x, mask = checked_batch(x, mask)
        mean = _pool_mean(x, mask)
        start = {"kernel_init": self.kernel_init, "bias_init": self.bias_init}
        own = _dense(self, "own", self.outputs, x, **start)
        shared = _dense(self, "shared", self.outputs, mean, use_bias=False, **start)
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
            x = nn.relu(_dense(self, f"hidden_{layer}", self.width, x))
        return x

    @nn.nowrap
    def _mlp(self, x: jax.Array) -> jax.Array:
        return _dense(self, "output", self.outputs, self._hidden(jax.lax.collapse(x, 1)))

    @nn.nowrap
    def _head(self, pooled: jax.Array) -> jax.Array:
        hidden = nn.relu(_dense(self, "head", self.width, jax.lax.collapse(pooled, 1)))
        return _dense(self, "output", self.outputs, hidden)


class DeepSets(_SetNetwork):
    """Example 1: `depth` equivariant ReLU layers, pooling, and a head with one hidden layer.

    `pooling` is "mean", "sum" or "max". Only the sum can tell a set from the same set twice over.

    >>> module = sets.DeepSets(width=8, depth=1, outputs=4)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((2, 5, 3)))
    >>> y.shape
    (2, 4)
    """

    pooling: str = "mean"

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        if self.pooling not in _POOLINGS:
            choices = ", ".join(_POOLINGS)
            raise InputError(f"There is no pooling {self.pooling!r}. Give one of {choices}.")
        x, mask = checked_batch(x, mask)
        for layer in range(self.depth):
            x = nn.relu(EquivariantLayer(self.width, name=f"equivariant_{layer}")(x, mask))
        return self._head(_POOLINGS[self.pooling](x, mask))


class SortedMLP(_SetNetwork):
    """Example 2: `FlatMLP` after the Sort layer, with the same weights.

    Exactly invariant, but continuous only for D = 1. Padding moves to the end, as zeros.

    >>> module = sets.SortedMLP(width=8, depth=1, outputs=4)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((2, 5, 3)))
    >>> y.shape
    (2, 4)
    """

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return self._mlp(sort_rows(*checked_batch(x, mask)))


class SortedFeatures(_SetNetwork):
    """`depth` ReLU layers on each row, a sort of each feature, and a head with one hidden layer.

    Invariant and continuous for every D. Each sorted feature is averaged over `bins` equal shares
    of its set, so one set of weights serves every n.

    >>> module = sets.SortedFeatures(width=8, depth=1, outputs=4)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((2, 5, 3)))
    >>> y.shape
    (2, 4)
    """

    bins: int = 8

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        check_count("bins", self.bins, 1)
        x, mask = checked_batch(x, mask)
        return self._head(_pool_sorted(self._hidden(x), mask, self.bins))


class FlatMLP(_SetNetwork):
    """The baseline, not invariant: `depth` ReLU layers on the n x D numbers, and a linear layer.

    Padding stays where it is, as zeros.

    >>> module = sets.FlatMLP(width=8, depth=1, outputs=4)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((2, 5, 3)))
    >>> y.shape
    (2, 4)
    """

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return self._mlp(checked_batch(x, mask)[0])


def _dense(parent: nn.Module, name: str, outputs: int, x: jax.Array, **options: Any) -> jax.Array:
    """Applies the parent's Dense layer `name`, saying so if its weights are for other sets."""
    if parent.has_variable("params", name):
        expected = len(parent.get_variable("params", name)["kernel"])
        if expected != x.shape[-1]:
            raise InputError(
                f"Layer {name} has weights for {expected} inputs but got {x.shape[-1]}. Give sets "
                "with the D they were made for, padded to the same n for FlatMLP and SortedMLP."
            )
    return nn.Dense(outputs, name=name, **options)(x)


# Summaries of each set's real rows. An empty set gives zeros.
def _pool_sum(x: jax.Array, mask: jax.Array) -> jax.Array:
    return without_padding(x, mask).sum(axis=1)


def _pool_mean(x: jax.Array, mask: jax.Array) -> jax.Array:
    return _pool_sum(x, mask) / _sizes(mask)[:, None]


def _pool_max(x: jax.Array, mask: jax.Array) -> jax.Array:
    largest = jnp.where(mask[..., None], x, -jnp.inf).max(axis=1)
    return jnp.where(mask.any(axis=1)[:, None], largest, 0)


def _pool_sorted(x: jax.Array, mask: jax.Array, bins: int) -> jax.Array:
    """Sorts each column, and averages it over `bins` equal shares of the set: N x bins x D.

    In a set of s rows, rank i covers [i, i + 1] / s, and counts towards each bin that it overlaps.
    So sets of every size share one scale, every row counts, and s = bins gives the sorted columns.
    """
    columns = x.swapaxes(1, 2)
    columns = sort_rows(columns[..., None], jnp.broadcast_to(mask[:, None], columns.shape))[..., 0]
    # In units of 1 / (s bins) the overlaps are whole numbers, and padding's are exactly zero.
    sizes = _sizes(mask)[:, None, None]
    rank_starts = jnp.arange(x.shape[1])[None, None, :] * bins
    bin_starts = jnp.arange(bins)[None, :, None] * sizes
    ends = jnp.minimum(rank_starts + bins, bin_starts + sizes)
    shares = jnp.maximum(ends - jnp.maximum(rank_starts, bin_starts), 0) / sizes
    return jnp.einsum("sbn,sdn->sbd", shares, columns)


def _sizes(mask: jax.Array) -> jax.Array:
    return jnp.maximum(mask.sum(axis=1), 1)


_POOLINGS = {"mean": _pool_mean, "sum": _pool_sum, "max": _pool_max}
