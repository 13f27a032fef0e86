"""A stage: one training run in one directory, resumed or skipped when it is asked for again.

Beside its checkpoints and its exports, the directory holds stage.json (all that determines the
stage), code.bin (what its code computed), scores.json (the looks of the stopping rule) and best/
(the weights of the best look). result.json is written last, and a stage that has it is skipped.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mcm import cancellation, memory, progress
from mcm.data import streams as data_streams
from mcm.data.domains import Task
from mcm.data.streams import Stream
from mcm.errors import DivergedError
from mcm.networks.families import Architecture
from mcm.runtime import (
    buckets,
    checkpoints,
    devices,
    exports,
    feeding,
    hosts,
    lanes,
    mapping,
    records,
    signals,
    snapshots,
    stopping,
)
from mcm.runtime.history import History
from mcm.runtime.mapping import FORWARD, Mapping
from mcm.training import Method, TrainState
from mcm.training.loop import Draws, compile_step
from mcm.training.transforms import Batch, Params

_STATE_COPIES = 3  # while the first state is placed on the devices, and while one is saved
_ACCELERATOR_SHARE = 4  # a step that takes more of a device than one in this many has it alone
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
        score, draw: Return the held-out metrics of the mapping so far, and save its picture.
        rule: What may end it before its last step.
        tolerance: If its last weights score worse than earlier ones by more, it keeps those.
        tensorboard: Whether its metrics are also written as TensorBoard's events.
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
    score: Callable[[Mapping], dict[str, float]]
    draw: Callable[[Mapping], None]
    rule: stopping.Rule | None = None
    tolerance: float | None = None
    code: records.Code | None = None
    tensorboard: bool = False


class Outcome(NamedTuple):
    """`mappings` are as read back from the directory. `stopped` says where it ended, if early."""

    mappings: dict[str, Mapping]
    warnings: Sequence[str]
    stopped: str


def run(stage: Stage) -> Outcome:
    cancellation.check()
    directory = stage.directory
    folders = {name: directory / exports.FOLDERS[name] for name in stage.architectures}

    def work() -> records.Record:
        with contextlib.ExitStack() as turns:
            _check_weights_fit(stage, turns)
            start = stage.start()
            with progress.clock(f"{directory.name}: preparing"):
                state = _first_state(stage, start.weights)
            cancellation.check()
            if int(state.step) < stage.steps and not reason_at(int(state.step)):
                state = _train(stage, state, turns)

        step = int(state.step)

        def export() -> int:
            best = _best_step(stage, step)
            with buckets.changing:  # a run that was cut off at its last checkpoint has left others
                snapshots.keep_only(directory, best)
            earlier = snapshots.load(directory, best) if best < step else None
            for name, folder in folders.items():
                exported = _mapping(stage, earlier or stage.method.weights(state), name)
                exports.save(folder, exported)
                if earlier and name == FORWARD:
                    stage.draw(exported)
            return best if earlier else step

        with progress.clock(f"{directory.name}: exporting"):
            kept = hosts.by_leader(export)
        early: records.Record = {"kept": kept} if kept < step else {}
        early |= {"stopped": reason_at(step), "step": step} if step < stage.steps else {}
        return {"mappings": list(folders), "warnings": start.warnings, **early}

    def reason_at(step: int) -> str:
        return hosts.by_leader(lambda: _reason_to_stop(stage, step))

    def is_final(record: records.Record) -> bool:
        """Nothing is built on a hopeless candidate or on an h, so those can go on if wanted."""
        if record.get("stopped") == stopping.HOPELESS:
            return _reason_to_stop(stage, record.get("step", 0)) == stopping.HOPELESS
        return bool(stage.rule) or "stopped" not in record

    fields: dict[str, type] = {"mappings": list, "warnings": list}
    with memory.explaining_exhaustion(_training(stage), _fix(stage, "train.batch_size")):
        record = records.complete(
            directory,
            stage.fingerprint,
            work,
            fields=fields,
            code=stage.code,
            together=True,
            is_final=is_final,
        )
    form = type(stage.task.a.format)
    mappings = {name: exports.load(path, form) for name, path in folders.items()}
    return Outcome(mappings, record["warnings"], _ending(stage, record))


def _ending(stage: Stage, record: records.Record) -> str:
    name, sentences = stage.directory.name, []
    if why := stopping.WORDS.get(record.get("stopped", "")):
        sentences.append(f"{name} stopped at step {record['step']:,} of {stage.steps:,}, as {why}.")
    if "kept" in record:
        sentences.append(f"{name} kept its weights of step {record['kept']:,}, its best.")
    return " ".join(sentences)


def _best_step(stage: Stage, step: int) -> int:
    if stage.tolerance is None:
        return step
    return stopping.best_step(stopping.read(stage.directory, up_to=step), stage.tolerance)


def _reason_to_stop(stage: Stage, step: int) -> str:
    scores = stopping.read(stage.directory, up_to=step) if stage.rule else {}
    return stage.rule.reason(list(scores.values())) if stage.rule and step in scores else ""


def _check_weights_fit(stage: Stage, turns: contextlib.ExitStack) -> None:
    players = stage.method.objective.players
    frozen: Params = {name: {} for name, player in players.items() if not player}
    example = data_streams.example(stage.streams)
    shapes = jax.eval_shape(stage.method.init, jax.random.key(0), example, frozen)
    work, fix = f"{stage.directory.name}: Holding the networks", _fix(stage, "network.width")
    _require_on_host(_STATE_COPIES * _bytes(shapes), work, fix, turns)
    if jax.default_backend() != "cpu":
        _require_on_device(stage, _bytes(shapes), work, fix)


def _check_step_fits(
    stage: Stage, state: TrainState, batch: Batch | Draws, turns: contextlib.ExitStack
) -> None:
    """By the compiler's own count. Training then uses the same compiled step."""
    step = compile_step(devices.replicating(stage.method.transform, stage.mesh))
    use = step.lower(state, batch).compile().memory_analysis()
    scratch = use.temp_size_in_bytes if use else 0
    work, fix = _training(stage), _fix(stage, "train.batch_size")
    if jax.default_backend() == "cpu":
        size = scratch + _STATE_COPIES * _bytes(state) + _bytes(batch)
        _require_on_host(size * len(stage.mesh.local_devices), work, fix, turns)
        return
    # An accelerator's step takes none of the host's memory.
    arguments = use.argument_size_in_bytes if use else _bytes(state)
    _require_on_device(stage, scratch + arguments, work, fix)
    if _ACCELERATOR_SHARE * (scratch + _bytes(state)) > devices.memory_limit():
        turns.enter_context(lanes.taking_turns(stage.mesh))


