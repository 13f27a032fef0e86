"""Corrects what a TIFF says of itself, where a mapping changes its type or its channels."""

import json
from collections.abc import Sequence
from typing import NamedTuple
from xml.dom import minidom

import numpy as np

_OME_TYPES = {"float32": "float", "float64": "double"}
_IMAGEJ_RANGE = ("min", "max")


class Series(NamedTuple):
    """What a series of images has become.

    Attributes:
        axes: The letters and lengths of the axes across its images, which leave out channels.
        shape: An image's height, width and channels, with any alpha.
    """

    axes: tuple[tuple[str, int], ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    images: int


def shaped(description: str, series: Series) -> str:
    """tifffile's own, for images that are now one page each."""
    fields = json.loads(description) if description.startswith("{") else {}
    own = zip("YXS", series.shape, strict=True)
    axes = [*series.axes, *(axis for axis in own if axis != ("S", 1))]
    fields["shape"] = [length for _, length in axes]
    if "axes" in fields:
        fields["axes"] = "".join(letter for letter, _ in axes)
    return json.dumps(fields)


def imagej(description: str, series: Series, pages_each: int) -> str:
    """For images of `pages_each` pages. The range for display was in the old units, and goes."""
    fields = dict(line.partition("=")[::2] for line in description.splitlines())
    fields["images"] = str(series.images * pages_each)
    if pages_each > 1 or "channels" in fields:
        fields["channels"] = str(pages_each)
    return "".join(f"{key}={text}\n" for key, text in fields.items() if key not in _IMAGEJ_RANGE)


def ome(description: str, every: Sequence[Series], *, regrouped: bool) -> str:
    """With `regrouped`, the images are now one page each, in their order, with other channels."""
    document, first_page = minidom.parseString(description), 0
    for element, series in zip(document.getElementsByTagNameNS("*", "Pixels"), every, strict=True):
        element.setAttribute("Type", _OME_TYPES.get(series.dtype.name, series.dtype.name))
        if element.hasAttribute("SignificantBits"):
            element.removeAttribute("SignificantBits")
        if regrouped:
            _regroup(document, element, series, first_page)
        first_page += series.images
    return document.toxml(encoding="UTF-8").decode()


def _regroup(
    document: minidom.Document, element: minidom.Element, series: Series, first_page: int
) -> None:
    old = [*element.getElementsByTagNameNS("*", "Channel")]
    old += element.getElementsByTagNameNS("*", "TiffData")
    planes = element.getElementsByTagNameNS("*", "Plane")
    for child in old + [plane for plane in planes if plane.getAttribute("TheC") != "0"]:
        element.removeChild(child)
    samples, prefix = str(series.shape[2]), element.tagName.removesuffix("Pixels")
    element.setAttribute("SizeC", samples)
    element.setAttribute("Interleaved", "true")
    added = {
        "TiffData": {"IFD": str(first_page), "PlaneCount": str(series.images)},
        "Channel": {"ID": f"Channel:{first_page}:0", "SamplesPerPixel": samples},
    }
    for name, attributes in added.items():
        child = document.createElement(prefix + name)
        for key, value in attributes.items():
            child.setAttribute(key, value)
        element.insertBefore(child, element.firstChild)
