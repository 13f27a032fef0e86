"""What a kind of data is given to draw, and the figure handling that all pictures share."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mcm.data.domains import Format


class Panels(NamedTuple):
    """Encoded items: inputs, labelled outputs for those inputs, and unrelated items of B."""

    inputs: np.ndarray
    outputs: dict[str, np.ndarray]
    reference: np.ndarray
    target: Format


Draw = Callable[[Panels], bytes]


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
