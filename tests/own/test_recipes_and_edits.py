"""The user's own recipes, and what a repeated command makes of an edit."""

import functools
import json
import re

import jax
import numpy as np
import pytest

import mcm
from mcm import losses, recipes
from mcm.config import keys
from mcm.experiments import computation, methods
from mcm.runtime import history, records

LAB = """
    SLOPE, LIMIT = 0.2, 1e6

    def activation(x):
        return nn.leaky_relu(x, SLOPE)

    class Net(nn.Module):
        width: int
        outputs: int

        @nn.compact
        def __call__(self, x):
            first = nn.Dense(self.width, bias_init=nn.initializers.normal(0.1))
            hidden = activation(first(x))
            return x + nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(hidden)

    def gap(before, after):
        return jnp.minimum(jnp.square(after - jax.lax.stop_gradient(before)), LIMIT).mean() * 0.5

    def recipe(*, blur, keep=0.25):
        passes = {
            "seen_a": Pass("frozen", "a", player=None),
            "seen_fake": Pass("frozen", "fake_b", player=None),
            "code_a": Pass("head", "seen_a"),
            "code_fake": Pass("head", "seen_fake"),
        }
        terms = {"gap": Term(optax.linear_schedule(keep, 0, 3), gap, ("code_a", "code_fake"))}
        networks = {"frozen": nn.Dense(3, use_bias=False), "head": nn.Dense(2)}
        weights = {"frozen": {"params": {"kernel": np.float32(2 * np.eye(3))}}}
        return recipes.transport(blur=blur) + Objective(passes, terms, 0, networks, weights)
"""
OWN = {"recipe": "lab:recipe", "network.family": "lab:Net"}


@pytest.fixture
def lab_run(lab, finished):
    lab(LAB)
    return finished("lab_run", OWN)


@pytest.fixture
def again(lab, lab_run, tmp_path, digests):
    """Gives a function that edits the code and repeats the command of a finished run."""
    config, workdir = lab_run, tmp_path / "run"
    before, report = digests(workdir), workdir / "report.html"

    def run(old="", new=""):
        assert old in LAB
        lab(LAB.replace(old, new))
        written = report.stat().st_mtime_ns
        try:
            mcm.run(config, workdir)
        except mcm.InputError:
            assert report.stat().st_mtime_ns == written
            raise
        finally:
            assert digests(workdir) == before

    return run


def as_if_upgraded(monkeypatch):
    monkeypatch.setattr(records, "VERSION", "9.0.0")
    monkeypatch.setattr(computation, "_libraries", lambda: {"jax": "9.0.0"})


def test_a_recipe_brings_keys_a_head_and_a_frozen_network(lab, tables, command, tmp_path):
    lab(LAB)
    flags = [f"--config.{key}={value}" for key, value in (tables | OWN).items()]
    flags += ["--config=alg1", "--config.loss.keep=0.5", f"--workdir={tmp_path}/run"]
    done = command("mcm.main", *flags, "--allow_rejected")
    assert done.returncode == 0, done.stderr
    assert "loss.keep" not in done.stderr  # as it would be, had it no effect
    for stage in tmp_path.glob("run/stages/*"):
        fingerprint = json.loads((stage / "stage.json").read_text())["fingerprint"]
        assert (fingerprint["loss.keep"], fingerprint["loss.blur"]) == (0.5, 0.02)
        assert fingerprint["network"]["head weights"] == 8
        assert history.read(stage)[-1]["mapping/gap"] > 0
    shown = command("mcm.main", *flags, "--show_config").stdout
    assert re.search(r"loss\.keep +0\.5 +command line", shown)


@pytest.mark.slow
def test_an_edit_is_refused_by_name_and_a_harmless_one_is_not(again, monkeypatch):
    edits = {
        ("0.2, 1e6", "0.3, 1e6"): "the network a_to_b",
        ("nn.leaky_relu(x, SLOPE)", "nn.tanh(x)"): "a_to_b after training",
        ("* 0.5", "* 0.51"): "the term gap",
        ("jax.lax.stop_gradient(before)", "before"): "the gradient of head",
        ("keep, 0, 3", "keep, 0, 2"): "the schedule of gap",
        ("normal(0.1)", "normal(1.0)"): "the first weights of a_to_b",
        ("2 * np.eye(3)", "2 * np.eye(3)[::-1]"): "the weights of frozen",
        ("blur=blur) +", "blur=blur) + Objective(clip=0.5) +"): r"clip \(was 0",
        ("keep=0.25", "keep=0.3"): r"loss\.keep \(was 0\.25",
    }
    with pytest.raises(mcm.InputError, match="your own networks or losses"):
        again("1e6", "1e7")  # No batch shows this one.
    again("hidden", "middle")
    again("def gap(", "# A comment.\n\n    def gap(")
    with pytest.raises(mcm.InputError, match="the term gap"):
        again("* 0.5", "* 0.51")
    as_if_upgraded(monkeypatch)
    again(".mean() * 0.5", ".mean() / 2")  # Another program, with the same values.
    for edit, message in edits.items():
        with pytest.raises(mcm.InputError, match=message):
            again(*edit)


def test_an_edit_to_a_helper_is_refused_in_the_same_process(again):
    with pytest.raises(mcm.InputError, match=r"computed something else: .*the network a_to_b"):
        again("0.2, 1e6", "0.3, 1e6")
    again()


