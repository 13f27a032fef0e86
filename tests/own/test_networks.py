"""The user's own Linen and NNX modules, in the library and in a run."""

import json
import pickle
import shutil
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import mcm
from mcm import networks, recipes, training
from mcm.runtime import exports

LINEN = """
    class Net(nn.Module):
        depth: int
        width: int
        outputs: int

        @nn.compact
        def __call__(self, x, train):
            for _ in range(self.depth):
                x = nn.Dense(self.width)(x)
                x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(x)
                x = nn.Dropout(0.2, deterministic=not train)(nn.relu(x))
            x = nn.SpectralNorm(nn.Dense(self.outputs))(x, update_stats=train)
            return x.reshape(len(x), *x.shape[1:])
"""
NNX = """
    class Net(nnx.Module):
        def __init__(self, inputs, width, outputs, *, rngs):
            self.first = nnx.Linear(inputs, width, rngs=rngs)
            self.norm = nnx.BatchNorm(width, momentum=0.5, rngs=rngs)
            self.drop = nnx.Dropout(0.2)
            self.last = nnx.SpectralNorm(nnx.Linear(width, outputs, rngs=rngs), rngs=rngs)

        def __call__(self, x, rngs):
            return self.last(self.drop(nnx.relu(self.norm(self.first(x))), rngs=rngs))
"""
OWN = {"network.family": "lab:Net", "network.critic": "lab:Net", "recipe": "discogan"}
ROWS = np.random.default_rng(1).gamma(3, size=(7, 3)).astype(np.float32)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(x)
        return nn.Dense(2)(nn.Dropout(0.5, deterministic=not train)(x))


def test_linens_statistics_follow_a_and_its_dropout_acts_only_in_training():
    check_state(Normed(), lambda weights: weights["batch_stats"]["BatchNorm_0"]["mean"])


def test_so_do_those_of_nnx(nnx):
    rngs = nnx.Rngs(0)
    norm = nnx.BatchNorm(2, momentum=0.5, rngs=rngs)
    module = nnx.Sequential(norm, nnx.Dropout(0.5, rngs=rngs), nnx.Linear(2, 2, rngs=rngs))
    check_state(module, lambda weights: weights["state"]["layers"]["0"]["mean"])


def check_state(module, mean):
    objective = recipes.transport() + training.Objective({"kept": training.Pass("a_to_b", "b")})
    frozen_adam = optax.adamw(0.0, weight_decay=1.0)
    method = training.build_method(objective, {"a_to_b": module}, frozen_adam)
    batch = {"a": 4 + ROWS[:6, :2], "b": -ROWS[:6, :2]}
    state, losses = method.init(jax.random.key(0), batch), set()
    for _ in range(2):
        state, metrics = training.step(method.transform, state, batch)
        losses.add(float(metrics["mapping/loss"]))
    np.testing.assert_allclose(mean(state.params["a_to_b"]), 0.75 * batch["a"].mean(0), rtol=1e-5)
    assert len(losses) == 2
    trained = networks.bind(module, method.weights(state)["a_to_b"])
    np.testing.assert_allclose(trained(batch["a"])[:1], trained(batch["a"][:1]), rtol=1e-5)


@pytest.mark.parametrize("source", [LINEN, NNX], ids=["linen", "nnx"])
@pytest.mark.slow
def test_it_trains_resumes_and_opens_without_its_code(
    source, lab, tables, make_config, tmp_path, digests, command
):
    lab(source)
    config, workdir = make_config(tables, OWN), tmp_path / "run"
    summary, whole = mcm.run(config, workdir), digests(workdir)
    assert summary["verdict"]
    (h,) = workdir.glob("stages/h-*")
    (h / "result.json").unlink()
    shutil.rmtree(h / "checkpoints/4")
    mcm.run(config, workdir)
    assert digests(workdir) == whole

    lab("raise SystemExit('imported')")
    mapping = mcm.load(workdir, allow_rejected=True)
    expected = mapping(ROWS)
    np.testing.assert_allclose(mapping(ROWS[2:3]), expected[2:3], rtol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(mapping))(ROWS), expected)
    mcm.export_file(mapping, tmp_path / "one.jax")
    portable = jax.export.deserialize(bytearray((tmp_path / "one.jax").read_bytes()))
    np.testing.assert_allclose(portable.call(ROWS), expected, rtol=1e-4, atol=1e-4)
    np.save(tmp_path / "new.npy", ROWS)
    paths = f"--mapping={workdir}", f"--input={tmp_path}/new.npy", f"--output={tmp_path}/out.npy"
    done = command("mcm.apply", *paths, "--allow_rejected")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, rtol=1e-5)
    assert "lab" not in sys.modules
    assert str(tmp_path).encode() not in (tmp_path / "one.jax").read_bytes()


@pytest.fixture
def still_run(lab, finished, tmp_path):
    """The folder of a run in which h starts from the user's g, and no weight moves."""
    lab(LINEN)
    still = {"train.learning_rate": 0.0, "start_from_g": True, "network.family": "lab:Net"}
    finished("still_run", still)
    return tmp_path / "run"


