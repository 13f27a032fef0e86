import json
import re

import numpy as np
import orbax.checkpoint as ocp
import pytest

import mcm
from mcm.data import streams
from mcm.evaluation import distances
from mcm.networks import modules
from mcm.runtime import feeding
from tests.verdicts import doubts

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def run(make_config, tiny_settings, tiny_data, tmp_path):
    def run(**changes):
        config = make_config(tiny_settings, tiny_data, {"num_seeds": 1}, changes)
        return mcm.run(config, tmp_path / "run")

    return run


def _roles(summary):
    return [(row["role"], row["depth"]) for row in summary["rows"] if row["mapping"]]


def _digest(workdir, row):
    return json.loads((workdir / row["mapping"] / "mapping.json").read_text())["digest"]


@pytest.mark.slow
@pytest.mark.trains_long
@pytest.mark.renders_plots
def test_a_short_real_training_finds_depth_four_and_aligns(make_config, tmp_path):
    config = make_config({"train.steps": 600, "train.h_steps": 100, "num_seeds": 1})
    summary = mcm.run(config, tmp_path)
    assert _roles(summary) == [("candidate", 2), ("g", 4), ("h", 6)]
    # The control: trained just as long, a network that is too shallow misses where g matches.
    too_shallow, g = (row["metrics"]["relative_discrepancy"] for row in summary["rows"][:2])
    assert g <= summary["threshold"] < too_shallow
    top1 = {row["role"]: row["metrics"].get("top1") for row in summary["rows"]}
    assert min(top1["g"], top1["h"]) > 0.5  # chance is 0.001
    assert top1["do_nothing"] < 0.01
    assert doubts(summary) == ["Not repeated"]