@pytest.mark.slow
def test_other_processes_resume_it(lab_run, tables, fresh_command, tmp_path):
    flags = [f"--config.{key}={value}" for key, value in (tables | OWN).items()]
    for seed in "12":  # which order Python's sets
        arguments = "--config=alg1", *flags, "--workdir=run", "--allow_rejected"
        done = fresh_command("mcm.main", *arguments, cwd=tmp_path, PYTHONHASHSEED=seed)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("already finished") == 2


@pytest.mark.slow
def test_only_the_stages_that_run_an_edit_are_refused(lab, plain_run, tmp_path):
    normed = """
        class Net(nn.Module):
            @nn.compact
            def __call__(self, x, train):
                return nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)
    """
    lab(normed)
    keys.override(plain_run, {"network.h_family": "lab:Net"})
    mcm.run(plain_run, tmp_path / "run")
    lab(normed.replace("0.9", "0.5"))
    with pytest.raises(mcm.InputError, match=r"h-k3.* something else: the statistics of a_to_b\."):
        mcm.run(plain_run, tmp_path / "run")


def test_a_wrapper_is_not_taken_for_what_it_wraps(make_config):
    assert make_config({"recipe": recipes.wgan}).recipe == "mcm.recipes:wgan"
    with pytest.raises(mcm.InputError, match="cannot be found again by name"):
        make_config({"recipe": functools.wraps(recipes.wgan)(lambda: recipes.wgan(clip=1))})


def test_an_own_key_is_not_tied_to_its_first_type_or_to_one_recipe(make_config):
    first = {"loss.keep": 1, "grid.recipe": ["lab:recipe"]}
    assert keys.completed(make_config(first, {"loss.keep": 0.5})).loss.keep == 0.5


@pytest.mark.slow
def test_an_edit_to_mcm_is_refused_but_a_release_may_correct_a_loss(
    plain_run, tmp_path, monkeypatch
):
    config, original = plain_run, losses.squared_risk

    def edit(factor):
        def squared_risk(*arguments):
            return factor * original(*arguments) / 2

        squared_risk.__module__ = original.__module__
        monkeypatch.setattr(losses, "squared_risk", squared_risk)
        methods.forget()

    monkeypatch.setattr(methods, "_built", {})
    edit(2)
    mcm.run(config, tmp_path / "run")
    edit(3)
    with pytest.raises(mcm.InputError, match="the term circularity_a; the term circularity_b"):
        mcm.run(config, tmp_path / "run")
    as_if_upgraded(monkeypatch)
    assert mcm.run(config, tmp_path / "run")["mapping"]


@pytest.mark.slow
def test_a_run_begun_on_a_cpu_goes_on_with_a_gpus_solver(again, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    again()


@pytest.mark.slow
def test_a_damaged_program_is_named(again, tmp_path):
    path = next(tmp_path.glob("run/stages/g-*/code.bin"))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(mcm.InputError, match=r"code\.bin is damaged"):
        again()


@pytest.mark.slow
def test_a_recipe_may_always_train_both_ways(lab, tables, make_config, tmp_path):
    lab("def recipe(): return recipes.transport(circularity=1.0)")
    summary = mcm.run(make_config(tables, {"recipe": "lab:recipe"}), tmp_path / "run")
    (h,) = tmp_path.glob("run/stages/h-*")
    assert np.isfinite(history.read(h)[-1]["mapping/circularity_b"])
    assert summary["verdict"]


@pytest.mark.slow
def test_a_recipes_own_key_can_be_swept(lab, tables, make_config, tmp_path):
    lab(LAB)
    mcm.run(make_config(tables, OWN, {"grid.loss.keep": [0.0, 9.0]}), tmp_path / "run")
    stages = tmp_path.glob("run/*/*/stages/h-*/stage.json")
    assert {json.loads(p.read_text())["fingerprint"]["loss.keep"] for p in stages} == {0, 9}
    lab(LAB.replace("0.2, 1e6", "0.3, 1e6"))
    with pytest.raises(mcm.InputError, match=r"In the cell loss\.keep=0\.0: .*something else"):
        mcm.run(make_config(tables, OWN, {"grid.loss.keep": [5.0, 0.0, 9.0]}), tmp_path / "run")
    assert len(list(tmp_path.glob("run/cells/*"))) == 2


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (LAB, {"loss.kep": 1.0}, r"has no key loss\.kep\. .*loss\.keep"),
        (LAB, {"loss.keep": "much"}, r"loss\.keep is 'much'\. Use a value like 0\.25"),
        ("def recipe(rate): return recipes.transport()", {}, r"no default for loss\.rate"),
        ("def recipe(): pass", {}, "Return a mcm.training.Objective"),
        ("def recipe(): return Objective()", {}, "does not train the mapping"),
        (LAB.replace(', "head": nn.Dense(2)', ""), {}, "a network 'head', which mcm does not"),
        (LAB.replace(".mean() * 0.5", ""), {}, "The term gap has the shape"),
        (LAB.replace("networks, weights)", "networks)"), {}, "frozen is frozen"),
        (LAB.replace('("code_a", "code_fake")', '("code_a", "fakeb")'), {}, "reads 'fakeb'"),
        (LAB.replace("return jnp.min", "jax.debug.print('x'); return jnp.min"), {}, "calls back"),
        (LAB.replace("keep=0.25", "keep=0.25, penalty='l1'"), {}, "Rename that argument"),
    ],
    ids=range(11),
)
def test_a_recipe_that_cannot_work_is_refused(
    source, settings, message, lab, tables, make_config, tmp_path
):
    lab(source)
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(tables, {"recipe": "lab:recipe"}, settings), tmp_path / "run")