@pytest.mark.slow
def test_a_supplied_g_guides_without_its_code(still_run, lab, tables, make_config, tmp_path):
    lab("raise SystemExit('imported')")
    guided = tables | {"k1": None, "g": str(still_run)}
    with pytest.raises(mcm.InputError, match="without the code of lab:Net"):
        mcm.run(make_config(guided), tmp_path / "second")
    summary = mcm.run(make_config(guided, {"start_from_g": False}), tmp_path / "third")
    assert [row["depth"] for row in summary["rows"] if row["role"] == "h"] == [3]
    assert "lab" not in sys.modules


def test_names_in_stored_files_are_never_imported(lab, plain_run, tmp_path):
    lab("raise SystemExit('imported')")
    config, workdir = plain_run, tmp_path / "run"
    export = workdir / mcm.run(config, workdir)["mapping"]
    for path in workdir.rglob("*.json"):
        if path.name == "run.json":
            path.write_text(path.read_text().replace('"dense"', '"lab:Net"'))
    assert mcm.run(config, workdir)["mapping"]

    record = json.loads((export / "mapping.json").read_text())
    record["architecture"]["family"] = "lab:Net"
    described = {k: v for k, v in record.items() if k not in ("digest", "format_version")}
    record["digest"] = exports._digest(described, dict(np.load(export / "weights.npz")))
    (export / "mapping.json").write_text(json.dumps(record))
    with pytest.raises(mcm.InputError, match="needs 'lab:Net'"):
        mcm.load(export, allow_rejected=True)


@pytest.mark.slow
def test_h_takes_the_weights_of_g_that_fit(still_run):
    summary = json.loads((still_run / "summary.json").read_text())
    paths = {row["role"]: row["mapping"] for row in summary["rows"]}
    g, h = (mcm.load(still_run / paths[role], allow_rejected=True) for role in "gh")
    first = [each.weights["params"]["Dense_0"]["kernel"] for each in (g, h)]
    np.testing.assert_allclose(*first, rtol=1e-6)
    assert h.weights["params"]["Dense_1"]["kernel"].shape == (8, 8)


def test_a_network_with_a_mask_maps_sets_of_any_size(lab, tmp_path):
    lab("""
        class Net(nn.Module):
            outputs: int

            @nn.compact
            def __call__(self, x, mask):
                centre = x.sum(1, keepdims=True) / mask.sum(1)[:, None, None]
                return nn.Dense(self.outputs)(x) + nn.Dense(self.outputs)(centre)
    """)
    generator = np.random.default_rng(0)
    a, b = ([generator.normal(size=(n, 2)) for n in generator.integers(8, 12, 80)] for _ in "ab")
    train = {"steps": 2, "h_steps": 2, "batch_size": 8}
    settings = {"network": {"family": "lab:Net"}, "train": train, "num_seeds": 1, "threshold": 99.0}
    mapping = mcm.fit(a, b, workdir=tmp_path / "run", allow_rejected=True, **settings)
    short, long = generator.normal(size=(5, 2)), generator.normal(size=(40, 2))
    outputs = mapping([short, long])
    assert [each.shape for each in outputs] == [(5, 2), (40, 2)]
    np.testing.assert_allclose(mapping(short[None])[0], outputs[0], atol=1e-5)
    mcm.export_file(mapping, tmp_path / "one.jax")


def linen(body, fields=""):
    return f"""
        class Net(nn.Module):
            {fields}
            @nn.compact
            def __call__(self, x):
                return {body}
    """


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (linen("nn.Dense(5)(x)"), r"to \(5,\), where \(3,\)"),
        (linen("nn.Dense(3)(x - x.mean(0))"), "otherwise in another batch"),
        (linen("nn.BatchNorm(use_running_average=False)(x)"), "an argument `train`"),
        (linen("nn.Dropout(0.1, deterministic=False)(x)"), "an argument `train`"),
        (linen("x, [], []"), "returns 3 things"),
        (linen("jax.debug.print('{}', x) or x"), "calls back into Python"),
        (linen("x", "rate: float"), "needs the argument rate"),
        ("Net = lambda: nnx.Linear(3, 3, rngs=nnx.Rngs(0))", "same weights under every seed"),
        ("Net = lambda: 3", "Name a Linen or NNX module"),
        ("Other = 1", "has no class or function Net"),
    ],
)
def test_a_network_that_cannot_work_is_refused_before_training(
    source, message, lab, tables, make_config, tmp_path
):
    lab(source)
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(tables, {"network.family": "lab:Net"}), tmp_path / "run")
    assert not list(tmp_path.glob("run/stages/*/checkpoints"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network.family": "absent:Net"}, "Cannot import absent:Net"),
        ({"network.family": "lab.py:Net"}, "not of the form module:name"),
        ({"network.family": lambda: jnp.zeros(1)}, "cannot be found again by name"),
        ({"network.family": "Net"}, "or your own as module:name"),
        ({"network.critic": "lab:Net"}, "one that trains your critic"),
        ({"network.family": "lab:Net", "network.noise": 2}, "its call takes none"),
        ({"network.family": "lab:Net", "ladder": "full", "k1": None}, "paper's networks alone"),
    ],
)
def test_names_that_cannot_work_are_refused(settings, message, lab, tables, make_config, tmp_path):
    lab(LINEN)
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(tables, settings), tmp_path / "run")
