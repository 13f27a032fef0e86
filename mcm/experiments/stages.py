"""The stages that experiments are made of. Each returns a `Result`."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from mcm import losses, progress, recipes
from mcm.data import padding
from mcm.data import streams as data_streams
from mcm.errors import DivergedError
from mcm.experiments import backbones, methods
from mcm.experiments.study import Result, Study
from mcm.io import files
from mcm.kinds.ladder import Rung
from mcm.kinds.opening import load_mapping
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.runtime import buckets, devices, exports, hosts, lanes, mapping, records, stage, stopping
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping
from mcm.runtime.stage import Intervals, Stage, Start
from mcm.training import Method, Objective, Term
from mcm.training.transforms import Params

_RESTART_ITEMS, _FEW_ANCHORS = 5000, 30


def rung_at(study: Study, depth: int, family: str = "") -> Rung:
    network, search = study.config.network, study.config.search
    family = family or network.family
    return study.ladder.rung(depth, family=family, width=network.width, search=search)


def fit(
    study: Study,
    rung: Rung,
    seed: int,
    *,
    margin: float = 0,
    label: str = "",
    is_candidate: bool = False,
) -> Result:
    """Fits one rung to unpaired items, sharing nothing with any other seed.

    With a `margin`, the mapping is pushed that far from the identity. A candidate is of no use
    unless it matches B.
    """
    builder = Builder(study, study.search_size).plain(rung, margin)
    name = f"dpm-k{rung.depth}-seed{seed}" if margin else g_name(study, rung.depth, seed)
    read = builder.settings.read
    if study.ladder.families[study.config.network.family].solve:
        read["search"] = study.config.search
    if rung.solve:  # descent on small batches only adds noise to what was found on many rows
        builder.steps = 0
        builder.start = functools.partial(rung.solve, study.task, seed=seed, margin=margin)
    elif rung.below:
        below = fit(study, rung.below, seed, margin=margin, label=label)
        read["shallower network"] = exports.digest(below.export)
        weights = {name: families.learned_part(m.weights) for name, m in below.mappings.items()}
        builder.start = functools.partial(Start, weights, tuple(below.warnings))
    # Early weights match B well before the push has moved them.
    builder.keeps_best = not margin
    return builder.run(name + label, depth=rung.depth, seed=seed, is_candidate=is_candidate)


def g_name(study: Study, depth: int, seed: int) -> str:
    return f"g-k{depth}-seed{seed}{_size_label(study.search_size)}"


def _size_label(size: int) -> str:
    """Keeps a search on shrunk images apart from the other experiments' stages."""
    return f"-{size}px" if size else ""


def repeated(study: Study, rung: Rung, seed: int) -> Result:
    """Fits g again. A search would find the same in the same items, so it gets a sample of them."""
    on_all = study.directory(g_name(study, rung.depth, seed))  # as the first release repeated it
    if not (rung.solve or rung.below) or hosts.by_leader(lambda: records.has_work(on_all)):
        return fit(study, rung, seed)
    task = study.task
    task = dataclasses.replace(task, a=task.a.resampled(2 * seed), b=task.b.resampled(2 * seed + 1))
    return fit(dataclasses.replace(study, task=task), rung, seed, label="-resampled")


def guided(
    study: Study, export: Path, depth: int, seed: int, lam: float, label: str = ""
) -> Result:
    """Trains h beside a frozen g. Whoever trained g, and whenever, it is read from its export."""
    g, builder, weights = load_mapping(export), Builder(study), {}
    if builder.settings["start_from_g"]:
        h = study.ladder.family_of(g).deepen(g, depth)
        if h.get("width") == 0:  # a low rung has no hidden layers to take it from
            h["width"] = builder.settings["network.width"]
        weights[FORWARD] = families.learned_part(g.weights)
    else:
        family = builder.settings["network.h_family"]
        h = builder.forward(rung_at(study, depth, family)) | (_noise_of(g) or builder.variety())
        label += f"-{family}" if family else ""
    builder.keeps_best = True
    builder.settings.read["lam"] = lam
    objective = builder.anchored(methods.objective(builder.settings, two_way=False))
    builder.taught(objective, h, export, lam, weights)
    guide = f"k{g.depth}{_size_label(g.architecture.get('size', 0))}"
    name = f"h-k{depth}-seed{seed}-lam{lam:g}-from-{guide}{label}"
    return builder.run(name, depth=depth, seed=seed)


def _noise_of(g: Mapping) -> Architecture:
    """A network that follows g reads the same noise."""
    return {key: g.architecture[key] for key in ("noise", "own_noise") if key in g.architecture}


def grown(study: Study, below: Result, depth: int, label: str = "") -> Result:
    """Trains a low rung with hidden layers added, in both directions."""
    builder, seed = Builder(study), study.config.seed
    deepen = study.ladder.family_of(below.mapping).deepen
    size = {"width": builder.settings["network.width"]}
    networks = {name: deepen(each, depth) | size for name, each in below.mappings.items()}
    objective = builder.anchored(methods.objective(builder.settings, two_way=True))
    builder.build(objective, networks, steps="train.steps")
    builder.settings.read["shallower network"] = exports.digest(below.export)
    weights = {name: families.learned_part(each.weights) for name, each in below.mappings.items()}
    builder.start = functools.partial(Start, weights)
    return builder.run(f"network-k{depth}-seed{seed}{label}", depth=depth, seed=seed)


def imitating(study: Study, name: str, export: Path) -> Result:
    """Fits a plain network of `norms.depth` to a frozen g alone (Table 2b)."""
    g, builder = load_mapping(export), Builder(study)
    rung = rung_at(study, builder.settings["norms.depth"])
    builder.taught(Objective(), builder.forward(rung) | _noise_of(g), export, 1.0, {})
    return builder.run(name, depth=rung.depth, seed=g.seed)