def _training(stage: Stage) -> str:
    return f"{stage.directory.name}: Training on batches of {stage.batch_size}"


def _fix(stage: Stage, key: str) -> str:
    lower = _SMALLER.get(stage.task.kind, "Lower --config.{}").format(key)
    return f"{lower}, in a new --workdir."


def _require_on_device(stage: Stage, size: int, work: str, fix: str) -> None:
    where = f"on the device ({stage.mesh.devices.flat[0].device_kind})"
    memory.refuse_above(devices.memory_limit(), size, work, fix, where=where)


def _require_on_host(size: int, work: str, fix: str, turns: contextlib.ExitStack) -> None:
    memory.require(size, work, fix)
    if size >= memory.NOTABLE and jax.default_backend() == "cpu":
        turns.enter_context(lanes.taking_turns("host"))


def _bytes(arrays: Any) -> int:
    leaves = filter(np.shape, jax.tree.leaves(arrays))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)


def _first_state(stage: Stage, weights: Params) -> TrainState:
    given = {name: weights[name] for name in weights.keys() & stage.method.networks.keys()}
    example = data_streams.example(stage.streams)
    state = jax.device_get(stage.method.init(jax.random.key(stage.seed), example, given))

    def restore() -> None:
        nonlocal state
        with buckets.changing:
            state = checkpoints.restore(stage.directory / records.CHECKPOINTS, like=state) or state

    hosts.by_leader(restore)
    return devices.replicate(hosts.leaders_copy(state), stage.mesh)


