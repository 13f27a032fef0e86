"""Puts one stage together from a study: its networks, objective, fingerprint and stopping rule."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path

from mcm import losses, recipes, references
from mcm.data import padding
from mcm.data import streams as data_streams
from mcm.errors import DivergedError
from mcm.experiments import backbones, computation, methods, own_parts
from mcm.experiments.study import Result, Study
from mcm.io import files
from mcm.kinds.ladder import Network
from mcm.kinds.opening import load_mapping
from mcm.networks.families import Architecture
from mcm.runtime import exports, lanes, mapping, records, stage, stopping
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping
from mcm.runtime.stage import Intervals, Stage, Start
from mcm.training import Method, Objective, Term
from mcm.training.transforms import Params

_FEW_ANCHORS = 30


class Builder:
    """Puts a stage together. The config keys that it reads on the way are its fingerprint.

    With a `size`, the stage trains on images that are shrunk to that side.
    """

    def __init__(self, study: Study, size: int = 0) -> None:
        self.study, self.settings = study, methods.Settings(study.config)
        self.task, self._sized = study.scorer_at(size).task, {"size": size} if size else {}
        self.streams = data_streams.of_task(self.task)
        self.keeps_best = False  # rather than its last weights
        self._backbones: list[str] = []  # the names of the objective's frozen networks
        self.shapes = dict(self.streams)  # enough of them to size the networks
        self.start: Callable[[], Start] = functools.partial(Start, {})

    def forward(self, network: Network) -> Architecture:
        self.settings.read |= {k: self.study.config[k] for k in ("network.family", "network.width")}
        return network.architecture(self.task.b.item_shape) | self._sized

    def backward(self, network: Network) -> Architecture:
        return network.architecture(self.task.a.item_shape) | self._sized

    def variety(self) -> Architecture:
        """Noise that users need not supply, since each input gives its own."""
        size = self.settings["network.variety"]
        return {"noise": size, "own_noise": True} if size else {}

    def build(self, objective: Objective, mappings: dict[str, Architecture], *, steps: str) -> None:
        """Adds the critics that the objective needs. `steps` is the key that counts them."""
        settings, players = self.settings, objective.players
        critics = {
            name: self.study.ladder.critics[settings["network.critic"]]
            | {"width": settings["network.critic_width"]}
            for name in players
            if players[name] == "critic" and name not in objective.networks
        }
        networks = mappings | critics
        self._backbones = backbones.needed_by(objective)
        if self._backbones:
            self.study.read.add("network.backbone")
            backbone = backbones.load(self.study.config)
            # Not its name, so that a run can go on with a copy of the same weights.
            settings.read["the backbone's weights"] = backbone.digest
            networks |= dict.fromkeys(self._backbones, backbone.architecture)
        self.steps: int = settings[steps]
        self._steps_key = steps
        self.exported = {name: mappings[name] for name in exports.FOLDERS if name in players}
        for name, architecture in self.exported.items():
            sides = (self.study.task.a, self.study.task.b)[:: 1 if name == FORWARD else -1]
            own_parts.check_mapping(architecture, *sides)
        self.method: Method = methods.build(objective, networks, settings, steps=self.steps)

    def plain(self, network: Network, margin: float = 0) -> "Builder":
        """The config's recipe. With a `margin`, items must move that far (Section 5.1)."""
        settings, size = self.settings, self.settings["network.noise"]
        noise = {"noise": size} if size else self.variety()
        if self._sized:
            settings.read["search_size"] = self.study.config.search_size
        objective = methods.objective(settings, two_way=True, one_to_many=bool(noise))
        for side, fake in {"a": "fake_b", "b": "fake_a"}.items():
            if margin and fake in objective.passes:
                settings.read["dpm.margin"] = self.study.config.dpm.margin
                nearness = functools.partial(losses.nearness, margin=margin)
                term = Term(settings["dpm.weight"], nearness, (side, fake, f"{side}_mask"))
                objective += Objective(terms={f"nearness_{side}": term})
        mappings = {FORWARD: self.forward(network) | noise, BACKWARD: self.backward(network)}
        self.build(self.anchored(objective), mappings, steps="train.steps")
        return self

    def anchored(self, objective: Objective) -> Objective:
        """Adds the error on any anchors. A few count for less, as a network would bend to them."""
        if not (known := self.study.task.anchors):
            return objective
        count = int(padding.mask(known.a).sum()) if known.a.ndim == 3 else len(known.a)  # of rows
        return objective + recipes.supervised(weight=count / (count + _FEW_ANCHORS))

    def taught(
        self,
        objective: Objective,
        mappings: dict[str, Architecture],
        export: Path,
        lam: float,
        weights: Params,
    ) -> None:
        """Adds lam * R[h, g], with g's outputs from a cache where that saves work."""
        g, train = load_mapping(export), self.study.config.train
        drawn = train.h_steps * train.batch_size
        if cache := mapping.teacher_cache(g, self.study.task.a, items_drawn=drawn):
            self.streams["a"] = {**self.streams["a"], "teacher": cache}
        # Without a critic, nothing else would supply the detail.
        thumbnail = self.settings["loss.thumbnail"] if objective.terms else 0
        objective += recipes.distillation(lam=lam, cached=bool(cache), thumbnail=thumbnail)
        self.build(objective, mappings | {"g": g.architecture}, steps="train.h_steps")
        self.settings.read["g"] = exports.digest(export)
        self.start = functools.partial(Start, weights | {"g": g.weights})

    def fingerprint(self, seed: int) -> records.Record:
        task, batch_size = self.study.task, self.settings["train.batch_size"]
        self.study.read.update(self.settings.read)
        example = data_streams.example(list(self.shapes.values()))
        found = {"data.a": task.a.digest, "data.b": task.b.digest, "train.batch_size": batch_size}
        return (
            found | {"seed": seed} | self.settings.read | methods.fingerprint(self.method, example)
        )

    def code(self) -> computation.Training:
        streams, size = list(self.shapes.values()), self.study.config.train.batch_size
        is_own = references.is_reference(self.settings.read.get("recipe"))
        is_own |= any(map(methods.is_own_network, self.method.networks.values()))
        return computation.Training(self.method, streams, size, self.steps, is_own)

    def rule(self, *, is_candidate: bool) -> stopping.Rule | None:
        """Steps that the user gave are run in full, as are those over which the rate decays."""
        study, origins = self.study, self.study.record.get("origins", {})
        if study.config.ladder != "paper" or study.config.train.decay_share:
            return None
        study.read.add("train.stop_early")
        gave_steps = origins.get(self._steps_key) == "given"
        asked_to_stop = origins.get("train.stop_early") == "given"
        if not study.config.train.stop_early or (gave_steps and not asked_to_stop):
            return None
        return stopping.Rule(study.threshold, study.scorer.evaluator.noise, is_candidate)

    def tolerance(self) -> float | None:
        """How much worse than its best a stage may end, or None if it keeps its last weights."""
        study = self.study
        # The published method has no such choice, and anchors outweigh a match of distributions.
        if not self.keeps_best or study.config.preset or study.task.anchors:
            return None
        if study.config.ladder != "paper":
            return None
        return stopping.Rule(study.threshold, study.scorer.evaluator.noise).tolerance

    def _with_backbones(self) -> Start:
        """Each side's backbone has its features standardised on that side."""
        start, weights = self.start(), {}
        for name in self._backbones:
            side = getattr(self.task, name.removeprefix("backbone_"))
            weights[name] = backbones.load(self.study.config).calibrated(side)
        return start._replace(weights=start.weights | weights)

    def run(self, name: str, *, depth: int, seed: int, is_candidate: bool = False) -> Result:
        study, directory = self.study, self.study.directory(name)

        def draw(current: Mapping) -> None:
            label = name.partition("-seed")[0]  # all of it would not fit
            picture = study.draw(study.scorer.inputs, {label: study.outputs(current)})
            files.write_bytes(directory / "samples.png", picture)

        def trained() -> Result | DivergedError:
            whole = Stage(
                directory=directory,
                task=study.task,
                streams=list(self.streams.values()),
                method=self.method,
                architectures=self.exported,
                start=self._with_backbones,
                depth=depth,
                seed=seed,
                steps=self.steps,
                batch_size=study.config.train.batch_size,
                mesh=lanes.own_mesh(study.meshes),
                fingerprint=self.fingerprint(seed),
                intervals=Intervals(*(study.config.train[key] for key in Intervals._fields)),
                score=study.held_out_scores,
                draw=draw,
                code=self.code(),
                tensorboard=study.config.tensorboard,
                tolerance=self.tolerance(),
                rule=self.rule(is_candidate=is_candidate),
            )
            try:
                return study.result(directory, *stage.run(whole))
            except DivergedError as error:
                return error

        with study.running.setdefault(name, threading.Lock()):
            if name not in study.ended:
                study.ended[name] = trained()
        if isinstance(outcome := study.ended[name], DivergedError):
            raise outcome
        return outcome
