"""Checks on arguments, which return them in the type that the formulas need."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError


def integer(name: str, value: float, *, least: int = 1) -> int:
    """A Python int, which cannot overflow as NumPy's do. A whole float such as 1e6 is accepted."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return int(value)


def positive(name: str, value: float, *, below: float = math.inf) -> float:
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf" or not 0 < number < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise InputError(f"{name} is {value!r}. Give a finite number above 0{limit}.")
    return float(number)


def slope(value: float) -> float:
    if positive("slope", value) == 1:
        raise InputError("A slope of 1 makes Leaky ReLU linear. Give another, such as 0.2.")
    return float(value)


def array(name: str, value: object) -> np.ndarray:
    try:
        result = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers. Give one.") from error
    if not np.isfinite(result).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite values only.")
    return result


def samples(x: ArrayLike, y: ArrayLike, *, least: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Two samples with items along the first axis, as N x D arrays."""
    x, y = array("The first sample", x), array("The second sample", y)
    if any(each.ndim == 0 or each.size == 0 or len(each) < least for each in (x, y)):
        raise InputError(
            f"The samples have shapes {x.shape} and {y.shape}. Give at least {least} items of "
            "each, along the first axis."
        )
    if x.shape[1:] != y.shape[1:]:
        raise InputError(
            f"The samples' items have shapes {x.shape[1:]} and {y.shape[1:]}. Give two samples "
            "from one space."
        )
    return x.reshape(len(x), -1), y.reshape(len(y), -1)
