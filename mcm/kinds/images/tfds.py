"""Reads data sets that TFDS has prepared on this disk, without TensorFlow or the network."""

import bisect
import functools
import itertools
import os
import re
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcm.errors import InputError
from mcm.io import images as decoding
from mcm.kinds.images import layouts
from mcm.kinds.images.collection import Collection, Side, Sides, file_stamp

PREFIX = "tfds:"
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
        name = name if config else f"{name}/semantic_segmentation"
        return _cityscapes(open_builder(name, tfds_dir))
    if family == "cycle_gan" and config:
        return _cycle_gan(open_builder(name, tfds_dir), config.partition("/")[0])
    raise InputError(
        f"{root} is not tfds:cycle_gan/NAME, tfds:celeb_a or tfds:cityscapes. For other data "
        "sets, set --config.data.a and --config.data.b, as in tfds:NAME:train:label=5,7."
    )


def _celeb_a(builder: Any, attribute: str) -> Sides:
    split = Split(builder, "train")
    names = layouts.attribute_names(attribute, list(builder.info.features["attributes"].keys()))
    values = split.integers([f"attributes/{name}" for name in names])
    flags = {row: tuple(map(bool, found)) for row, found in values}
    return layouts.divide(split.images(), flags, attribute)


def _cityscapes(builder: Any) -> Sides:
    splits = [Split(builder, "train")]
    if "validation" in builder.info.splits:
        splits.append(Split(builder, "validation"))
    photos = [split.images("image_left") for split in splits]
    maps = [layouts.drawn(split.images("segmentation_label")) for split in splits]
    return layouts.cityscapes(photos, maps)


def _cycle_gan(builder: Any, config: str) -> Sides:
    a, b = (Side(side, Split(builder, f"train{side}").images()) for side in "AB")
    note = (
        f"The two sides of {config} show the same scenes, but TFDS drops the file names, so they "
        "could not be split into disjoint halves. The original folders can be."
    )
    notes = (note,) if config in _PAIRED_CYCLE_GAN_SETS else ()
    return Sides(a, b, source=config, evidence="unpaired", notes=notes)


def open_builder(name: str, tfds_dir: str) -> Any:
    """Opens the newest prepared version. Looking it up by name could query Google's servers."""
    home = tfds_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    folder = Path(home).expanduser() / name
    versions = {
        tuple(map(int, path.name.split("."))): path
        for path in (folder, *folder.glob("*"))
        if re.fullmatch(r"\d+\.\d+\.\d+", path.name) and (path / "dataset_info.json").is_file()
    }
    if not versions:
        if configs := sorted(path.parts[-3] for path in folder.glob("*/*/dataset_info.json")):
            raise InputError(f"tfds:{name} has configs. Name one, as in tfds:{name}/{configs[0]}.")
        raise InputError(
            f"tfds:{name} is not prepared in {home}. Run `tfds build {name}`, which for most data "
            "sets needs TensorFlow, or set --config.data.tfds_dir."
        )
    import tensorflow_datasets  # Takes seconds, so only users of TFDS wait for it.

    return tensorflow_datasets.builder_from_directory(versions[max(versions)].resolve())


