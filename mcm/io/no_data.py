"""Pixels that hold no measurement: NaN, or the value that a TIFF file declares to mean so."""

import numpy as np

TIFF_TAG = 42113  # GDAL_NODATA


def mask(image: np.ndarray, declared: float | None) -> np.ndarray:
    """Which values of an image, in its stored type, are no data."""
    missing = np.isnan(image)
    return missing if declared is None else missing | (image == declared)


def filled(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Gives each missing value its channel's nearest other one, so that no filter spreads it."""
    from scipy import ndimage

    result = np.where(missing, 0, image)
    for channel in np.flatnonzero(missing.any((0, 1)) & ~missing.all((0, 1))):
        nearest = ndimage.distance_transform_edt(
            missing[..., channel], return_distances=False, return_indices=True
        )
        result[..., channel] = image[..., channel][tuple(nearest)]
    return result


def avoid(image: np.ndarray, declared: float) -> None:
    """Moves each value that would read as no data by the smallest step that tells it apart."""
    if image.dtype.kind == "f":
        limits = np.finfo(image.dtype)
        # GDAL takes floats within a few roundings of the declared value for it.
        step = max(8 * float(limits.eps) * abs(declared), float(limits.tiny))
    else:
        step = 1
    taken = image == declared
    if taken.any():
        image[taken] = declared - step if declared > 0 else declared + step
