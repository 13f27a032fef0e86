"""Calls a mapping on images in memory, and carries their gaps and their alpha around it."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from mcm.io import pixels
from mcm.io.picture import Picture
from mcm.io.pixels import Pixels

if TYPE_CHECKING:
    from mcm.runtime.mapping import Mapping

Images = np.ndarray | list[np.ndarray]

_logger = logging.getLogger(__name__)


def at_full_size(mapping: "Mapping", batch: Images, noise: int | np.ndarray) -> Images:
    source: Any = mapping.source
    images = pixels.as_images(batch, native=source.native)
    pictures = [Picture.of_pixels(Pixels(image, source.has_alpha(image))) for image in images]
    pictures = list(map(source.with_border, pictures))
    if source.separate:
        for image in images:
            source.check_channels(image)
    if all(picture.alpha is None and picture.missing() is None for picture in pictures):
        if _are_own_squares(mapping, images):  # which need not be resized one by one
            return mapping(images, noise=noise, full_size=False)
        warn_if_unfamiliar(mapping, images)
        return mapping.map_images(images, noise=noise, full_size=True)
    inputs = [source.to_map(picture) for picture in pictures]
    warn_if_unfamiliar(mapping, inputs)
    outputs = mapping.map_images(inputs, noise=noise, full_size=True)
    whole = [_completed(mapping, picture, y) for picture, y in zip(pictures, outputs, strict=True)]
    return whole if isinstance(images, list) else np.stack(whole)


def _completed(mapping: "Mapping", picture: Picture, output: np.ndarray) -> np.ndarray:
    target: Any = mapping.target
    mapped = picture.mapped_to(output)
    if picture.border is not None:  # It is 0 in B's units, which need not be B's black.
        is_alike = output.shape == picture.border.shape
        border = picture.border if is_alike else picture.border.any(2)
        mapped.values[border] = target.scaled(np.zeros(1, target.dtype))
    return mapped.joined()


def _are_own_squares(mapping: "Mapping", images: Images) -> bool:
    if mapping.is_tiled or isinstance(images, list):
        return False
    return images.shape[1:3] == mapping.source.shape[:2] == mapping.target.shape[:2]


def warn_if_unfamiliar(mapping: "Mapping", images: Images) -> None:
    source: Any = mapping.source
    for index, image in enumerate(images):
        why = source.unfamiliar(image)
        if why:
            _logger.warning(f"Unfamiliar values: in image {index} of the batch, {why}")
            return
