"""A stage: one training run in one directory, resumed or skipped when it is asked for again."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax

from mcm import progress
from mcm.data.domains import Task
from mcm.errors import DivergedError
from mcm.runtime import cells, checkpoints, devices, hosts, loop, mapping, mapping_store, signals
from mcm.runtime.history import History
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import BACKWARD, FORWARD, Method, start_state
from mcm.training.state import Params, TrainState

MAPPING_FOLDERS = {FORWARD: "mapping", BACKWARD: "reverse_mapping"}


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
    def work() -> cells.Record:
        start = stage.start()
        state = _first_state(stage, start.weights)
        if int(state.step) < stage.steps:
            state = _train(stage, state, cadence, observe)
        names = list(stage.method.final_weights(state))
        for name in names:
            hosts.by_leader(functools.partial(_export, stage, state, name))
        return {"mappings": names, "warnings": start.warnings}

    fingerprint = {
        "data.a": stage.task.a.digest,
        "data.b": stage.task.b.digest,
        "seed": stage.seed,
        "train.batch_size": stage.batch_size,
        **stage.settings,
    }
    record = cells.complete(stage.directory, fingerprint, work, together=True)
    folders = {name: stage.directory / MAPPING_FOLDERS[name] for name in record["mappings"]}
    form = type(stage.task.a.format)
    mappings = {name: mapping_store.load(folder, form) for name, folder in folders.items()}
    return Trained(stage.directory, mappings, tuple(record["warnings"]))


def _export(stage: Stage, state: TrainState, name: str) -> None:
    mapping_store.save(
        stage.directory / MAPPING_FOLDERS[name], _current_mapping(stage, state, name)
    )


def _first_state(stage: Stage, given: Params) -> TrainState:
    state = jax.device_get(start_state(stage.method, stage.task, seed=stage.seed, given=given))

    def restore() -> None:
        nonlocal state
        state = checkpoints.restore(stage.directory / cells.CHECKPOINTS, like=state) or state

    hosts.by_leader(restore)
    return devices.replicate(hosts.leaders_copy(state))


def _train(stage: Stage, state: TrainState, cadence: Cadence, observe: Observer) -> TrainState:
    first = int(state.step)
    asking = 1 if jax.process_count() == 1 else 10  # agreeing to stop makes the devices wait

    def due(step: int, every: int) -> bool:
        return step % every == 0 or step == stage.steps

    def record(state: TrainState, metrics: dict[str, float], *, stopping: bool) -> None:
        step = int(state.step)
        if not stopping and (due(step, cadence.evaluate_every) or step == cadence.log_every):
            held_out = observe(_current_mapping(stage, state, FORWARD))
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
            bar.set_postfix(discrepancy=held_out["discrepancy"], refresh=False)
        log.append({"step": step, **metrics})
        if stopping or due(step, cadence.checkpoint_every):
            checkpoints.save(stage.directory / cells.CHECKPOINTS, state)
        bar.update(step - bar.n)

    with contextlib.ExitStack() as stack:
        signal = stack.enter_context(signals.Deferred())
        if hosts.is_leader():
            log = stack.enter_context(contextlib.closing(History(stage.directory, step=first)))
            bar = progress.bar(desc=stage.directory.name, total=stage.steps, initial=first)
            stack.enter_context(bar)
        stops = loop.train(
            stage.method.transform,
            state,
            stage.task,
            seed=stage.seed,
            batch_size=stage.batch_size * stage.method.shares,
            stops=[s for s in range(first + 1, stage.steps + 1) if any(due(s, n) for n in cadence)],
            pause=lambda step: step % asking == 0 and hosts.largest(signal.received),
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
    a, b = stage.task.a, stage.task.b
    source, target = (a, b) if name == FORWARD else (b, a)
    architecture = stage.method.parts[name].architecture
    weights = mapping.calibrate(architecture, stage.method.final_weights(state)[name], source)
    return Mapping(architecture, weights, source.format, target.format, stage.depth, stage.seed)
