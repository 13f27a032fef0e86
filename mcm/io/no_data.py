"""Pixels that hold no measurement: NaN, or the value that a TIFF file declares to mean so."""

import numpy as np

TIFF_TAG = 42113  # GDAL_NODATA


def mask(image: np.ndarray, declared: float | None) -> np.ndarray:
    """Which values of an image, in its stored type, are no data."""
    missing = np.isnan(image)
    return missing if declared is None else missing | (image == declared)
