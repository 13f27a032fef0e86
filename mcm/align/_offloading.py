"""Runs a heavy function of two arrays on an accelerator, and in NumPy where there is none."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

_Function = TypeVar("_Function", bound=Callable[[Any, Any], Any])

_LEAST_PAIRS = 10**6  # of rows: fewer do not repay the transfer, or compiling for their shape


def over_pairs(function: _Function) -> _Function:
    """For a `function` that compares all rows of two float32 arrays, by methods and operators."""
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(x: Any, y: Any) -> Any:
        if jax.default_backend() == "cpu" or len(x) * len(y) < _LEAST_PAIRS:
            return function(x, y)
        with jax.default_matmul_precision("highest"):
            return jax.device_get(compiled(x, y))

    return call  # type: ignore[return-value]
