"""A stage: one training run in one directory, resumed or skipped when it is asked for again."""

import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from mcm import memory, progress
from mcm.data import streams as data_streams
from mcm.data.domains import Task
from mcm.data.streams import Stream
from mcm.errors import DivergedError
from mcm.networks.families import Architecture
from mcm.runtime import (
    checkpoints,
    devices,
    exports,
    hosts,
    mapping,
    records,
    signals,
)
from mcm.runtime.history import History
from mcm.runtime.mapping import FORWARD, Mapping
from mcm.training import Method, TrainState
from mcm.training.loop import compile_step
from mcm.training.transforms import Batch, Params

_STATE_COPIES = 3  # while the first state is placed on the devices, and while one is saved
_SCRATCH_COPIES = 2  # the allocator may still hold one step's when the next takes its own
_SMALLER = {
    "images": "Lower --config.{} or --config.data.image_size",
    "sets": "Lower --config.{}, or give the sets fewer rows or columns",
}


class Start(NamedTuple):
    """Weights to use in place of random ones, and what finding them gave cause to warn of."""

    weights: Params
    warnings: tuple[str, ...] = ()


class Intervals(NamedTuple):
    """In steps. They do not affect the weights."""

    log_every: int
    evaluate_every: int
    checkpoint_every: int


@dataclasses.dataclass(frozen=True)
class Stage:
    """What to train, on what, and where.

    Attributes:
        architectures: Those of the networks to export, by name.
        fingerprint: All that determines the weights, by the names that users know.
        observe: Looks at the mapping so far, and returns its held-out metrics.
    """

    directory: Path
    task: Task
    streams: Sequence[Stream]
    method: Method
    architectures: dict[str, Architecture]
    start: Callable[[], Start]
    depth: int
    seed: int
    steps: int
    batch_size: int
    mesh: jax.sharding.Mesh
    fingerprint: records.Record
    intervals: Intervals
    observe: Callable[[Mapping], dict[str, float]]


def run(stage: Stage) -> tuple[dict[str, Mapping], list[str]]:
    """Returns the stage's mappings by name, as read back from its directory, and its warnings."""
    folders = {name: stage.directory / exports.FOLDERS[name] for name in stage.architectures}

    def work() -> records.Record:
        _check_weights_fit(stage)
        start = stage.start()
        with progress.clock(f"{stage.directory.name}: preparing"):
            state = _first_state(stage, start.weights)
        if int(state.step) < stage.steps:
            state = _train(stage, state)

        def export() -> None:
            for name, folder in folders.items():
                exports.save(folder, _current_mapping(stage, state, name))

        with progress.clock(f"{stage.directory.name}: exporting"):
            hosts.by_leader(export)
        return {"mappings": list(folders), "warnings": start.warnings}

    fields: dict[str, type] = {"mappings": list, "warnings": list}
    record = records.complete(
        stage.directory, stage.fingerprint, work, fields=fields, together=True
    )
    form = type(stage.task.a.format)
    return {name: exports.load(path, form) for name, path in folders.items()}, record["warnings"]


def _check_weights_fit(stage: Stage) -> None:
    players = stage.method.objective.players
    frozen: Params = {name: {} for name, player in players.items() if not player}
    example = data_streams.example(stage.streams)
    shapes = jax.eval_shape(stage.method.init, jax.random.key(0), example, frozen)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    _require(stage, _STATE_COPIES * size, "Holding the networks", "network.width")


def _check_step_fits(stage: Stage, state: TrainState, batch: Batch) -> None:
    """By the compiler's own count. Training then uses the same compiled step."""
    if jax.default_backend() != "cpu":  # an accelerator's step takes none of the host's memory
        return
    step = compile_step(devices.replicating(stage.method.transform, stage.mesh))
    use = step.lower(state, batch).compile().memory_analysis()
    assert use
    size = _SCRATCH_COPIES * use.temp_size_in_bytes + _STATE_COPIES * use.argument_size_in_bytes
    work = f"Training on batches of {stage.batch_size}"
    _require(stage, size * len(stage.mesh.local_devices), work, "train.batch_size")


