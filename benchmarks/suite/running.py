"""Runs one task with one seed, in a folder of its own, and keeps what it measured there."""

import contextlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import stats

import mcm
from benchmarks.suite import rivals
from benchmarks.suite.rivals import BothMoved
from benchmarks.suite.sample import Items, Sample
from benchmarks.suite.tasks import Task
from mcm.io import files

Record = dict[str, Any]
Values = list[list[float | None]]  # for each of a task's scores, that of each input

OWN, RIVALS = "mcm.json", "rivals.json"
PEER, TRUE_PAIRS = "peer", "true pairs"


def run(task: Task, seed: int, case: Path, data: Path, *, again: bool) -> None:
    """With `again`, a finished run is repeated on its saved stages, and keeps its first time."""
    own, theirs = (read(case / name) for name in (OWN, RIVALS))
    if own and theirs and not again:
        return
    sample = task.draw(np.random.default_rng(seed), data)
    if not theirs:
        files.write_json(case / RIVALS, _rivals(task, sample))
    if not own:  # a resumed run would look faster than it is
        shutil.rmtree(case / "run", ignore_errors=True)
    if again or not own:
        first = {"seconds": own["seconds"]} if own else {}
        files.write_json(case / OWN, _own(task, sample, seed, case) | first)


def read(path: Path) -> Record | None:
    return json.loads(path.read_bytes()) if path.exists() else None


def _own(task: Task, sample: Sample, seed: int, case: Path) -> Record:
    workdir, mapping, values, foresight = case / "run", None, None, None
    a, b, anchors = given(sample, case)
    with (case / "log.txt").open("w") as log, contextlib.redirect_stderr(log):
        began = time.process_time()
        with contextlib.suppress(mcm.NoDepthPassedError):
            mapping = mcm.fit(
                a, b, anchors=anchors, workdir=workdir, seed=seed, allow_rejected=True
            )
        seconds = time.process_time() - began
        if mapping:
            values = scored_mapping(task, mapping(sample.inputs), sample)
            if sample.targets is not None:
                errors = -task.scores[0].sign * np.array(values[0])
                foresight = _foresight(mapping.uncertainty(sample.inputs), errors)
    summary = json.loads((workdir / "summary.json").read_bytes())
    return {
        "verdict": summary["verdict"],
        "rung": summary["rung"],
        "reasons": summary["reasons"],
        "seconds": seconds,
        "values": values,
        "foresight": foresight,
    }


def given(sample: Sample, case: Path) -> tuple[Any, Any, tuple[Any, Any] | None]:
    """A, B and any anchors. Images reach mcm as users' do, in files."""
    if not sample.is_images:
        return sample.a, sample.b, sample.anchors
    a, b = _as_folder(sample.a, case / "a"), _as_folder(sample.b, case / "b")
    if not sample.anchors:
        return a, b, None
    known, wanted = sample.anchors
    return a, b, (_as_folder(known, case / "anchors_a"), _as_folder(wanted, case / "anchors_b"))


def _as_folder(images: Items, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image.squeeze()).save(folder / f"{index:04}.png", compress_level=1)
    return folder


def scored_mapping(task: Task, outputs: Items, sample: Sample) -> Values:
    """A mapping's images run from 0 to 1, and the sample's to 255."""
    return _scored(task, [255 * x for x in outputs] if sample.is_images else outputs, sample)


def _scored(task: Task, outputs: Items | BothMoved, sample: Sample) -> Values:
    if isinstance(outputs, BothMoved):
        return _scored(task, outputs.outputs, sample._replace(b=outputs.b))
    by_score = (score.by_item(outputs, sample) for score in task.scores)
    return [[None if np.isnan(x) else float(x) for x in values] for values in by_score]


def _foresight(uncertainty: np.ndarray, errors: np.ndarray) -> float | None:
    """The rank correlation between each input's uncertainty and its true error."""
    varies = np.ptp(uncertainty) > 0 and np.ptp(errors) > 0
    return float(stats.spearmanr(uncertainty, errors).statistic) if varies else None


def _rivals(task: Task, sample: Sample) -> Record:
    methods = rivals.classical(sample)
    if sample.targets is not None:
        methods[TRUE_PAIRS] = rivals.on_true_pairs
    values = {name: _scored(task, method(sample), sample) for name, method in methods.items()}
    settings = [_scored(task, method(sample), sample) for method in task.peer.settings]
    first = task.scores[0]
    values[PEER] = max(settings, key=lambda each: first.sign * first.total(each[0]))
    return {"values": values, "scenes": sample.scenes}
