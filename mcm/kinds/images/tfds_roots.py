"""TFDS data sets as sources and as roots."""

import re
from typing import Any

from mcm.data.images import celeba, labels, layouts
from mcm.data.images.collection import Collection
from mcm.data.images.sides import Side, Sides
from mcm.data.images.tfds_files import PREFIX, Split, open_builder
from mcm.errors import InputError

_SOURCE = re.compile(r"tfds:([\w/.-]+)(?::(\w+))?(?::([\w/]+)=(.+))?")
_PAIRED_CYCLE_GAN_SETS = ("maps", "facades")


def read_source(source: str, *, tfds_dir: str) -> Collection:
    """Reads `tfds:NAME[:SPLIT][:FEATURE=VALUE,...]`."""
    if not (match := _SOURCE.fullmatch(source)):
        raise InputError(
            f"Cannot read {source!r}. Write tfds:NAME:SPLIT, or tfds:NAME:SPLIT:label=5,7."
        )
    name, split_name, feature, values = match.groups()
    split = Split(open_builder(name, tfds_dir), split_name or "train")
    images = split.images()
    if not feature:
        return images
    wanted = {split.number(feature, value) for value in values.split(",")}
    names = [row for row, (value,) in split.integers([feature]) if value in wanted]
    return images.select(names, f"{feature}={values}")


def read_root(root: str, *, attribute: str, tfds_dir: str) -> Sides:
    name = root.removeprefix(PREFIX)
    family, _, config = name.partition("/")
    if family == "celeb_a":
        return _celeb_a(open_builder(name, tfds_dir), attribute)
    if family == "cityscapes":
        return _cityscapes(
            open_builder(name if config else f"{name}/semantic_segmentation", tfds_dir)
        )
    if family == "cycle_gan" and config:
        return _cycle_gan(open_builder(name, tfds_dir), config.partition("/")[0])
    raise InputError(
        f"{root} is not tfds:cycle_gan/NAME, tfds:celeb_a or tfds:cityscapes. For other data "
        "sets, set --config.data.a and --config.data.b, as in tfds:NAME:train:label=5,7."
    )


def _celeb_a(builder: Any, attribute: str) -> Sides:
    split = Split(builder, "train")
    names = celeba.attribute_names(attribute, list(builder.info.features["attributes"].keys()))
    values = split.integers([f"attributes/{name}" for name in names])
    flags = {row: tuple(map(bool, found)) for row, found in values}
    return celeba.divide(split.images(), flags, attribute)


def _cityscapes(builder: Any) -> Sides:
    splits = [Split(builder, "train")]
    if "validation" in builder.info.splits:
        splits.append(Split(builder, "validation"))
    photos = [split.images("image_left") for split in splits]
    maps = [layouts.drawn(split.images("segmentation_label")) for split in splits]
    return Sides(
        Side("photos", photos[0], next(iter(photos[1:]), None)),
        Side("labels", maps[0], next(iter(maps[1:]), None), palette=labels.PALETTE),
        source="cityscapes",
        paired=True,
    )


def _cycle_gan(builder: Any, config: str) -> Sides:
    a, b = (Side(side, Split(builder, f"train{side}").images()) for side in "AB")
    note = (
        f"The two sides of {config} show the same scenes, but TFDS drops the file names, so they "
        "could not be split into disjoint halves. The original folders can be."
    )
    notes = (note,) if config in _PAIRED_CYCLE_GAN_SETS else ()
    return Sides(a, b, source=config, paired=False, notes=notes)
