"""Affine maps between tables of rows, found without descent, in NumPy.

`procrustes` and `ridge` fit known pairs. The others need none, but the searches use any that they
are given. What they return can be called on NumPy or JAX arrays, also under `jit`, `vmap`, `grad`
and `jvp`.
"""

from mcm.align._affine import Affine, gaussian_transport, procrustes, ridge
from mcm.align._landmarks import landmarks
from mcm.align._search import rotations, search

__all__ = [
    "Affine",
    "gaussian_transport",
    "landmarks",
    "procrustes",
    "ridge",
    "rotations",
    "search",
]
