"""Runs one task with one seed, in a folder of its own, and keeps what it measured there."""

import contextlib
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import mcm
from benchmarks.suite import rivals
from benchmarks.suite.scores import PSNR
from benchmarks.suite.tasks import Sample, Task
from mcm.io import files

Record = dict[str, Any]

OWN, RIVALS = "mcm.json", "rivals.json"
_REDRAWS = 4


def run(task: Task, seed: int, case: Path, data: Path, *, again: bool) -> None:
    """With `again`, a finished run is repeated on its saved stages, and keeps its first time."""
    own, theirs = (_read(case / name) for name in (OWN, RIVALS))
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


def outcome(task: Task, case: Path) -> Record | None:
    """A finished case's scores, whether its mapping is right, and whether it loses to a rival."""
    own, theirs = (_read(case / name) for name in (OWN, RIVALS))
    if not (own and theirs):
        return None
    sign, scores = task.score.sign, theirs["scores"]
    score = float(np.mean(own["by_pair"])) if own["by_pair"] else None
    limit = task.limit_given(scores.get(rivals.NOTHING), scores["true pairs"])
    loses = False
    if theirs["best"] and score is not None:
        gains = sign * (np.array(own["by_pair"]) - theirs["by_pair"])
        noise = np.hypot(gains.std(ddof=1) / np.sqrt(len(gains)), theirs["deviation"])
        loses = bool(gains.mean() < -2 * noise)
    return {key: own[key] for key in ("verdict", "rung", "warnings", "seconds", "foresight")} | {
        "score": score,
        "is_right": score is not None and sign * score >= sign * limit,
        "loses": loses,
        "best": theirs["best"],
        "rivals": scores,
    }


def _read(path: Path) -> Record | None:
    return json.loads(path.read_bytes()) if path.exists() else None


def _own(task: Task, sample: Sample, seed: int, case: Path) -> Record:
    workdir, mapping, by_pair, foresight = case / "run", None, [], None
    with (case / "log.txt").open("w") as log, contextlib.redirect_stderr(log):
        began = time.process_time()
        with contextlib.suppress(mcm.NoDepthPassedError):
            mapping = mcm.fit(
                sample.a,
                sample.b,
                anchors=sample.anchors,
                workdir=workdir,
                seed=seed,
                allow_rejected=True,
            )
        seconds = time.process_time() - began
        if mapping:
            inputs, is_images = sample.inputs, task.score is PSNR
            outputs = 255 * mapping(inputs) if is_images else mapping(inputs)
            by_pair = task.score.by_pair(outputs, sample.targets).tolist()
            foresight = _foresight(
                mapping.uncertainty(inputs), -task.score.sign * np.array(by_pair)
            )
    summary = json.loads((workdir / "summary.json").read_bytes())
    return {
        "verdict": summary["verdict"],
        "rung": summary["rung"],
        "warnings": [warning.partition(":")[0] for warning in summary["warnings"]],
        "seconds": seconds,
        "by_pair": by_pair,
        "foresight": foresight,
    }


def _foresight(uncertainty: np.ndarray, errors: np.ndarray) -> float | None:
    """The rank correlation between each input's uncertainty and its true error."""
    varies = np.ptp(uncertainty) > 0 and np.ptp(errors) > 0
    return float(stats.spearmanr(uncertainty, errors).statistic) if varies else None


def _rivals(task: Task, sample: Sample) -> Record:
    """The best classical method is picked by its true score, which no user could do."""

    def by_pair(method: Callable[[Sample], Any], given: Sample = sample) -> np.ndarray:
        return task.score.by_pair(method(given), sample.targets)

    classical = rivals.classical(sample)
    methods = classical | {"peer": rivals.peer, "true pairs": rivals.on_true_pairs}
    found = {name: by_pair(method) for name, method in methods.items()}
    scores = {name: float(values.mean()) for name, values in found.items()}
    best = max(classical, key=lambda name: task.score.sign * scores[name], default=None)
    if not best:
        return {"scores": scores, "best": None}
    generator = np.random.default_rng(0)
    redrawn = [
        by_pair(classical[best], _redrawn(sample, generator)).mean() for _ in range(_REDRAWS)
    ]
    spread = {"by_pair": found[best].tolist(), "deviation": float(np.std(redrawn, ddof=1))}
    return {"scores": scores, "best": best} | spread


def _redrawn(sample: Sample, generator: np.random.Generator) -> Sample:
    """A bootstrap sample of the two sides."""

    def drawn(items: Any) -> Any:
        picks = generator.integers(len(items), size=len(items))
        return [items[at] for at in picks] if isinstance(items, list) else items[picks]

    return sample._replace(a=drawn(sample.a), b=drawn(sample.b))
