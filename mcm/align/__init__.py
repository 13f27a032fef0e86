"""Affine maps between tables of rows, found without descent, in NumPy.

`procrustes` and `ridge` fit known pairs. `search` needs none, but uses any that it is given. What
they return can be called on NumPy or JAX arrays, also under `jit`, `vmap`, `grad` and `jvp`.
"""

from mcm.align._affine import Affine, procrustes, ridge
from mcm.align._search import search

__all__ = ["Affine", "procrustes", "ridge", "search"]
