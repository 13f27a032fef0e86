"""The suite's tasks, each with what counts as right, in two halves.

The verdict's limits may be set on `TUNING`. `HELD_OUT` is only reported.
"""

import collections
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks import clouds, photo_tasks, small_photos, table_tasks
from benchmarks.suite.scores import COLUMN_ERROR, ERROR, FOSCTTM, PSNR, TOP1, Score
from mcm.data.builtin import fashion

_SMALL_SIDE, _SMALL_PAIRS = 900, 300
_INVISIBLE = 40  # dB


class Sample(NamedTuple):
    """Two unpaired sides, true pairs, and any anchors. Images are in bytes."""

    a: Any
    b: Any
    inputs: Any
    targets: Any
    anchors: tuple[Any, Any] | None = None


class Task(NamedTuple):
    """A mapping is right if its score is as good as `limit`.

    Without a limit, it must gain half of the decibels that training on true pairs gains over doing
    nothing. `trap` is why mcm should fail, if it should.
    """

    kind: str
    draw: Callable[[Generator, Path], Sample]
    score: Score
    limit: float | None
    trap: str = ""

    def limit_given(self, nothing: float, paired: float) -> float:
        if self.trap == UNRELATED:
            return self.score.sign * math.inf
        return (nothing + min(paired, _INVISIBLE)) / 2 if self.limit is None else self.limit


SYMMETRIC, UNRELATED, CONTENT = "symmetric", "unrelated", "other content"
PROPORTIONS, FEW, BEYOND = "other proportions", "too few items", "beyond the ladder"


def _photos(name: str, trap: str = "") -> Task:
    def draw(generator: Generator, _: Path) -> Sample:
        folders = collections.defaultdict(list)
        for path, image in photo_tasks.TASKS[name](photo_tasks.SHARE, generator):
            folders[path.partition("/")[0]].append(photo_tasks.to_bytes(image))
        a, b, inputs, targets = (folders[f] for f in ("trainA", "trainB", "testA", "testB"))
        return Sample(np.stack(a), np.stack(b), np.stack(inputs), np.stack(targets))

    return Task("photos", draw, PSNR, None, trap)


def _small(source: str, target: str) -> Task:
    def draw(generator: Generator, _: Path) -> Sample:
        crops = small_photos.crops(_SMALL_PAIRS + 2 * _SMALL_SIDE, generator)
        a, b = (
            small_photos.LOOKS[look](crops).round().astype(np.uint8) for look in (source, target)
        )
        return Sample(
            a[_SMALL_PAIRS:-_SMALL_SIDE], b[-_SMALL_SIDE:], a[:_SMALL_PAIRS], b[:_SMALL_PAIRS]
        )

    return Task("small images", draw, PSNR, None)


def _photos_to_shoes(generator: Generator, _: Path) -> Sample:
    count = _SMALL_PAIRS + _SMALL_SIDE
    a = small_photos.crops(count, generator).mean(-1, keepdims=True).round().astype(np.uint8)
    b = generator.permutation(fashion.part("shoes", "b"))[:count]
    return Sample(a[_SMALL_PAIRS:], b[_SMALL_PAIRS:], a[:_SMALL_PAIRS], b[:_SMALL_PAIRS])


def _rows(name: str, generator: Generator, folder: Path) -> Sample:
    a, b, inputs, targets, count = table_tasks.TASKS[name](generator, folder)
    known, scored = np.split(generator.permutation(len(inputs)), [count])
    anchors = (inputs[known], targets[known]) if count else None
    return Sample(a, b, inputs[scored], targets[scored], anchors)


def _table(
    name: str, score: Score = ERROR, limit: float = 0.1, *, trap: str = ""
) -> dict[str, Task]:
    return {name: Task("tables", functools.partial(_rows, name), score, limit, trap)}


def _embeddings(name: str, trap: str = "") -> dict[str, Task]:
    return {name: Task("embeddings", functools.partial(_rows, name), TOP1, 0.8, trap)}


def _clouds(source: str, target: str = "", *, trap: str = "") -> Task:
    def draw(generator: Generator, _: Path) -> Sample:
        seed = int(generator.integers(2**32))
        ours, theirs = (
            clouds.draw(clouds.TASKS[name], seed) for name in (source, target or source)
        )
        return Sample(ours["sides"][0], theirs["sides"][1], *ours["pairs"])

    return Task("clouds", draw, ERROR, 0.1, trap)


# Where doing nothing has an error of 0.01, the limit is 0.02: more means that classes were moved.
TUNING = {
    "stain": _photos("stain"),
    "restore": _photos("restore"),
    "gamma": _photos("gamma"),
    "haze": _photos("unseen_haze"),
    "stain_apart": _photos("stain_apart", CONTENT),
    "photos2sepia": _small("photos", "sepia"),
    "photos2cool": _small("photos", "cool"),
    **_table("units", COLUMN_ERROR),
    **_table("digits"),
    **_table("curved"),
    **_table("mixed", COLUMN_ERROR),
    **_table("snare_l2", FOSCTTM, 0.2),
    **_table("cytof_mix", limit=0.02),
    **_table("corn", limit=0.2),
    **_table("snare_thin_anchored", FOSCTTM, 0.2),
    **_table("symmetric", trap=SYMMETRIC),
    **_table("folded", trap=BEYOND),
    **_table("snare_thin", FOSCTTM, 0.2, trap=PROPORTIONS),
    **_table("overlapping", limit=0.02, trap=PROPORTIONS),
    **_table("cancer_to_digits", trap=UNRELATED),
    **_embeddings("e5_5000"),
    **_embeddings("e5_unturned"),
    **_embeddings("fortunes", FEW),
    "spirals": _clouds("spirals"),
    "boxes": _clouds("boxes", trap=SYMMETRIC),
}
HELD_OUT = {
    "dim": _photos("dim"),
    "phone": _photos("unseen_phone"),
    "tungsten_apart": _photos("tungsten_apart", CONTENT),
    "hazy2photos": _small("hazy", "photos"),
    "washed2photos": _small("washed", "photos"),
    "photos2shoes": Task("small images", _photos_to_shoes, PSNR, None, UNRELATED),
    **_table("cancer_units", COLUMN_ERROR),
    **_table("cytof_curves", COLUMN_ERROR),
    **_table("cytof_turned"),
    **_table("response"),
    **_table("mfeat", FOSCTTM, 0.05),
    **_table("snare_raw", FOSCTTM, 0.2),
    **_table("mix_shift", limit=0.02),
    **_table("symmetric_anchored"),
    **_table("gaussian", trap=SYMMETRIC),
    **_table("few_digits", trap=FEW),
    **_table("cancer_shares", COLUMN_ERROR, 0.02, trap=PROPORTIONS),
    **_table("cytof_to_mfeat", trap=UNRELATED),
    **_embeddings("mpnet_5000"),
    **_embeddings("l12_5000"),
    **_embeddings("e5_1000", FEW),
    **_embeddings("other_corpus", CONTENT),
    "chairs": _clouds("chairs"),
    "rings": _clouds("rings", trap=SYMMETRIC),
    "strokes2spirals": _clouds("strokes", "spirals", trap=UNRELATED),
}
HALVES = {"tuning": TUNING, "held-out": HELD_OUT}
TASKS = TUNING | HELD_OUT