def test_what_a_run_writes(tiny_run):
    workdir, returned = tiny_run
    summary = json.loads((workdir / "summary.json").read_text())
    assert summary | {"workdir": str(workdir)} == returned
    assert (summary["format_version"], summary["k1"]) == (1, 4)
    assert summary["rung"] == "the encoder_decoder network of depth 4"
    assert [row["role"] for row in summary["rows"]] == ["g", "h", "g_repeat", "do_nothing", "floor"]
    assert [row["seed"] for row in summary["rows"][:3]] == [0, 0, 1]
    assert summary["disagreement"] > 0
    assert any("final mapping" in finding for finding in summary["findings"])
    assert "held_out/discrepancy" in (workdir / "metrics.jsonl").read_text()
    for pattern in ("samples.png", "events.out.tfevents.*", "checkpoints/12"):
        assert len(list(workdir.glob(f"stages/*/{pattern}"))) == 3
    page = (workdir / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 6
    assert "do nothing" in page


def test_the_rows_score_the_exported_mappings(tiny_run, tiny_data):
    workdir, summary = tiny_run
    inputs, targets = (np.load(tiny_data[f"data.pairs_{side}"]) for side in "ab")
    for row in summary["rows"][:3]:
        error = np.abs(
            mcm.load(workdir / row["mapping"], allow_rejected=True)(inputs) - targets / 255
        ).mean()
        assert row["metrics"]["l1"] == pytest.approx(error)


def test_g_leaves_stage_two_as_it_was_exported(tiny_run):
    workdir, summary = tiny_run
    g, h = (workdir / row["mapping"] for row in summary["rows"][:2])
    state = ocp.StandardCheckpointer().restore(h.parent / "checkpoints/12")
    exported = modules.flatten(mcm.load(g, allow_rejected=True).weights)
    np.testing.assert_equal(
        {name: np.asarray(w) for name, w in modules.flatten(state["params"]["g"]).items()},
        exported,
    )


def test_scrambled_pairs_change_no_choice_and_no_weight(
    make_config, tiny_settings, tiny_data, tmp_path
):
    np.save(tmp_path / "scrambled.npy", np.roll(np.load(tiny_data["data.pairs_b"]), 1, axis=0))
    search = {"k1": None, "depths": (4, 6), "threshold": 50.0}
    outcomes, errors = [], []
    for name, change in {"true": {}, "false": {"data.pairs_b": tmp_path / "scrambled.npy"}}.items():
        summary = mcm.run(make_config(tiny_settings, tiny_data, search, change), tmp_path / name)
        digests = [_digest(tmp_path / name, row) for row in summary["rows"] if row["mapping"]]
        outcomes.append([digests, *(summary[k] for k in ("k1", "mapping", "findings", "warnings"))])
        errors.append(summary["rows"][0]["metrics"]["l1"])
    assert outcomes[0] == outcomes[1]
    assert errors[0] != errors[1]


def test_a_supplied_g_gives_the_same_h(run, tiny_run, tmp_path):
    summary = run(k1=None, g=tiny_run[0])
    assert _roles(summary) == [("g", 4), ("h", 6)]
    for ours, theirs in zip(summary["rows"][:2], tiny_run[1]["rows"], strict=False):
        assert _digest(tmp_path / "run", ours) == _digest(tiny_run[0], theirs)
    assert not list(tmp_path.glob("run/stages/g*/checkpoints"))
    assert mcm.load(tmp_path / "run", reverse=True, allow_rejected=True).depth == 4


def test_a_supplied_g_must_fit_the_data(run, tiny_run, tmp_path):
    with pytest.raises(mcm.InputError, match="image_size"):
        run(k1=None, g=tiny_run[0], **{"data.image_size": 32})
    with pytest.raises(mcm.InputError, match=r"A with fit resize, not crop.*data\.fit"):
        run(k1=None, g=tiny_run[0], **{"data.fit": "crop"})
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_gan_only_with_h_from_random_weights(run, tmp_path):
    summary = run(recipe="gan_only", start_from_g=False, k1=2, k2=8)
    assert _roles(summary) == [("g", 2), ("h", 8)]
    assert (
        mcm.load(
            tmp_path / "run" / summary["rows"][1]["mapping"], allow_rejected=True
        ).architecture["bypasses"]
        == []
    )
    with pytest.raises(mcm.InputError, match="A to B only"):
        mcm.load(tmp_path / "run", reverse=True, allow_rejected=True)


@pytest.mark.renders_plots
def test_g_is_the_result_if_h_diverges(run):
    summary = run(lam=1e300)
    assert summary["mapping"] == "stages/g-k4-seed0/mapping"
    assert summary["warnings"][0].startswith("Failed: h-k6")


@pytest.mark.slow
def test_grey_to_colour_has_a_do_nothing_row(run, tiny_data, tmp_path):
    np.save(tmp_path / "colour.npy", np.load(tiny_data["data.b"]) // np.uint8([1, 2, 4]))
    summary = run(k1=2, **{"data.b": tmp_path / "colour.npy"})
    assert "do_nothing" in [row["role"] for row in summary["rows"]]
    assert mcm.load(tmp_path / "run", allow_rejected=True)(np.zeros((1, 16, 16, 1))).shape == (
        1,
        16,
        16,
        3,
    )


def test_sides_that_look_alike_train_with_identity(run, tiny_data, tmp_path):
    np.save(tmp_path / "dimmer.npy", np.load(tiny_data["data.b"])[::-1] // np.uint8(10) * 9)
    summary = run(k1=2, **{"data.a": tmp_path / "dimmer.npy"})
    assert "--config.loss.identity=0" in summary["notes"][-1]
    assert "identity_b" in (tmp_path / "run/metrics.jsonl").read_text()


def test_divergence_names_the_step_and_keeps_the_last_checkpoint(run, tmp_path, monkeypatch):
    draw = streams.draw

    def poisoned(sides, **keys):
        return {k: x * (np.nan if keys["step"] == 5 else 1) for k, x in draw(sides, **keys).items()}

    monkeypatch.setattr(streams, "draw", poisoned)
    monkeypatch.setattr(feeding, "_HELD_ON_CPU", 0)
    with pytest.raises(mcm.DivergedError, match=r"g-k4-seed0: .*circularity_a.* at step 6"):
        run()
    assert [path.name for path in tmp_path.glob("run/stages/*/checkpoints/*")] == ["4"]


@pytest.mark.slow
@pytest.mark.trains_long
def test_seeds_disagree_more_where_the_network_is_too_deep(make_config, tmp_path):
    brief = {"data.image_size": 16, "train.steps": 600, "train.h_steps": 1}
    shallow, deep = (mcm.run(make_config(brief, {"k1": k1}), tmp_path) for k1 in (4, 8))
    # Rounding alone moves the deep figure between 0.36 and 0.53, to either side of the limit.
    assert shallow["disagreement"] < min(distances.DISTINCT, deep["disagreement"] - 0.05)
    assert shallow["disagreement"] < 0.35
    assert "Fits disagree" not in doubts(shallow)
    assert deep["verdict"] != "trust"
    for summary in (shallow, deep):
        is_wide = summary["disagreement"] > min(summary["evidence"]["move"]["size"] / 2, 0.4)
        assert ("Fits disagree" in doubts(summary)) == is_wide
