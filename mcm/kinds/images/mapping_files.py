"""Applies a mapping to an image file or a folder of them."""

import collections
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mcm import files
from mcm.data import destinations
from mcm.data.images import folders
from mcm.data.images.collection import Collection, describe_bad
from mcm.data.images.decoding import BadImageError
from mcm.data.images.format import ImageFormat
from mcm.errors import InputError

_BATCH_SIZE = 64
_WRITABLE = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


def map_files(
    function: Callable[[np.ndarray], np.ndarray],
    *,
    source: ImageFormat,
    input: Path,
    output: Path,
    overwrite: bool = False,
    skip_bad_files: bool = False,
) -> int:
    """Writes `function` of each image under `output`, and returns how many were written.

    `function` gets uint8 batches of `source.shape` and returns floats in [0, 1].
    Every refusal comes before the first write.
    """
    single = input.is_file()
    folder = input.parent if single else input
    images = Collection.of_files(folder, [input.name] if single else None)
    if single and output.suffix.lower() in _WRITABLE and not output.is_dir():
        output, targets = output.parent, [output.name]
    else:
        targets = _output_names(images.names)
    if not single and output.resolve().is_relative_to(input.resolve()):
        raise InputError(
            f"{output} is within the input {input}, so outputs would mix with inputs. "
            "Give an --output outside it."
        )
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give a folder as --output.")
    named = zip(images.names, targets, strict=True)
    destinations.check_outputs(
        {folder / name: output / target for name, target in named}, overwrite=overwrite
    )
    if not skip_bad_files:
        _check_images(images, source)

    count = 0
    readable = _readable(images, targets, source)
    while batch := list(itertools.islice(readable, _BATCH_SIZE)):
        results = np.asarray(function(np.stack([pixels for _, pixels in batch])))
        for (target, _), result in zip(batch, results, strict=True):
            _write(output / target, result)
        count += len(batch)
    if not count:
        raise InputError(f"No image in {input} could be read. Replace the files.")
    return count


def _output_names(names: Sequence[str]) -> list[str]:
    """Names each output STEM.png, or NAME.png where inputs share a stem."""
    # Compared without case, since many file systems do so.
    stems = collections.Counter(folders.stem(name).casefold() for name in names)
    taken = {stem for stem, count in stems.items() if count == 1}
    outputs = []
    for name in names:
        stem = folders.stem(name)
        if stems[stem.casefold()] > 1:
            stem = name
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
        outputs.append(f"{stem}.png")
    return outputs


def _check_images(images: Collection, source: ImageFormat) -> None:
    results = zip(images.names, images.prepared(source, "Checking"), strict=True)
    if bad := {name: str(result) for name, result in results if isinstance(result, BadImageError)}:
        raise InputError(
            f"{describe_bad(images.label, bad)}\nReplace or remove them, or pass --skip_bad_files."
        )


def _readable(
    images: Collection, targets: Sequence[str], source: ImageFormat
) -> Iterator[tuple[str, np.ndarray]]:
    bad = {}
    results = images.prepared(source, "Mapping")
    for name, target, result in zip(images.names, targets, results, strict=True):
        if isinstance(result, BadImageError):
            bad[name] = str(result)
        else:
            yield target, result
    if bad:
        logging.getLogger(__name__).warning("Skipped %s", describe_bad(images.label, bad))


def _write(path: Path, values: np.ndarray) -> None:
    pixels = np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    try:
        with files.replacing(path) as scratch:
            lossy = path.suffix.lower() in (".jpg", ".jpeg", ".webp")
            image.save(scratch, None, **({"quality": 95} if lossy else {}))
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path}: {reason}. Give another --output.") from None
