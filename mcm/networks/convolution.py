"""The 4x4, stride-2, padding-1 convolution and its transpose, for NHWC images.

XLA's transposed convolution is slow on CPU, so there both are one matrix product and a gather or,
in wide layers, Winograd's form. GPUs and TPUs keep the native operations. The choice is made when
a program is compiled, and all forms read the same kernel: 4 x 4 x (channels on the fine grid) x
(channels on the coarse grid).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mcm.networks import winograd

_LAYOUT = ("NHWC", "HWIO", "NHWC")


def downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(fine, kernel, cpu=matrix_downsample, default=native_downsample)


def upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(coarse, kernel, cpu=matrix_upsample, default=native_upsample)


def native_downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_general_dilated(fine, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT)


def native_upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_transpose(
        coarse, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT, transpose_kernel=True
    )


@jax.custom_vjp
def matrix_downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = fine.shape
    if _suits_winograd(*fine.shape):
        return winograd.downsample(fine, kernel)
    product = _patches(fine) @ _rows(kernel)
    return product.reshape(count, height // 2, width // 2, kernel.shape[3])


@jax.custom_vjp
def matrix_upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = coarse.shape
    if _suits_winograd(count, 2 * height, 2 * width, kernel.shape[2]):
        return winograd.upsample(coarse, kernel)
    fine = jax.ShapeDtypeStruct((count, 2 * height, 2 * width, kernel.shape[2]), coarse.dtype)
    (summed,) = jax.linear_transpose(_patches, fine)(_rows(coarse) @ _rows(kernel).T)
    return summed


def _suits_winograd(count: Any, height: int, width: int, channels: int) -> bool:
    """Its sums outweigh the products saved in a narrow layer, or for a few or a symbolic count."""
    many = isinstance(count, int) and count >= 16
    return many and channels >= 64 and height % 4 == width % 4 == 0


def _rows(array: jax.Array) -> jax.Array:
    return array.reshape(-1, array.shape[-1])


def _patches(fine: jax.Array) -> jax.Array:
    """One row for each coarse pixel, holding its 4x4 window in the kernel's order."""
    count, height, width, channels = fine.shape
    rows, columns = height // 2, width // 2
    padded = jnp.pad(fine, ((0, 0), (1, 1), (1, 1), (0, 0)))
    # Seen as 2x2 blocks, a window is eight unstrided slices, each two pixels wide.
    blocks = padded.reshape(count, rows + 1, 2, columns + 1, 2 * channels)
    slices = [
        blocks[:, y // 2 : y // 2 + rows, y % 2, x : x + columns] for y in range(4) for x in (0, 1)
    ]
    return _rows(jnp.concatenate(slices, axis=-1))


def _kernel_gradient(fine: jax.Array, coarse: jax.Array) -> jax.Array:
    if _suits_winograd(*fine.shape):
        return winograd.kernel_gradient(fine, coarse)
    # This order avoids transposing the patches, by far the largest array, and the barrier keeps
    # XLA from swapping it back.
    product = lax.optimization_barrier(_rows(coarse).T @ _patches(fine))
    return product.T.reshape(4, 4, fine.shape[3], coarse.shape[3])


# Each operation is the other's transpose.
matrix_downsample.defvjp(
    lambda fine, kernel: (matrix_downsample(fine, kernel), (fine, kernel)),
    lambda saved, grad: (matrix_upsample(grad, saved[1]), _kernel_gradient(saved[0], grad)),
)
matrix_upsample.defvjp(
    lambda coarse, kernel: (matrix_upsample(coarse, kernel), (coarse, kernel)),
    lambda saved, grad: (matrix_downsample(grad, saved[1]), _kernel_gradient(grad, saved[0])),
)