def _require(stage: Stage, size: int, work: str, key: str) -> None:
    fix = _SMALLER.get(stage.task.kind, "Lower --config.{}").format(key)
    memory.require(size, f"{stage.directory.name}: {work}", f"{fix}, in a new --workdir.")


def _first_state(stage: Stage, weights: Params) -> TrainState:
    given = {name: weights[name] for name in weights.keys() & stage.method.networks.keys()}
    example = data_streams.example(stage.streams)
    state = jax.device_get(stage.method.init(jax.random.key(stage.seed), example, given))

    def restore() -> None:
        nonlocal state
        state = checkpoints.restore(stage.directory / records.CHECKPOINTS, like=state) or state

    hosts.by_leader(restore)
    return devices.replicate(hosts.leaders_copy(state), stage.mesh)


def _train(stage: Stage, state: TrainState) -> TrainState:
    steps, intervals = range(int(state.step), stage.steps), stage.intervals
    asking = 1 if jax.process_count() == 1 else 10  # agreeing to stop makes the devices wait

    def due(step: int, every: int) -> bool:
        return step % every == 0 or step == stage.steps

    def record(state: TrainState, metrics: dict[str, float], *, stopping: bool) -> None:
        step = int(state.step)
        if not stopping and (due(step, intervals.evaluate_every) or step == intervals.log_every):
            held_out = stage.observe(_current_mapping(stage, state, FORWARD))
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
            bar.set_postfix(discrepancy=held_out["discrepancy"], refresh=False)
        log.append({"step": step, **metrics})
        if stopping or due(step, intervals.checkpoint_every):
            checkpoints.save(stage.directory / records.CHECKPOINTS, state)

    def pause(step: int) -> object:
        if hosts.is_leader():
            bar.update(step - bar.n)
        return step % asking == 0 and hosts.largest(signal.received)

    with contextlib.ExitStack() as stack:
        size = stage.batch_size * stage.method.turns
        batches = devices.batches(
            stage.streams, stage.mesh, size=size, seed=stage.seed, steps=steps
        )
        signal = stack.enter_context(signals.deferred())
        with progress.clock(f"{stage.directory.name}: compiling"):
            _check_step_fits(stage, state, first := next(batches))
        if hosts.is_leader():
            log = stack.enter_context(contextlib.closing(History(stage.directory, step=steps[0])))
            counts = {"total": stage.steps, "initial": steps[0]}
            bar = stack.enter_context(progress.ticking(desc=stage.directory.name, **counts))
        stops = devices.train(
            stage.method.transform,
            state,
            itertools.chain([first], batches),
            stage.mesh,
            stops=[step + 1 for step in steps if any(due(step + 1, n) for n in intervals)],
            pause=pause,
        )
        try:
            for state, metrics in stack.enter_context(contextlib.closing(stops)):
                received = hosts.largest(signal.received)
                hosts.by_leader(functools.partial(record, state, metrics, stopping=bool(received)))
                if received:
                    print(f"\nSaved at step {int(state.step):,}.", file=sys.stderr)
                    signals.act_on(received)
        except DivergedError as error:
            raise DivergedError(
                f"{stage.directory.name}: {error} Earlier checkpoints are kept. "
                "Try a lower --config.train.learning_rate in a new --workdir."
            ) from None
    if received := hosts.largest(signal.received):  # during the last save
        signals.act_on(received)
    return state


def _current_mapping(stage: Stage, state: TrainState, name: str) -> Mapping:
    a, b = (stage.task.a, stage.task.b)[:: 1 if name == FORWARD else -1]
    weights, facts = stage.method.weights(state)[name], {"depth": stage.depth, "seed": stage.seed}
    return mapping.calibrated(stage.architectures[name], weights, a, b, **facts)
