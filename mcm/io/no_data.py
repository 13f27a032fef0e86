"""Pixels that hold no measurement: NaN, the value that a TIFF declares so, or a border of 0."""

import numpy as np

TIFF_TAG = 42113  # GDAL_NODATA
RIM = 2  # pixels beside a border, which interpolation may have blended with it

_LEAST_PICTURE = 0.1  # of an image with a border
_ONE_PIECE = 0.95  # of the picture
_DARK_END = (0.001, 0.02)  # quantiles, of which the lower passes over a few dead pixels
_LEAST_LEVELS = 16  # that a picture has, and that lie empty between it and 0
_SAMPLED = 2**18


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


def border(image: np.ndarray) -> np.ndarray | None:
    """Which values of a deep H x W x C image are zeros that pad it, or None if none are.

    Registration, rotation and stitching leave such zeros, and may shift each channel on its own.
    """
    edges = image[0], image[-1], image[:, 0], image[:, -1]
    if image.dtype.itemsize == 1 or all(edge.all() for edge in edges):
        return None
    found = np.stack([_padding(plane) for plane in np.moveaxis(image, 2, 0)], axis=2)
    if not found.any():
        return None
    # A channel whose background is dark cannot show the border, but shares it with the others.
    return found | (found.any(2, keepdims=True) & ~image.any(2, keepdims=True))


def _padding(plane: np.ndarray) -> np.ndarray:
    """The zeros that reach the edge, if they surround one piece whose values are clear of 0."""
    from scipy import ndimage

    is_zero, nothing = plane == 0, np.zeros(plane.shape, bool)
    if not 0 < is_zero.mean() <= 1 - _LEAST_PICTURE:
        return nothing
    patches: np.ndarray = ndimage.label(np.pad(is_zero, 1, constant_values=True))[0]
    padding = patches[1:-1, 1:-1] == patches[0, 0]
    inside = plane[~ndimage.maximum_filter(padding, 2 * RIM + 1)]
    if not padding.any() or not _is_clear_of_zero(inside):
        return nothing
    # Objects on a background that was cut away are many pieces.
    areas = np.bincount(ndimage.label(~padding)[0].ravel())[1:]
    return padding if areas.max() >= _ONE_PIECE * areas.sum() else nothing


def _is_clear_of_zero(values: np.ndarray) -> bool:
    """Shadows and dark backgrounds run down to 0 level by level, and so are not."""
    some = values[:: len(values) // _SAMPLED | 1].astype(float)
    some = some[np.isfinite(some)]
    levels = np.unique(some)
    if len(levels) < _LEAST_LEVELS:
        return False
    lowest, dark = np.quantile(some, _DARK_END, method="nearest")
    step = np.median(np.diff(levels[:_LEAST_LEVELS]))
    return bool(lowest > max(dark - lowest, _LEAST_LEVELS * step))
