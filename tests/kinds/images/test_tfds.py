import json
import socket
import struct
import sys
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from mcm.errors import InputError
from mcm.kinds import loading
from mcm.kinds.images import labels

pytestmark = pytest.mark.slow


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    """The library, with its Google Cloud look-ups off and every connection a failure."""
    attempts = []

    def refuse(*arguments, **keywords):
        attempts.append(arguments)
        raise OSError("Tests stay off the network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(gcs_utils, "gcs_dataset_info_files", refuse)
    yield tensorflow_datasets
    assert not attempts


@pytest.fixture
def prepare(tfds, tmp_path):
    def prepare(full_name, features, splits):
        family, _, config = full_name.partition("/")

        class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            name = family
            VERSION = tfds.core.Version("1.0.0")
            BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config)] if config else []

            def _info(self):
                return tfds.core.DatasetInfo(
                    builder=self, features=tfds.features.FeaturesDict(features)
                )

            def _split_generators(self, dl_manager):
                return {split: self._generate_examples(rows) for split, rows in splits.items()}

            def _generate_examples(self, rows):
                yield from enumerate(rows)

        # A new builder asks for its published metadata. Reading a prepared one must not.
        with mock.patch.object(tfds.core.DatasetInfo, "initialize_from_bucket"):
            builder = Builder(data_dir=tmp_path / "tfds", file_format="array_record")
        settings = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
        builder.download_and_prepare(download_config=settings)
        return tmp_path / "tfds" / full_name / "1.0.0"

    return prepare


def to_tfrecord(folder):
    """Reframes the records, because TFDS needs TensorFlow to write its default format."""
    from array_record.python.array_record_module import ArrayRecordReader

    for shard in list(folder.glob("*.array_record-*")):
        records = ArrayRecordReader(str(shard)).read_all()
        framed = (struct.pack("<Q4x", len(record)) + record + bytes(4) for record in records)
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(
            b"".join(framed)
        )
        shard.unlink()
    info = json.loads((folder / "dataset_info.json").read_text())
    (folder / "dataset_info.json").write_text(json.dumps(info | {"fileFormat": "tfrecord"}))


def colour(n):
    return Image.new("RGB", (16, 16), (n, 0, 255))


@pytest.mark.parametrize("file_format", ["array_record", "tfrecord"])
def test_any_image_set_by_label(tfds, prepare, numbers, file_format):
    features = {
        "image": tfds.features.Image(shape=(28, 28, 1)),
        "label": tfds.features.ClassLabel(names=["Bag", "Ankle boot", "Coat"]),
    }
    rows = [{"image": Image.new("L", (28, 28), n), "label": n % 3} for n in range(120)]
    folder = prepare("clothes", features, {"train": rows})
    if file_format == "tfrecord":
        to_tfrecord(folder)

    def load(a):
        return loading.load(a=a, b="tfds:clothes:label=Ankle boot")[0]

    task = load("tfds:clothes:train:label=0,2")
    assert numbers(task.a) == [n for n in range(120) if n % 3 != 1]
    assert numbers(task.b) == list(range(1, 120, 3))
    assert task.a.format.shape == (32, 32, 1)

    for source, message in {
        "tfds:clothes:test": "Use one of train",
        "tfds:clothes:train:kind=1": "one of: label",
        "tfds:clothes:train:label=Hat": "such as Bag",
        "tfds:clothes:train[:5]": "Write tfds:NAME:SPLIT",
        "tfds:shoes": "tfds build shoes.*TensorFlow",
    }.items():
        with pytest.raises(InputError, match=message):
            load(source)

    shard = min(folder.glob("*-of-*"))
    shard.write_bytes(shard.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        load("tfds:clothes")


def test_without_array_record_only_that_format_is_refused(tfds, prepare, numbers, monkeypatch):
    rows = [{"image": colour(n)} for n in range(80)]
    folders = [prepare(name, {"image": tfds.features.Image()}, {"train": rows}) for name in "xy"]
    to_tfrecord(folders[1])
    monkeypatch.setitem(sys.modules, "array_record.python.array_record_module", None)
    with pytest.raises(InputError, match=r"needs the package array_record.*--file_format=tfrecord"):
        loading.load(a="tfds:x", b="tfds:x")
    task = loading.load(a="tfds:y", b="tfds:y")[0]
    assert sorted(numbers(task.a) + numbers(task.b)) == list(range(80))


def test_cycle_gan(tfds, prepare, numbers):
    splits = {"trainA": range(40), "trainB": range(100, 145)}
    prepare(
        "cycle_gan/maps",
        {"image": tfds.features.Image()},
        {split: [{"image": colour(n)} for n in values] for split, values in splits.items()},
    )
    task, pairs = loading.load(root="tfds:cycle_gan/maps")
    assert [numbers(task.a), numbers(task.b)] == [list(values) for values in splits.values()]
    assert pairs is None
    assert "drops the file names" in task.notes[0]
    with pytest.raises(InputError, match="as in tfds:cycle_gan/maps"):
        loading.load(a="tfds:cycle_gan", b="tfds:cycle_gan")


def test_celeb_a(tfds, prepare, numbers):
    features = {"image": tfds.features.Image(), "attributes": {"Male": np.bool_, "Bald": np.bool_}}
    rows = [{"image": colour(n), "attributes": {"Male": n < 40, "Bald": True}} for n in range(85)]
    prepare("celeb_a", features, {"train": rows})
    task, _ = loading.load(root="tfds:celeb_a", task="female2male")
    assert (numbers(task.a), numbers(task.b)) == (list(range(40, 85)), list(range(40)))


def test_cityscapes(tfds, prepare):
    features = {
        "image_left": tfds.features.Image(),
        "segmentation_label": tfds.features.Image(shape=(None, None, 1)),
    }
    rows = [
        {"image_left": colour(n), "segmentation_label": Image.new("L", (16, 16), 7 + n % 2)}
        for n in range(86)
    ]
    prepare(
        "cityscapes/semantic_segmentation", features, {"train": rows[:80], "validation": rows[80:]}
    )
    task, pairs = loading.load(root="tfds:cityscapes")
    assert len(task.a.train) == len(task.b.train) == 32
    assert sorted(pairs.inputs[:, 0, 0, 0]) == list(range(80, 86))
    np.testing.assert_array_equal(labels.nearest_classes(pairs.targets), pairs.inputs[..., 0] % 2)
