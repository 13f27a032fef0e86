"""How a mapping is called on sets of any number of rows."""

from typing import Any

import numpy as np

from mcm.data import padding
from mcm.errors import InputError

_LEAST_ROWS = 32


class FixedSizeError(InputError):
    """A mapping of the flat family was given another number of points than it was trained on."""


def map_sets(mapping: Any, batch: Any, noise: int | np.ndarray) -> Any:
    """Rows that are no points keep their places, as NaN if they held any and otherwise as zeros."""
    source: Any = mapping.source
    sets = source.checked(batch)
    is_point, columns = source.is_point(sets), mapping.target.shape[1]
    sizes = np.array([np.count_nonzero(rows) for rows in is_point], int)
    if not mapping.takes_any_size and (sizes != source.rows).any():
        raise FixedSizeError(
            f"This mapping takes sets of exactly {source.rows:,} rows, with none missing. Resample "
            "the input, or train the equivariant family, which takes any number."
        )
    outputs: Any = (
        [np.zeros((len(each), columns)) for each in sets]
        if isinstance(sets, list)
        else np.zeros((*sets.shape[:2], columns))
    )
    for output, each in zip(outputs, sets, strict=True):
        output[np.isnan(each).any(1)] = np.nan
    real = [each[rows] for each, rows in zip(sets, is_point, strict=True)]
    drawn = mapping.noise_for(
        [source.encode([x]) for x in real] if mapping.noise_size else real, noise
    )
    # Sets are padded to a power of two, so that few shapes are compiled.
    slots = 2 ** np.ceil(np.log2(sizes.clip(_LEAST_ROWS))).astype(int)
    slots[sizes == source.rows] = source.rows
    for rows in np.unique(slots):
        chosen = np.flatnonzero(slots == rows)
        items = source.encode(padding.pad([real[at] for at in chosen], rows))
        mapped = mapping.map_encoded(items, None if drawn is None else drawn[chosen])
        for at, output in zip(chosen, mapping.target.decode(mapped), strict=True):
            outputs[at][is_point[at]] = output[: sizes[at]]
    return outputs
