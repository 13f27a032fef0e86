"""Tables that share only some populations, and what anchors and labels add. Maps are known."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcm
from mcm import search
from mcm.errors import InputError
from mcm.evaluation import overlap
from mcm.kinds import loading
from mcm.kinds.tables import labels, names, rungs
from mcm.kinds.tables.columns import Correspondence
from mcm.kinds.tables.rows import UNLABELLED

pytestmark = pytest.mark.usefixtures("blank_plots")

CENTRES = np.array([[0, 0, 0, 0], [14, 0, 0, 0], [0, 18, 0, 0], [0, 0, 22, 0], [9, 9, 9, 16.0]])
SHIFT = np.array([2, -1.5, 1, 2.5])
STATED = {"data": {"same_columns": "yes"}}


def _cells(seed, types, count=300, shares=None):
    generator = np.random.default_rng(seed)
    drawn = generator.choice(types, count, p=shares)
    return CENTRES[drawn] + generator.normal(size=(count, 4)), drawn


def _fit(a, b, workdir, **settings):
    mapping = mcm.fit(a, b, workdir=workdir, train={"steps": 5, "h_steps": 5}, **settings)
    return mapping, json.loads((workdir / "summary.json").read_text())


def _rungs(a, b, **options):
    return rungs.TableRungs(loading.load(native=True, a=a, b=b, **options)[0], seed=0)


def _miss(outputs, targets):
    return np.sqrt(np.square(outputs - targets).mean())


def test_a_population_on_one_side_alone_moves_with_the_rest_and_stays_apart(tmp_path):
    (a, _), (b, _) = _cells(0, [0, 1, 2]), _cells(1, [0, 1, 3])
    mapping, _ = _fit(a + SHIFT, b, tmp_path, **STATED)
    assert _miss(mapping(a + SHIFT), a) < 0.4
    assert mapping.verdict == "trust"
    low = _rungs(a + SHIFT, b, same_columns="yes")
    assert _miss(low.refit(rungs.SHARED_SHIFT, ())(a + SHIFT), a) < 0.4
    assert _miss(low.refit(rungs.SHARED_SHIFT._replace(reverse=True), ())(b), b + SHIFT) < 0.4


def test_batches_that_differ_in_more_than_a_shift_are_still_matched_by_what_they_share(tmp_path):
    (a, types), (b, _) = _cells(0, [0, 1, 2], 600), _cells(1, [0, 1, 3], 600)
    moved = a + SHIFT + np.array([[0, 0, 0, 1.5], [0, 0, 0, -1.5], [0, 0, 0, 0]])[types]
    mapping, summary = _fit(moved, b, tmp_path, **STATED)
    assert summary["rung"].endswith("for what both sides share")
    assert _miss(mapping(moved), a) < 0.4 * _miss(moved, a)
    assert any("no counterpart" in each for each in summary["assumptions"])


def test_a_lone_population_is_not_carried_far_onto_another():
    (a, _), (b, _) = _cells(0, [0]), _cells(1, [1])
    noise = np.random.default_rng(0).normal(size=(2, 300, 20))
    low = _rungs(np.c_[a, noise[0]], np.c_[b, noise[1]], same_columns="yes")
    fit = low.fit(rungs.SHARED_SHIFT, 0)
    assert low.shared.closure(low.shared.estimate([fit]), fit) == 0


def test_one_shared_population_among_others_is_not_trusted(tmp_path):
    (a, _), (b, _) = _cells(0, [0]), _cells(1, [0, 1])
    mapping, summary = _fit(a + SHIFT, b, tmp_path, **STATED)
    assert _miss(mapping(a + SHIFT), a) < 0.3
    assert mapping.verdict == "check"
    assert summary["reasons"][0].startswith("Matched by nearness")


def test_curves_do_not_tear_a_population_to_even_out_the_shares(tmp_path):
    (a, _), (b, _) = _cells(0, [0, 4], 600, [0.6, 0.4]), _cells(1, [0, 4], 600, [0.5, 0.5])
    mapping, _ = _fit(a + SHIFT, b, tmp_path, **STATED)
    assert np.abs(mapping(a + SHIFT) - a).max() < 3


def test_local_shifts_follow_each_population_that_touches_its_twin():
    (a, types), (b, _) = _cells(0, [0, 1, 2], 900), _cells(1, [0, 1, 3], 900)
    moved = a + np.array([[1.2, 0, 0, 0], [-1.2, 0, 0, 0], [0, 0, 0, 0]])[types]
    low = _rungs(moved, b, same_columns="yes")
    shifted, local = (
        low.refit(rung, ())(moved) for rung in (rungs.SHARED_SHIFT, rungs.LOCAL_SHIFTS)
    )
    assert _miss(local, a) < 0.8 * _miss(shifted, a)
    np.testing.assert_allclose(local[types == 2], shifted[types == 2], atol=1e-3)


def test_a_slight_turn_is_undone():
    a, b = np.random.default_rng(0).gamma([1, 2, 1], size=(2, 1200, 3)) * [3, 1, 1.5]
    turn = np.array([[0.94, 0.34, 0], [-0.34, 0.94, 0], [0, 0, 1]])
    mapping = _rungs(a, b @ turn, same_columns="yes").refit(rungs.TURN, ())
    assert _miss(mapping(a), a @ turn) < 0.3 * _miss(a, a @ turn)


@pytest.mark.parametrize("rung", [rungs.SHARED_SHIFT, rungs.LOCAL_SHIFTS, rungs.TURN, rungs.SHIFT])
def test_users_get_the_outputs_that_the_search_scored(rung):
    (a, types), (b, _) = _cells(0, [0, 1]), _cells(1, [0, 1, 2])
    moved = a + types[:, None] - 0.5
    known = {"anchors_a": moved[:12], "anchors_b": a[:12]}
    mapping = _rungs(moved, b, same_columns="yes", **known).refit(rung, ())
    scored = mapping.target.decode(mapping.map_encoded(mapping.source.encode(moved)))
    np.testing.assert_allclose(mapping(moved), scored, atol=1e-4)


def test_the_overlap_ignores_a_population_apart_but_not_a_shift():
    (a, _), (b, _) = _cells(0, [0, 1, 2], 600), _cells(1, [0, 1, 3], 600)
    same, shifted = overlap.of_rows(a, b), overlap.of_rows(a + 2 * SHIFT, b)
    assert abs(same.distance.value) < 0.02 < 0.5 < shifted.distance.value
    np.testing.assert_allclose(same.apart, 1 / 3, atol=0.06)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["1100", "1102", "1104"], True),
        (["ENSG00000141510", "ENSG00000012048", "ENSG00000139618"], True),
        (["CD4", "CD8", "CD19"], True),
        (["PC1", "PC2", "PC3"], False),
        (["V1", "V2", "V4"], False),
    ],
)
def test_numbers_in_names_say_something_unless_they_count(columns, expected):
    table = dataclasses.make_dataclass("Table", ["columns", "shape"])(tuple(columns), (3,))
    assert names.pair_columns(table, table).by_name == expected


def test_joint_components_are_noticed_and_separate_ones_are_not():
    def components(rows):
        centred = rows - rows.mean(0)
        return centred @ np.linalg.svd(centred, full_matrices=False)[2].T

    (a, _), (b, _) = _cells(0, [0, 1, 2]), _cells(1, [0, 1, 3])
    joint = np.split(components(np.vstack([a + SHIFT, b])), 2)
    assert _rungs(*joint).correspondence is Correspondence.COMPONENTS
    assert _rungs(components(a), components(b)).correspondence is None


def test_columns_correspond_by_their_values_only_as_they_stand():
    (a, _), (b, _) = _cells(0, [0, 1, 2, 3]), _cells(1, [0, 1, 2, 3, 4])
    a, b = (rows @ stats.ortho_group.rvs(4, random_state=0) for rows in (a, b))
    assert _rungs(a + SHIFT, b).correspondence is Correspondence.NEIGHBOURS
    assert _rungs(a[:, ::-1], b).correspondence is None
    assert _rungs(_cells(0, [0])[0] + 1.5, _cells(1, [0])[0] + 1).correspondence is None
    assert not _rungs(a + SHIFT, b, same_columns="no").pairing.source
    with pytest.raises(InputError, match="A has 3 columns and B has 4"):
        _rungs(a[:, :3], b, same_columns="yes")


def test_anchors_correct_a_rung_where_the_sides_hold_other_items(tmp_path):
    generator = np.random.default_rng(0)
    a, other, known = generator.normal(size=(3, 20, 5)) * [[[1]], [[3]], [[2]]]
    noise = 0.02 * generator.normal(size=(10, 5))
    anchors = known[:10], 1.5 * known[:10] + 4 + noise
    mapping, _ = _fit(a, 1.5 * (other + 2) + 4, tmp_path, anchors=anchors, **STATED)
    assert _miss(mapping(a), 1.5 * a + 4) < 0.1
    assert mapping.verdict == "trust"
    rescaling = _rungs(a, 1.5 * other + 7, anchors_a=anchors[0], anchors_b=anchors[1])
    assert _miss(rescaling.refit(rungs.RESCALING, ())(a), 1.5 * a + 4) < 0.1
    with pytest.raises(InputError, match="Give at least 40"):
        mcm.fit(a, other, workdir=tmp_path / "without")


def test_random_pairs_leave_a_rung_as_it_was():
    a, b = np.random.default_rng(0).normal(size=(2, 200, 8))
    low = _rungs(a, b + 3, anchors_a=a[:10], anchors_b=b[:10] + 3)
    assert "corrected" not in low.refit(rungs.RESCALING, ()).architecture


def test_anchors_lead_a_rotation_despite_other_shares():
    (a, _), (b, _) = _cells(0, range(5), 500), _cells(1, range(5), 500, [0.5, 0.2, 0.1, 0.1, 0.1])
    turn = stats.ortho_group.rvs(4, random_state=0)
    known = a[:10] @ turn + np.random.default_rng(0).normal(size=(10, 4))
    mapping = _rungs(a, b @ turn, anchors_a=a[:10], anchors_b=known).fit(rungs.GUIDED, None)
    assert _miss(mapping(a), a @ turn) < 0.5


@pytest.mark.parametrize("share", [1, 0.2])
def test_labels_match_like_with_like_where_nearness_would_not(share, tmp_path):
    (a, ours), (b, theirs) = _cells(0, [0, 1], 400, [0.8, 0.2]), _cells(1, [0, 1, 2], 400)
    given = [np.where(np.arange(400) < share * 400, each, np.nan) for each in (ours, theirs)]
    moved = a + CENTRES[1]  # One type of A now lies on the other of B.
    mapping, summary = _fit(moved, b, tmp_path, labels=given)
    assert _miss(mapping(moved), a) < 0.5
    assert any("2 on both sides. Only B has '2'." in note for note in summary["notes"])


def test_a_column_that_only_a_one_sided_label_uses_is_kept(tmp_path):
    (a, ours), (b, theirs) = _cells(0, [0, 1, 2]), _cells(1, [0, 1, 2])
    a, b = (np.c_[rows, rows[:, 1] * (types == 2)] for rows, types in ((a, ours), (b, theirs)))
    mapping, _ = _fit(a, b, tmp_path, labels=(ours, np.where(theirs == 2, 7, theirs)))
    np.testing.assert_allclose(mapping(a)[:, -1], a[:, -1], atol=0.5)


def test_with_labels_a_shift_within_the_classes_is_undone_in_every_column():
    (a, ours), (b, theirs) = _cells(0, range(5)), _cells(1, range(5))
    mapping = _rungs(a + 1, b, row_labels=(ours, theirs)).refit(rungs.SHIFT, ())
    assert np.abs(mapping(a + 1) - a).max() < 0.3


def test_anchors_in_other_units_than_the_table_are_not_trusted(tmp_path):
    a, b = np.random.default_rng(0).normal(50, 5, size=(2, 200, 3))
    mapping, summary = _fit((a - 50) / 5, b + 1, tmp_path, anchors=(a[:10], a[:10] + 1))
    assert mapping.verdict == "check"
    assert any(reason.startswith("Foreign anchors") for reason in summary["reasons"])


def test_labels_settle_a_symmetry(tmp_path):
    (a, ours), (b, theirs) = _cells(0, [0, 1]), _cells(1, [0, 1])
    mapping, _ = _fit(a[:, :1], 14 - b[:, :1], tmp_path, labels=(ours, theirs))
    assert _miss(mapping(a[:, :1]), 14 - a[:, :1]) < 0.5


@pytest.mark.parametrize("form", ["csv", "frame", "anndata"])
def test_a_column_of_labels_gives_what_lists_give(form, tmp_path):
    sides, sources = (_cells(0, [0, 1]), _cells(1, [0, 1, 2])), []
    for at, (rows, types) in enumerate(sides):
        frame = pd.DataFrame(rows, columns=list("wxyz")).assign(type=[f"T, {t}" for t in types])
        frame.to_csv(tmp_path / f"{at}.csv", index=False)
        if form == "anndata":
            frame.index = [f"{at}-{row}" for row in frame.index]
            frame = pytest.importorskip("anndata").AnnData(rows, obs=frame[["type"]])
        sources.append(str(tmp_path / f"{at}.csv") if form == "csv" else frame)
    found = _rungs(*sources, labels="type").data
    wanted = _rungs(sides[0][0], sides[1][0], row_labels=(sides[0][1], sides[1][1])).data
    np.testing.assert_equal(found.labels, wanted.labels)
    np.testing.assert_allclose(found.rows[1], wanted.rows[1], atol=1e-5)
    with pytest.raises(InputError, match=r"is 'kind', but .* has .*'type'"):
        _rungs(*sources, labels="kind", ignore_columns="" if form == "anndata" else "type")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((["x"] * 300, ["X"] * 300), "share no label: A has 'x', and B has 'X'"),
        ((["x"] * 299, ["x"] * 300), "300 rows, but 299 labels"),
        (("x", "x"), "are no list"),
        (["x"] * 300, r"as \(labels of A, labels of B\)"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        mcm.fit(_cells(0, [0])[0], _cells(1, [0])[0], labels=given, workdir=tmp_path)


def test_a_label_spreads_to_its_own_population_and_no_further():
    rows, types = _cells(0, [0, 1, 2])
    rows = np.c_[rows, 3 * np.random.default_rng(0).normal(size=(300, 20))]
    given = np.where((np.arange(300) < 90) & (types < 2), types, UNLABELLED)
    spread = labels._spread(rows, given)
    assert (spread[types == 2] == UNLABELLED).mean() > 0.75
    assert (spread == types)[types < 2].mean() > 0.85


def test_labels_that_agree_soften_a_rejection_but_never_give_trust():
    def verdict(agreement):
        match = search.Score(search.Estimate(0.01), agreement=agreement)
        return search.judge(search.Evidence(match, None, resamples=search.Gap(0.6))).word

    assert [verdict(each) for each in (None, 0.5, 1.0)] == ["reject", "reject", "check"]