def supervised(study: Study, rung: Rung, seed: int) -> Result:
    """Trains on the task's anchors alone."""
    builder = Builder(study)
    builder.streams = {"anchors": builder.streams["anchors"]}
    builder.build(recipes.supervised(), {FORWARD: builder.forward(rung)}, steps="train.steps")
    return builder.run(f"supervised-k{rung.depth}-seed{seed}", depth=rung.depth, seed=seed)


def supplied(study: Study, export: Path) -> Result:
    """Copies the user's g into the run, so that the run opens without the original."""
    directory = study.directory(f"g-supplied-{exports.digest(export)[:8]}")
    sources = {FORWARD: export, BACKWARD: export.with_name(exports.FOLDERS[BACKWARD])}
    if export.name != exports.FOLDERS[FORWARD] or not sources[BACKWARD].is_dir():
        del sources[BACKWARD]
    mappings = {name: load_mapping(source) for name, source in sources.items()}
    for name, each in mappings.items():
        export = directory / exports.FOLDERS[name]
        buckets.publish(export, functools.partial(exports.save, export, each))
    return study.result(directory, mappings)


def derived(study: Study, name: str, source: Result, changed: Mapping) -> Result:
    """Saves a mapping that was made from another, and from the anchors, without training."""
    directory = study.directory(f"{name}-{source.directory.name}")

    def work() -> records.Record:
        exports.save(directory / exports.FOLDERS[FORWARD], changed)
        return {}

    fingerprint = {"seed": source.mapping.seed, "g": exports.digest(source.export)}
    records.complete(directory, fingerprint, work, fields={})
    return study.result(directory, {FORWARD: load_mapping(directory / exports.FOLDERS[FORWARD])})


def restarts(study: Study, name: str, depth: int, seeds: Sequence[int]) -> list[Result]:
    """Trains many seeds together from random weights, and returns those that stayed finite."""
    builder, directory = Builder(study).plain(rung_at(study, depth)), study.directory(name)
    task, sizes = study.task, {"steps": builder.steps, "batch_size": study.config.train.batch_size}

    def export(seed: str) -> Path:
        return directory / seed / exports.FOLDERS[FORWARD]

    def work() -> records.Record:
        progress.say(f"{name}: training {len(seeds)} seeds together")
        data = {"a": task.a.sample(_RESTART_ITEMS), "b": task.b.sample(_RESTART_ITEMS)}
        scores, architecture = {}, builder.exported[FORWARD]
        trained = devices.seeds_together(builder.method, **sizes)(seeds, data)
        for seed, weights in zip(seeds, trained, strict=True):
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
                facts = {"depth": depth, "seed": seed}
                found = mapping.calibrated(architecture, weights[FORWARD], task.a, task.b, **facts)
                exports.save(export(f"seed{seed}"), found)
                scores[f"seed{seed}"] = study.discrepancy(found)
        return {"relative_discrepancies": scores}

    fingerprint = builder.fingerprint(seeds[0]) | {"num_seeds": len(seeds)}
    record = records.complete(directory, fingerprint, work, fields={"relative_discrepancies": dict})
    return [
        Result(directory / seed, {FORWARD: load_mapping(export(seed))}, score)
        for seed, score in record["relative_discrepancies"].items()
    ]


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

    def forward(self, rung: Rung) -> Architecture:
        self.settings.read |= {k: self.study.config[k] for k in ("network.family", "network.width")}
        return rung.architecture(self.task.b.item_shape) | self._sized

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
            if players[name] == "critic"
        }
        networks = mappings | critics
        self._backbones = [name for name in players if name.startswith("backbone_")]
        if self._backbones:
            self.study.read.add("network.backbone")
            backbone = backbones.load(self.study.config)
            # Not its name, so that a run can go on with a copy of the same weights.
            settings.read["the backbone's weights"] = backbone.digest
            networks |= dict.fromkeys(self._backbones, backbone.architecture)
        self.steps: int = settings[steps]
        self._steps_key = steps
        self.exported = {name: mappings[name] for name in exports.FOLDERS if name in players}
        self.method: Method = methods.build(objective, networks, settings, steps=self.steps)

    def plain(self, rung: Rung, margin: float = 0) -> "Builder":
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
        backward = rung.architecture(self.task.a.item_shape) | self._sized
        mappings = {FORWARD: self.forward(rung) | noise, BACKWARD: backward}
        self.build(self.anchored(objective), mappings, steps="train.steps")
        return self

    def anchored(self, objective: Objective) -> Objective:
        """Adds the error on any anchors. A few count for less, as a network would bend to them."""
        if not (known := self.study.task.anchors):
            return objective
        count = int(padding.mask(known.a).sum()) if known.a.ndim == 3 else len(known.a)  # of rows
        return objective + recipes.supervised(weight=count / (count + _FEW_ANCHORS))

    def taught(
        self, objective: Objective, h: Architecture, export: Path, lam: float, weights: Params
    ) -> None:
        """Adds lam * R[h, g], with g's outputs from a cache where that saves work."""
        g, train = load_mapping(export), self.study.config.train
        drawn = train.h_steps * train.batch_size
        if cache := mapping.teacher_cache(g, self.study.task.a, items_drawn=drawn):
            self.streams["a"] = {**self.streams["a"], "teacher": cache}
        # Without a critic, nothing else would supply the detail.
        thumbnail = self.settings["loss.thumbnail"] if objective.terms else 0
        objective += recipes.distillation(lam=lam, cached=bool(cache), thumbnail=thumbnail)
        self.build(objective, {FORWARD: h, "g": g.architecture}, steps="train.h_steps")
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