class Split:
    """Random access to a split's examples, whose images stay encoded for `decode` to read."""

    def __init__(self, builder: Any, name: str) -> None:
        info = builder.info
        source = PREFIX + "/".join(filter(None, (info.name, info.config_name)))
        if name not in info.splits:
            raise InputError(f"{source} has no split {name}. Use one of {', '.join(info.splits)}.")
        file_format = info.file_format.value if info.file_format else "tfrecord"
        if file_format not in _SHARD_READERS:
            raise InputError(
                f"{source} is stored as {file_format}. Prepare it as array_record or tfrecord."
            )
        self._label = f"{source}:{name}"
        self._features = dict(_flatten(info.features))
        self._paths = [Path(path) for path in info.splits[name].filepaths]
        self._starts = [0, *itertools.accumulate(info.splits[name].shard_lengths)]
        self._open_shard = functools.lru_cache(4)(_SHARD_READERS[file_format])
        self._lock = threading.Lock()

    def images(self, feature: str = "") -> Collection:
        feature = feature or self._image_feature()
        stamps = [file_stamp(path) for path in self._paths]

        def content(name: str) -> bytes:
            return self._example(int(name))[feature].bytes_list.value[0]

        return Collection(
            label=self._label,
            origin=str(self._paths[0]) if self._paths else self._label,
            names=[str(row) for row in range(self._starts[-1])],
            read=lambda name, min_side: decoding.decode(content(name), min_side=min_side),
            pixels=lambda name: decoding.read(content(name)),
            header=lambda name: decoding.header(content(name)),
            stamp=lambda name: stamps[self._shard(int(name))],
            part=feature,
            numbered=True,
        )

    def number(self, feature: str, value: str) -> int:
        """Returns the integer that stores a class's name, a number, or true or false."""
        single = {key: found for key, found in self._features.items() if found.shape == ()}
        scalars = [key for key, found in single.items() if np.dtype(found.np_dtype).kind in "biu"]
        if feature not in scalars:
            raise InputError(
                f"{self._label} has no label {feature}. Select by one of: {', '.join(scalars)}."
            )
        classes = getattr(self._features[feature], "names", None) or ["false", "true"]
        if value in classes:
            return classes.index(value)
        if not re.fullmatch(r"-?\d+", value):
            raise InputError(
                f"{self._label} has no {feature} {value!r}. "
                f"Give a number, or a name such as {', '.join(classes[:10])}."
            )
        return int(value)

    def integers(self, features: list[str]) -> Iterator[tuple[str, list[int]]]:
        """Yields each row's name and its values of some integer features."""
        for row in range(self._starts[-1]):
            example = self._example(row)
            yield str(row), [example[feature].int64_list.value[0] for feature in features]

    def _image_feature(self) -> str:
        found = [key for key, value in self._features.items() if type(value).__name__ == "Image"]
        if "image" not in found and len(found) != 1:
            raise InputError(
                f"{self._label} has no single image feature, but {', '.join(self._features)}. "
                "Save the images you mean in a folder."
            )
        return "image" if "image" in found else found[0]

    def _shard(self, row: int) -> int:
        return bisect.bisect_right(self._starts, row) - 1

    def _example(self, row: int) -> Any:
        from google.protobuf.message import DecodeError
        from tensorflow_datasets.proto import tf_example_generated_pb2

        shard = self._shard(row)
        try:
            with self._lock:
                record = self._open_shard(self._paths[shard])(row - self._starts[shard])
            return tf_example_generated_pb2.Example.FromString(record).features.feature
        except (OSError, RuntimeError, IndexError, struct.error, DecodeError):
            raise InputError(
                f"{self._paths[shard]} is missing or damaged. Prepare the data set again."
            ) from None


def _flatten(features: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, feature in features.items():
        if type(feature).__name__ == "FeaturesDict":
            yield from _flatten(feature, f"{prefix}{key}/")
        else:
            yield prefix + key, feature


def _array_record_shard(path: Path) -> Callable[[int], bytes]:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError:
        raise InputError(
            f"{path} needs the package array_record, which TFDS installs only on Linux. Run `pip "
            "install array_record`, or prepare the data set again in a new folder, with `tfds "
            "build NAME --file_format=tfrecord --data_dir=DIR`, and set --config.data.tfds_dir=DIR."
        ) from None

    reader = ArrayRecordReader(str(path), "readahead_buffer_size:0")
    return lambda row: reader.read([row])[0]


def _tfrecord_shard(path: Path) -> Callable[[int], bytes]:
    """A record is its length in 8 bytes, a 4-byte checksum, its content, and another checksum."""
    spans = []
    with path.open("rb") as file:
        while header := file.read(12):
            (length,) = struct.unpack("<Q4x", header)
            spans.append((file.tell(), length))
            file.seek(length + 4, os.SEEK_CUR)

    def read(row: int) -> bytes:
        start, length = spans[row]
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    return read


_SHARD_READERS = {"array_record": _array_record_shard, "tfrecord": _tfrecord_shard}