def _train(stage: Stage, state: TrainState, turns: contextlib.ExitStack) -> TrainState:
    directory, intervals, first_step = stage.directory, stage.intervals, int(state.step)
    looks = stopping.looks(stage.steps) if stage.rule or stage.tolerance is not None else []
    asking = 1 if jax.process_count() == 1 else 10  # agreeing to stop makes the devices wait
    asked = first_step

    def due(step: int, every: int) -> bool:
        return step % every == 0 or step == stage.steps

    def record(state: TrainState, metrics: dict[str, float], *, is_interrupted: bool) -> str:
        """Returns the rule's reason to stop, if it has one."""
        step, reason = int(state.step), ""
        is_watched = due(step, intervals.evaluate_every) or step == intervals.log_every
        is_watched = is_watched and not is_interrupted
        if step in looks or is_watched:
            current = _mapping(stage, stage.method.weights(state), FORWARD)
            held_out = stage.score(current)
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
            bar.set_postfix_str(f"discrepancy={held_out['discrepancy']:.3g}", refresh=False)
        if step in looks:
            score = {step: held_out["relative_discrepancy"]}
            stopping.write(directory, stopping.read(directory, up_to=step - 1) | score)
            reason = _reason_to_stop(stage, step)
            if stage.tolerance is not None and _best_step(stage, step) == step < stage.steps:
                with buckets.changing:
                    snapshots.save(directory, step, stage.method.weights(state))
        if is_watched or reason:
            stage.draw(current)
        log.append({"step": step, **metrics})
        if reason or is_interrupted or due(step, intervals.checkpoint_every):
            with buckets.changing:
                checkpoints.save(directory / records.CHECKPOINTS, state)
                # Only now, as a resume from the checkpoint before could have needed another.
                snapshots.keep_only(directory, _best_step(stage, step))
        return reason

    def pause(step: int) -> object:
        nonlocal asked
        if hosts.is_leader():
            bar.update(step - bar.n)
        if step < asked + asking:
            return False
        asked = step
        return cancellation.is_requested() or hosts.largest(signal.received)

    steps = range(first_step + 1, stage.steps + 1)
    stops = [step for step in steps if step in looks or any(due(step, n) for n in intervals)]
    with contextlib.ExitStack() as stack:
        signal = stack.enter_context(signals.deferred())
        with progress.clock(f"{directory.name}: compiling"):
            sizes: Any = {"batch_size": stage.batch_size, "seed": stage.seed, "stops": stops}
            batches = feeding.batches(stage.streams, stage.method, state, stage.mesh, **sizes)
            _check_step_fits(stage, state, first := next(batches), turns)
        cancellation.check()
        if hosts.is_leader():
            with buckets.changing:
                log = History(directory, step=first_step, tensorboard=stage.tensorboard)
                stack.callback(log.close)
            counts = {"total": stage.steps, "initial": first_step}
            bar = stack.enter_context(progress.ticking(desc=directory.name, **counts))
        batches = itertools.chain([first], batches)
        training = devices.train(
            stage.method.transform, state, batches, stage.mesh, stops=stops, pause=pause
        )
        try:
            for state, metrics in stack.enter_context(contextlib.closing(training)):
                received = hosts.largest(signal.received)
                interrupted = bool(received) or cancellation.is_requested()
                recording = functools.partial(record, state, metrics, is_interrupted=interrupted)
                has_ended = hosts.by_leader(recording)
                if interrupted:
                    progress.say(f"{directory.name}: Saved at step {int(state.step):,}.")
                    cancellation.check()
                    signals.act_on(received)
                if has_ended:
                    break
        except DivergedError as error:
            raise DivergedError(
                f"{directory.name}: {error} Earlier checkpoints are kept. "
                "Try a lower --config.train.learning_rate in a new --workdir."
            ) from None
    if received := hosts.largest(signal.received):  # during the last save
        signals.act_on(received)
    return state


def _mapping(stage: Stage, weights: Params, name: str) -> Mapping:
    a, b = (stage.task.a, stage.task.b)[:: 1 if name == FORWARD else -1]
    facts = {"depth": stage.depth, "seed": stage.seed}
    return mapping.calibrated(stage.architectures[name], weights[name], a, b, **facts)
