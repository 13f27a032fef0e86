"""The 4x4, stride-2, padding-1 convolution and its transpose, for NHWC images.

XLA's transposed convolution is slow on CPU, so there both are one matrix product and a gather or,
in wide layers, Winograd's form. GPUs and TPUs keep the native operations. The choice is made when
a program is compiled, and all forms read the same kernel: 4 x 4 x (channels on the fine grid) x
(channels on the coarse grid).

The two and the kernel's gradient are the partial derivatives of one trilinear form, so each one's
transposes are the other two. They are JAX primitives because only a primitive can have both a
forward derivative and a transpose of its own: `custom_vjp` forbids `jvp`, and the automatic
transposes of the CPU forms are slower.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mcm.errors import InputError
from mcm.networks import _winograd
from mcm.networks._winograd import as_matrix

_LAYOUT = ("NHWC", "HWIO", "NHWC")

_Bilinear = Callable[[jax.Array, jax.Array], jax.Array]


def downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    if fine.shape[1] % 2 or fine.shape[2] % 2:
        raise InputError(
            f"A grid of {fine.shape[1:3]} cannot be halved. Give images whose sides divide by 8."
        )
    return _bind(_DOWN, fine, kernel)


def upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    return _bind(_UP, coarse, kernel)


def convolve(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    """Any other convolution, padded with zeros so that only its stride shrinks the grid."""
    side, (rows, columns) = len(kernel), x.shape[1:3]
    padding = [((side - 1) // 2, side // 2)] * 2
    if min(rows, columns) >= side:
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, _LAYOUT)
    # On a grid smaller than the kernel, XLA's CPU convolution is some 50 times slower than this.
    padded, places = jnp.pad(x, [(0, 0), *padding, (0, 0)]), np.ndindex(side, side)
    patches = [padded[:, i : i + rows : stride, j : j + columns : stride] for i, j in places]
    return jnp.concatenate(patches, -1) @ as_matrix(kernel)


def native_downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_general_dilated(fine, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT)


def native_upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_transpose(
        coarse, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT, transpose_kernel=True
    )


def _native_kernel_gradient(fine: jax.Array, coarse: jax.Array) -> jax.Array:
    kernel = jnp.zeros_like(fine, shape=(4, 4, fine.shape[3], coarse.shape[3]))
    return jax.linear_transpose(functools.partial(native_downsample, fine), kernel)(coarse)[0]


def matrix_downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = fine.shape
    if _suits_winograd(*fine.shape):
        return _winograd.downsample(fine, kernel)
    product = _patches(fine) @ as_matrix(kernel)
    return product.reshape(count, height // 2, width // 2, kernel.shape[3])


def matrix_upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = coarse.shape
    if _suits_winograd(count, 2 * height, 2 * width, kernel.shape[2]):
        return _winograd.upsample(coarse, kernel)
    products = as_matrix(coarse) @ as_matrix(kernel).T
    products = products.reshape(count, height * width * 16, kernel.shape[2])
    # Each fine pixel lies in up to four windows, at a place that follows from its parity.
    y, x = np.ogrid[1 : 2 * height + 1, 1 : 2 * width + 1]
    parts = []
    for up, left in itertools.product((0, 1), repeat=2):
        row, column = y // 2 - up, x // 2 - left
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places = 16 * (row * width + column) + 4 * (y - 2 * row) + x - 2 * column
        part = products.at[:, places * inside].get(mode="promise_in_bounds")
        parts.append(jnp.where(inside[..., None], part, 0))
    return functools.reduce(jnp.add, parts)


def _suits_winograd(count: Any, height: int, width: int, channels: int) -> bool:
    """Its sums outweigh the products saved in a narrow layer, or for a few or a symbolic count."""
    many = isinstance(count, int) and count >= 16
    return many and channels >= 64 and height % 4 == width % 4 == 0


def _patches(fine: jax.Array) -> jax.Array:
    """One row for each coarse pixel, holding its 4x4 window in the kernel's order."""
    count, height, width, channels = fine.shape
    rows, columns = height // 2, width // 2
    padded = jnp.pad(fine, ((0, 0), (1, 1), (1, 1), (0, 0)))
    # One axis at a time, so that the larger copy moves long runs of values.
    pairs = padded.reshape(count, rows + 1, 2, columns + 1, 2 * channels)
    across = jnp.concatenate([pairs[:, :, :, :-1], pairs[:, :, :, 1:]], axis=-1).swapaxes(2, 3)
    halves = lax.optimization_barrier(across.reshape(count, rows + 1, columns, 8 * channels))
    return as_matrix(jnp.concatenate([halves[:, :-1], halves[:, 1:]], axis=-1))


def _matrix_kernel_gradient(fine: jax.Array, coarse: jax.Array) -> jax.Array:
    if _suits_winograd(*fine.shape):
        return _winograd.kernel_gradient(fine, coarse)
    # This order avoids transposing the patches, by far the largest array, and the barrier keeps
    # XLA from swapping it back.
    product = lax.optimization_barrier(as_matrix(coarse).T @ _patches(fine))
    return product.T.reshape(4, 4, fine.shape[3], coarse.shape[3])


def _bind(primitive: Primitive, x: jax.Array, y: jax.Array) -> jax.Array:
    # The precision is read now, since its context may have ended when the program is lowered.
    dtype, precision = jnp.result_type(x, y), jax.default_matmul_precision.value
    return primitive.bind(jnp.asarray(x, dtype), jnp.asarray(y, dtype), precision=precision)


def _primitive(name: str, cpu: _Bilinear, native: _Bilinear) -> Primitive:
    @functools.partial(jax.jit, static_argnames="precision")
    def run(x: jax.Array, y: jax.Array, *, precision: str | None) -> jax.Array:
        with jax.default_matmul_precision(precision):
            return lax.platform_dependent(x, y, cpu=cpu, default=native)

    primitive = Primitive(name)
    primitive.def_impl(run)
    primitive.def_abstract_eval(lambda x, y, **_: jax.make_jaxpr(native)(x, y).out_avals[0])
    mlir.register_lowering(primitive, mlir.lower_fun(run, multiple_results=False))
    batching.primitive_batchers[primitive] = lambda arrays, axes, **options: (
        jax.vmap(functools.partial(run, **options), tuple(axes))(*arrays),
        0,
    )
    return primitive


_DOWN = _primitive("downsample", matrix_downsample, native_downsample)
_UP = _primitive("upsample", matrix_upsample, native_upsample)
_KERNEL = _primitive("kernel_gradient", _matrix_kernel_gradient, _native_kernel_gradient)
ad.defbilinear(
    _DOWN,
    lambda grad, _, kernel, **options: _UP.bind(grad, kernel, **options),
    lambda grad, fine, _, **options: _KERNEL.bind(fine, grad, **options),
)
ad.defbilinear(
    _UP,
    lambda grad, _, kernel, **options: _DOWN.bind(grad, kernel, **options),
    lambda grad, coarse, _, **options: _KERNEL.bind(grad, coarse, **options),
)
ad.defbilinear(
    _KERNEL,
    lambda grad, _, coarse, **options: _UP.bind(coarse, grad, **options),
    lambda grad, fine, _, **options: _DOWN.bind(fine, grad, **options),
)
