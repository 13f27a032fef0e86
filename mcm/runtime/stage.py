"""A stage: one training run in one directory, resumed or skipped when it is asked for again."""

import contextlib
import dataclasses
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax
import tqdm

from mcm.data.domains import Task
from mcm.errors import DivergedError, InputError
from mcm.runtime import checkpoints, devices, history, loop, mapping, mapping_store, versions
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import BACKWARD, FORWARD, Method, start_state
from mcm.training.state import Params, TrainState

MAPPING_FOLDERS = {FORWARD: "mapping", BACKWARD: "reverse_mapping"}
_RESULT, _CHECKPOINTS = "result.json", "checkpoints"
_CALIBRATION_VALUES = 2**20


class Start(NamedTuple):
    """Weights to use in place of random ones, and what finding them gave cause to warn of."""

    weights: Params
    warnings: tuple[str, ...] = ()


class Cadence(NamedTuple):
    """Intervals in steps. They do not affect the weights."""

    log_every: int
    evaluate_every: int
    checkpoint_every: int


@dataclasses.dataclass(frozen=True)
class Stage:
    """`settings` holds whatever else determines `method` and `start`, by the name users know."""

    directory: Path
    task: Task
    method: Method
    start: Callable[[], Start]
    depth: int
    seed: int
    steps: int
    batch_size: int
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Trained:
    """A finished stage, as read back from its directory."""

    directory: Path
    mappings: dict[str, Mapping]
    warnings: tuple[str, ...] = ()

    @property
    def mapping(self) -> Mapping:
        return self.mappings[FORWARD]

    @property
    def export(self) -> Path:
        return self.directory / MAPPING_FOLDERS[FORWARD]


Observer = Callable[[Mapping], dict[str, float]]  # looks at the mapping so far; returns metrics


def run_stage(stage: Stage, *, cadence: Cadence, observe: Observer) -> Trained:
    stage.directory.mkdir(parents=True, exist_ok=True)
    result = stage.directory / _RESULT
    try:
        lock = filelock.FileLock(stage.directory / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is training {stage.directory}. Wait for it, or use another --workdir."
        ) from None
    with lock:
        _check_fingerprint(stage)
        if result.exists():
            print(f"{stage.directory.name}: already finished", file=sys.stderr)
        else:
            start = stage.start()
            state = _train(stage, start.weights, cadence, observe)
            names = list(stage.method.final_weights(state))
            for name in names:
                folder = stage.directory / MAPPING_FOLDERS[name]
                mapping_store.save(folder, _current_mapping(stage, state, name))
            versions.write_record(result, {"mappings": names, "warnings": start.warnings})
    # Reading even a fresh result back keeps fresh and resumed runs on one path.
    record = versions.read_record(result)
    folders = {name: stage.directory / MAPPING_FOLDERS[name] for name in record["mappings"]}
    mappings = {name: mapping_store.load(folder) for name, folder in folders.items()}
    return Trained(stage.directory, mappings, tuple(record["warnings"]))


def _check_fingerprint(stage: Stage) -> None:
    fingerprint = {
        "data.a": stage.task.a.digest,
        "data.b": stage.task.b.digest,
        "seed": stage.seed,
        "train.batch_size": stage.batch_size,
        **stage.settings,
    }
    path = stage.directory / "stage.json"
    # Until something has been saved, a corrected command loses nothing.
    has_work = any(stage.directory.glob(f"{_CHECKPOINTS}/*")) or path.with_name(_RESULT).exists()
    if not (has_work and path.exists()):
        versions.write_record(path, {"fingerprint": fingerprint})
    saved, wanted = versions.read_record(path)["fingerprint"], json.loads(json.dumps(fingerprint))
    changes = [
        f"{key} (was {saved.get(key)!s:.12}, now {wanted.get(key)!s:.12})"
        for key in sorted(saved.keys() | wanted.keys())
        if saved.get(key) != wanted.get(key)
    ]
    if changes:
        raise InputError(
            f"{stage.directory} was trained with other settings or data: {', '.join(changes)}. "
            "Restore them, or give a new --workdir."
        )


def _train(stage: Stage, given: Params, cadence: Cadence, observe: Observer) -> TrainState:
    saved = stage.directory / _CHECKPOINTS
    state = start_state(stage.method, stage.task, seed=stage.seed, given=given)
    state = jax.device_put(state, devices.replicated())
    state = checkpoints.restore(saved, like=state) or state
    first = int(state.step)
    if first == stage.steps:
        return state

    def due(step: int, every: int) -> bool:
        return step % every == 0 or step == stage.steps

    stops = [s for s in range(first + 1, stage.steps + 1) if any(due(s, n) for n in cadence)]
    progress = loop.train(
        stage.method.transform,
        state,
        stage.task,
        seed=stage.seed,
        batch_size=stage.batch_size,
        stops=stops,
    )
    log = history.History(stage.directory, step=first)
    with contextlib.closing(log), _progress_bar(stage, first) as bar:
        try:
            for step, (state, metrics) in zip(stops, progress, strict=True):
                if due(step, cadence.evaluate_every) or step == cadence.log_every:
                    held_out = observe(_current_mapping(stage, state, FORWARD))
                    metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
                    bar.set_postfix(discrepancy=held_out["discrepancy"], refresh=False)
                log.append({"step": step, **metrics})
                if due(step, cadence.checkpoint_every):
                    checkpoints.save(saved, state)
                bar.update(step - bar.n)
        except DivergedError as error:
            raise DivergedError(
                f"{stage.directory.name}: {error} Earlier checkpoints are kept. "
                "Try a lower --config.train.learning_rate in a new --workdir."
            ) from None
    return state


def _progress_bar(stage: Stage, first: int) -> tqdm.tqdm:
    interval = 0.5 if sys.stderr.isatty() else 15  # keeps a log file short
    timing = {"mininterval": interval, "miniters": 1}
    return tqdm.tqdm(desc=stage.directory.name, total=stage.steps, initial=first, **timing)


def _current_mapping(stage: Stage, state: TrainState, name: str) -> Mapping:
    a, b = stage.task.a, stage.task.b
    source, target = (a, b) if name == FORWARD else (b, a)
    architecture = stage.method.parts[name].architecture
    count = min(max(_CALIBRATION_VALUES // math.prod(source.format.shape), 16), 1024)
    weights = stage.method.final_weights(state)[name]
    weights = mapping.calibrate(architecture, weights, source.sample(count))
    return Mapping(architecture, weights, source.format, target.format, stage.depth, stage.seed)
