"""The full ladder for tables, through mcm.fit. Every case has a known true map."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from scipy import stats

import mcm
from mcm.data.domains import Anchors
from mcm.kinds import loading
from mcm.kinds.tables import rungs, scoring
from tests.verdicts import doubts

pytestmark = pytest.mark.usefixtures("blank_plots")

QUICK = {"train": {"steps": 5, "h_steps": 5}}


def _fit(a, b, workdir, **settings):
    mapping = mcm.fit(a, b, workdir=workdir, **QUICK | settings)
    summary = json.loads((workdir / "summary.json").read_text())
    summary["warned"] = doubts(summary)
    return mapping, summary


def _errors(outputs, targets):
    """Each column's squared error over a shuffled pairing's."""
    return np.square(outputs - targets).mean(0) / (2 * targets.var(0))


def _skewed(seed, count=500):
    return np.random.default_rng(seed).gamma([1, 3, 0.5], size=(3, count, 3)) * [4, 1, 1.5]


def _save(path, names, rows):
    np.savetxt(path, rows, delimiter=",", header=",".join(names), comments="")
    return path


@pytest.mark.renders_plots
def test_every_column_is_right_whatever_its_units_and_despite_a_wild_cell(tmp_path):
    a, other, test = _skewed(0) * [0.1, 10, 1e4]
    a[17, 0] = 9999
    mapping, summary = _fit(a, other * [1e3, 2, 1e-5] + 1, tmp_path)
    assert _errors(mapping(test), test * [1e3, 2, 1e-5] + 1).max() < 0.02
    assert (summary["rung"], summary["k1"]) == ("a rescaling of each column", 0)
    assert any("row 18, column 1" in note for note in summary["notes"])
    assert summary["warned"] == []
    back = mcm.load(tmp_path, reverse=True)
    assert _errors(back(test * [1e3, 2, 1e-5] + 1), test).max() < 0.02


def test_like_tables_are_left_alone_with_a_warning(tmp_path):
    a, b, test = _skewed(1)
    mapping, summary = _fit(a, b, tmp_path)
    np.testing.assert_allclose(mapping(test), test, atol=1e-4)
    assert (summary["verdict"], summary["warned"]) == ("check", ["Does nothing"])


def test_only_the_column_that_clearly_differs_is_moved(tmp_path):
    a, other, test = np.random.default_rng(0).normal(size=(3, 400, 30))
    mapping, summary = _fit(a, other + np.eye(30)[7], tmp_path)
    moves = mapping(test) - test
    np.testing.assert_allclose(np.delete(moves, 7, axis=1), 0, atol=1e-5)
    np.testing.assert_allclose(moves[:, 7], 1, atol=0.2)
    assert mapping.verdict == "trust"
    assert summary["evidence"]["spread"]["unit"] == "in column 8"


@pytest.mark.parametrize("sides", ["a", "b", "ab"])
@pytest.mark.renders_plots
def test_a_nearly_constant_column_decides_nothing(sides, tmp_path):
    a, other, test = _skewed(6, 1000)
    rare = {side: np.where(np.arange(1000) < 2, 0.5 * (side in sides), 0) for side in "ab"}
    turn = stats.ortho_group.rvs(3, random_state=0)
    mapping, _ = _fit(np.c_[a, rare["a"]], np.c_[other @ turn, rare["b"]], tmp_path)
    assert _errors(mapping(np.c_[test, 0 * rare["a"]])[:, :3], test @ turn).max() < 0.05
    assert mapping.verdict == "trust"


def test_tables_that_share_no_population_are_not_turned_into_each_other(tmp_path):
    generator = np.random.default_rng(0)
    a = generator.normal(size=(400, 6)) @ generator.normal(size=(6, 6)) + 4
    b = generator.normal(size=(400, 6)) @ generator.normal(size=(6, 6))
    mapping, summary = _fit(a, b, tmp_path, allow_rejected=True)
    np.testing.assert_allclose(mapping(a), a, atol=1e-4)
    assert (mapping.verdict, summary["warned"]) == ("reject", ["Does nothing", "Poor match"])
    assert "anchors=(" in mapping.next_step and "--config" not in mapping.next_step


def test_random_pairs_do_not_soften_the_verdict_on_unrelated_tables(tmp_path):
    a, b = _skewed(7)[0], np.random.default_rng(0).uniform(size=(500, 4)) ** [1, 2, 4, 8]
    mapping, _ = _fit(a, b, tmp_path, anchors=(a[:40], b[:40]), allow_rejected=True)
    assert mapping.verdict == "reject"


@pytest.mark.renders_plots
def test_wide_normal_tables_are_rescaled_and_not_rotated(tmp_path):
    a, other, test = np.random.default_rng(0).normal(size=(3, 400, 150))
    mapping, summary = _fit(a, 2 * other, tmp_path)
    assert _errors(mapping(test), 2 * test).max() < 0.05
    # Any rotation of them would have given the same tables.
    assert (mapping.verdict, summary["warned"]) == ("check", ["Columns guessed"])


@pytest.mark.renders_plots
def test_columns_are_matched_by_name_and_a_missing_one_is_predicted(tmp_path):
    a, other, test = _skewed(2)
    b = np.column_stack([2 * other[:, ::-1], other[:, 0] + other[:, 1]])
    files = (
        _save(tmp_path / "a.csv", ["urea", "crp", "ldl"], a),
        _save(tmp_path / "b.csv", ["LDL", "crp", "urea", "both"], b),
    )
    mapping, summary = _fit(*files, tmp_path / "run")
    truth = np.column_stack([2 * test[:, ::-1], test[:, 0] + test[:, 1]])
    assert _errors(mapping(test), truth).max() < 0.03
    assert summary["warned"] == ["Columns predicted"]
    assert _errors(mcm.load(tmp_path / "run", reverse=True)(truth), test).max() < 0.03


def test_a_reversed_column_is_not_trusted_though_transport_hides_it(tmp_path):
    generator, names = np.random.default_rng(0), [letter * 3 for letter in "abcdef"]
    a, other = 0.8 * generator.normal(size=(2, 600, 1)) + 0.6 * generator.normal(size=(2, 600, 6))
    b = other * [2, 2, -2, 2, 2, 2] + 5
    files = _save(tmp_path / "a.csv", names, a), _save(tmp_path / "b.csv", names, b)
    mapping, summary = _fit(*files, tmp_path / "run", allow_rejected=True)
    assert mapping.verdict != "trust"
    assert "transport" not in summary["rung"]


def test_anchors_show_one_reversed_column_among_many(tmp_path):
    a, other, known = np.random.default_rng(0).normal(size=(3, 400, 40))
    gains, names = np.where(np.arange(40) == 3, -2, 2), [f"{at}x" for at in range(40)]
    files = _save(tmp_path / "a.csv", names, a), _save(tmp_path / "b.csv", names, other * gains)
    mapping, _ = _fit(*files, tmp_path / "run", anchors=(known[:10], known[:10] * gains))
    assert mapping.verdict == "check"
    assert "column '3x'" in mapping.reasons[0]


def test_a_bend_in_each_column_is_a_curve_that_stays_non_negative(tmp_path):
    a, other, test = _skewed(3, 1000)
    names = ["urea", "crp", "ldl"]
    files = _save(tmp_path / "a.csv", names, a), _save(tmp_path / "b.csv", names, np.sqrt(other))
    mapping, summary = _fit(*files, tmp_path / "run")
    assert "curve" in summary["rung"]
    assert _errors(mapping(test), np.sqrt(test)).max() < 0.01
    assert mapping(test - 1)[:, 2].min() == 0  # where B heaps against it
    mcm.export_file(mapping, tmp_path / "g.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "g.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(np.float32(test)), mapping(test), atol=1e-3)


def test_populations_keep_their_proportions(tmp_path):
    generator = np.random.default_rng(0)

    def cells(share):
        is_rare = generator.random((800, 1)) < share
        return generator.normal(size=(800, 5)) + is_rare * [7, 0, 5, 0, 0]

    a, other, test = cells(0.1), cells(0.4), cells(0.1)
    mapping, summary = _fit(a, other + 1.5, tmp_path)
    rescaled = (test - a.mean(0)) / a.std(0) * other.std(0) + other.mean(0) + 1.5
    assert _errors(mapping(test), test + 1.5).max() < 0.02 < 0.3 < _errors(rescaled, test + 1.5)[0]
    assert "proportions of their populations" in summary["assumptions"][0]
    assert summary["verdict"] == "trust"


def test_a_shift_by_a_whole_step_is_not_taken_for_other_proportions(tmp_path):
    generator = np.random.default_rng(0)
    a, other, test = generator.normal(size=(3, 700, 2)) + generator.integers(
        4, size=(3, 700, 1)
    ) * [8, 0]
    mapping, _ = _fit(a, other + np.array([8, 0]), tmp_path)
    assert np.abs(mapping(test) - test - [8, 0]).max() < 1.5


def test_columns_are_paired_by_their_names_without_units(tmp_path):
    a, other, test = _skewed(4)
    files = (
        _save(tmp_path / "a.csv", ["weight_kg", "height_cm", "age"], a),
        _save(tmp_path / "b.csv", ["Age [years]", "Height (in)", "weight_lb"], 2 * other[:, ::-1]),
    )
    mapping, summary = _fit(*files, tmp_path / "run")
    assert _errors(mapping(test), 2 * test[:, ::-1]).max() < 0.03
    assert summary["verdict"] == "trust"


@pytest.mark.parametrize("spread", [0.001, 0.2])
def test_anchors_that_lie_together_do_not_replace_a_right_mapping(spread, tmp_path):
    a, other, test = _skewed(5)
    generator = np.random.default_rng(0)
    close = test[0] + generator.normal(0, spread, (8, 3))
    mapping, _ = _fit(
        a, 3 * other, tmp_path, anchors=(close, 3 * close + generator.normal(0, 0.5, (8, 3)))
    )
    assert _errors(mapping(test), 3 * test).max() < 0.03


def test_an_anchor_that_two_maps_both_meet_leaves_them_in_doubt(tmp_path):
    a, other, _ = _mirrored(1)
    turn, on_the_mirror = np.array([[0.6, 0.8], [-0.8, 0.6]]), np.array([[0.0, 2.0]])
    anchors = on_the_mirror, on_the_mirror @ turn
    _, summary = _fit(a, other @ turn, tmp_path, anchors=anchors, allow_rejected=True)
    assert "Ambiguous" in summary["warned"]


def test_named_columns_are_converted_though_their_classes_differ(tmp_path):
    generator, names = np.random.default_rng(0), ["length", "depth", "mass"]

    def birds(share):
        return generator.normal(30, 1, (300, 3)) + (generator.random((300, 1)) < share) * [2, -2, 3]

    a, b = birds(0.2), 1000 * birds(0.8)
    files = _save(tmp_path / "a.csv", names, a), _save(tmp_path / "b.csv", names, b)
    mapping, summary = _fit(*files, tmp_path / "run")
    assert "each column" in summary["rung"]
    np.testing.assert_allclose(mapping(a), 1000 * a, rtol=0.15)


def _mirrored(seed):
    """Flipping the first column does not change the distribution."""
    generator = np.random.default_rng(seed)
    return np.stack([generator.uniform(-3, 3, (3, 300)), generator.exponential(size=(3, 300))], -1)


def test_anchors_overrule_a_map_that_matches_but_is_wrong(tmp_path):
    a, other, test = _mirrored(0)
    mapping, _ = _fit(a, other * [-1, 1], tmp_path)
    assert _errors(mapping(test), test * [-1, 1])[0] > 1
    anchors = test[:4], test[:4] * [-1, 1]  # in the same run directory, as a user would add them
    mapping, summary = _fit(a, other * [-1, 1], tmp_path, anchors=anchors)
    assert _errors(mapping(test), test * [-1, 1]).max() < 0.02
    assert "Ambiguous" not in summary["warned"]


@pytest.mark.slow
def test_where_no_rung_is_right_the_anchors_ridge_fit_takes_over(tmp_path):
    # Every rotation of these rows matches B, and the true map also forgets most of its input.
    generator = np.random.default_rng(0)
    a, other, test = generator.normal(size=(3, 300, 3))
    b, targets = (
        0.6 * rows[:, ::-1] + 0.8 * generator.normal(size=rows.shape) for rows in (other, test)
    )
    mapping, _ = _fit(a, b, tmp_path, anchors=(test[:100], targets[:100]))
    ridge = mcm.align.ridge(test[:100], targets[:100])
    ours, theirs = (_errors(f(test[100:]), targets[100:]).mean() for f in (mapping, ridge))
    assert ours < theirs + 0.01 < 0.37


@pytest.mark.slow
def test_rows_of_one_length_are_tried_and_a_run_resumes(tmp_path, capsys):
    generator = np.random.default_rng(0)
    directions = generator.dirichlet([1, 2, 4, 8], size=(3, 300))
    a, other, test = directions / np.linalg.norm(directions, axis=2, keepdims=True)
    depths = generator.lognormal(5, 1, size=(2, 300, 1))
    turn = stats.ortho_group.rvs(4, random_state=generator)
    mapping, summary = _fit(a * depths[0], other @ turn, tmp_path)
    outputs = mapping(test * depths[1])
    assert "rows of one length" in summary["rung"]
    assert _errors(outputs, test @ turn).mean() < 0.05
    np.testing.assert_allclose(np.linalg.norm(outputs, axis=1), 1)
    capsys.readouterr()
    again, repeated = _fit(a * depths[0], other @ turn, tmp_path)
    assert "rung-rotation-unit-seed0: already finished" in capsys.readouterr().err
    assert repeated["findings"] == summary["findings"]
    np.testing.assert_array_equal(again(test), mapping(test))


@pytest.mark.slow
def test_a_space_of_embeddings_is_aligned_by_landmarks(tmp_path):
    a, other, test = _embeddings(0)
    lift = stats.ortho_group.rvs(50, random_state=0)[:40]
    _, summary = _fit(a, other @ lift, tmp_path, pairs=(test, test @ lift))
    (g,) = (row["metrics"] for row in summary["rows"] if row["role"] == "g")
    assert "landmarks" in summary["rung"]
    assert g["cosine"] > 0.9


def test_anchors_that_find_their_matches_are_met_despite_a_large_error():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 200, 300))
    shared, ours, theirs = generator.normal(size=(3, 10, 300))
    anchors = [np.sqrt(0.4) * shared + np.sqrt(0.6) * own for own in (ours, theirs)]
    task = loading.load(a=a, b=b, native=True)[0]
    low = rungs.TableRungs(dataclasses.replace(task, anchors=Anchors(*anchors)), seed=0)
    fits = [low.fit(rungs.NOTHING, fold) for fold in range(low.folds)]
    found = low.anchors.predicted(fits)
    assert low.anchors.errors(found).mean() > 0.5
    assert scoring.TableDistance(low, 0.15)(rungs.NOTHING, fits).anchor_error.value < 0.11
    assert low.anchors.blend(found) is None


def test_a_map_with_only_the_right_covariance_has_no_closure():
    (a, other, _), (_, unrelated, _) = _embeddings(0), _embeddings(1)
    closures = []
    for b in (other, unrelated):
        low = rungs.TableRungs(loading.load(a=a, b=b, native=True)[0], seed=0)
        folds = [low.fit(rungs.TRANSPORT, fold) for fold in range(2)]
        closures.append(
            (low.data.closure(low.scaling(rungs.TRANSPORT), folds), low.columns_correspond)
        )
    assert closures[0][0] > 0.9 > 0.3 > closures[1][0]
    assert [shared for _, shared in closures] == [True, False]


def _embeddings(seed):
    """Three samples of unit rows about topics that branch off one another."""
    generator, topics = np.random.default_rng(seed), np.zeros((1, 40))
    for _ in range(60):
        topics = np.vstack([topics, generator.choice(topics) + generator.normal(size=40)])
    rows = generator.choice(topics, (3, 1000)) + generator.normal(0, 0.5, (3, 1000, 40))
    return rows / np.linalg.norm(rows, axis=2, keepdims=True)
