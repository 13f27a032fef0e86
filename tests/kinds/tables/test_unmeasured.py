"""What is no measurement is neither fitted nor moved, and no accident of B becomes a law."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import mcm
from mcm.kinds.kind import Sources
from mcm.kinds.tables import loading, rungs
from mcm.kinds.tables.preparing import TableOptions

COUNT = 400


def tables(draw, *, named=True):
    """Two samples of (temperature, weight, what `draw` gives). A is in Fahrenheit."""
    sides = []
    for side in (0, 1):
        generator = np.random.default_rng(side)
        celsius = 2 + generator.gamma(4, 2.5, COUNT)
        columns = {"temp": celsius if side else 32 + 1.8 * celsius}
        columns |= {"weight": generator.normal(77, 10, COUNT), "x": draw(generator, side)}
        sides.append(pd.DataFrame(columns) if named else np.column_stack([*columns.values()]))
    return sides


def fitted(a, b, rung=rungs.RESCALING, **options):
    task, _ = loading.load_sides(Sources(a, b), TableOptions(**options), native=True)
    return rungs.TableRungs(task, seed=0).fit(rung, None)


def exported(mapping, folder):
    mcm.export_file(mapping, folder / "mapping.jax")
    call = jax.export.deserialize(bytearray((folder / "mapping.jax").read_bytes())).call
    return lambda rows: np.asarray(call(np.float32(rows)))


CODES = {
    "sex": lambda generator, side: generator.random(COUNT) < 0.4 + 0.2 * side,
    "stage": lambda generator, side: generator.binomial(4, 0.4 + 0.1 * side, COUNT),
    "a stage that B lacks": lambda generator, side: generator.integers(5 - side, size=COUNT),
    "dose": lambda generator, side: generator.choice([0.25, 0.5, 2], COUNT),
    "none treated in B": lambda generator, side: generator.random(COUNT) < 0.3 * (1 - side),
    "none treated in A": lambda generator, side: generator.random(COUNT) < 0.3 * side,
}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("draw", CODES.values(), ids=CODES)
def test_codes_that_both_sides_share_stay(draw, named):
    a, b = tables(lambda *given: draw(*given).astype(float), named=named)
    for rung in (rungs.RESCALING, rungs.TRANSPORT):
        outputs = fitted(a, b, rung)(np.array([[50, 70, 0], [50, 70, 1], [50, 70, 0.25]]))
        assert outputs[:, 2].tolist() == [0, 1, 0.25]
        assert outputs[:, 0] == pytest.approx([10] * 3, abs=1)
        assert np.ptp(outputs[:, :2], axis=0).tolist() == [0, 0]


def test_a_code_follows_its_name_to_another_place_and_into_a_portable_file(tmp_path):
    a, b = tables(lambda generator, side: generator.integers(2, size=COUNT))
    mapping, rows = fitted(a, b[["x", "temp", "weight"]]), a.to_numpy()
    for function in (mapping, exported(mapping, tmp_path)):
        np.testing.assert_array_equal(function(rows)[:, 0], a.x)


def test_two_codings_of_two_levels_are_a_question():
    a, b = tables(lambda generator, side: side + generator.integers(2, size=COUNT))
    with pytest.raises(mcm.InputError, match=r"'x'.*0, 1 and B has 1, 2.*codes=x.*measured=x"):
        fitted(a, b)
    assert fitted(a, b, codes="x")(a).x.tolist() == a.x.tolist()
    np.testing.assert_allclose(fitted(a, b, measured="x")(a).x, a.x + 1, atol=0.1)


IDS = {
    "dense": lambda generator, side: 1000 + generator.choice(3000, COUNT, replace=False),
    "visits": lambda generator, side: np.repeat(generator.integers(10**5, 10**6, COUNT // 2), 2),
    "dates": lambda generator, side: (
        20230001 + generator.integers(1, 13, COUNT) * 100 + generator.integers(28, size=COUNT)
    ),
    "long": lambda generator, side: generator.integers(10**8, 10**9, COUNT),
}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("draw", IDS.values(), ids=IDS)
def test_numbers_that_look_like_ids_are_a_question(draw, named):
    a, b = tables(draw, named=named)
    name = "x" if named else "3"
    with pytest.raises(mcm.InputError, match=f"ignore_columns={name}.*measured={name}"):
        fitted(a, b)
    assert fitted(a, b, ignore_columns=name).source.shape == (2,)
    assert fitted(a, b, measured=name).source.shape == (3,)


@pytest.mark.parametrize("name", ["MRN", "Patient No", "zip_code", "siteCode"])
def test_ids_that_their_name_shows_are_carried_though_they_repeat(name):
    sides = tables(lambda generator, side: 50_000 * (1 + side) + generator.integers(90, size=COUNT))
    a, b = (each.rename(columns={"x": name}) for each in sides)
    assert fitted(a, b)(a)[name].tolist() == a[name].tolist()


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator, side: generator.integers(20, 80, COUNT) * (1 + side),
        lambda generator, side: generator.normal(4000, 800, COUNT).round() * (1 + side),
        lambda generator, side: generator.normal(250, 50, COUNT).round() * 1000 * (1 + side),
    ],
)
def test_whole_numbers_that_measure_are_mapped(draw):
    a, b = tables(draw)
    np.testing.assert_allclose(fitted(a, b)(a).x, 2 * a.x, atol=0.6 * a.x.std())


@pytest.mark.parametrize("rung", [rungs.RESCALING, rungs.CURVES, rungs.TRANSPORT], ids=str)
@pytest.mark.parametrize("heap", [0, 0.7])
def test_a_heap_on_both_sides_stays_and_does_not_sway_the_rest(heap, rung, tmp_path):
    def draw(generator, side):
        values = generator.gamma(6, 0.5, COUNT) * (1 + side)
        return np.where(
            generator.random(COUNT) < 0.5 + 0.1 * side * (rung == rungs.RESCALING), heap, values
        )

    a, b = tables(draw)
    mapping, on_heap = fitted(a, b, rung), a.x == heap
    for function in (mapping, exported(mapping, tmp_path)):
        outputs = function(a.to_numpy())[:, 2]
        assert set(outputs[on_heap]) == {outputs.dtype.type(heap)}
        assert np.median(outputs[~on_heap] / a.x[~on_heap]) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("marks", "share", "named"),
    [
        ((-999, -999), 0.2, False),
        ((-999, -999), 0.01, True),
        ((-999, None), 0.1, False),
        ((-999, -1), 0.1, True),
        ((0, None), 0.1, True),
    ],
)
def test_a_mark_for_a_missing_value_is_not_fitted_and_stays_one(marks, share, named, tmp_path):
    def draw(generator, side):
        values = generator.normal(100, 8, COUNT) * (1 + side)
        is_missing = generator.random(COUNT) < share
        return values if marks[side] is None else np.where(is_missing, marks[side], values)

    mapping = fitted(*tables(draw, named=named))
    rows = np.array([[50, 70, marks[0]], [50, 70, 90], [50, 70, 110]])
    for function in (mapping, exported(mapping, tmp_path)):
        outputs = function(rows)[:, 2]
        assert outputs[0] == (marks[0] if marks[1] is None else marks[1])
        assert outputs[1:] == pytest.approx([180, 220], abs=4)


def test_several_marks_and_a_heap_share_a_column():
    def draw(generator, side):
        values = generator.gamma(6, 5, COUNT) * (1 + side)
        values[:40], values[40:60], values[60:200] = -999, -888, 0
        return values

    outputs = fitted(*tables(draw))(np.array([[50, 70, x] for x in (-999, -888, 0, 30)]))[:, 2]
    assert outputs.tolist() == [-999, -888, 0, pytest.approx(60, rel=0.08)]


def test_a_real_value_that_stands_apart_or_under_a_name_with_per_is_mapped():
    def draw(generator, side):
        values = generator.normal(100, 10, COUNT).round()
        values[: 8 * (1 - side)] = 500
        return values * (1 + 6 * side)

    a, b = (each.rename(columns={"x": "cost_per_patient"}) for each in tables(draw))
    outputs = fitted(a, b)(np.array([[50, 70, 100], [50, 70, 500]]))[:, 2]
    assert outputs == pytest.approx([700, 3500], rel=0.15)


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator, side: generator.choice([[1, 2], [0, 1, 9]][side], COUNT),
        lambda generator, side: generator.normal(size=COUNT) * (1 - side),
    ],
)
def test_other_codes_or_a_constant_in_b_are_a_question_in_arrays(draw):
    with pytest.raises(mcm.InputError, match=r"column 3.*codes=3.*measured=3"):
        fitted(*tables(draw, named=False))


def test_ids_too_long_for_a_float_are_refused():
    sides = tables(lambda generator, side: generator.integers(10**6, size=COUNT))
    a, b = (each.rename(columns={"x": "MRN"}) for each in sides)
    with pytest.raises(mcm.InputError, match=r"'MRN'.*every digit"):
        fitted(a, b)(a.assign(MRN=12345678901234567))


def test_readings_that_people_round_are_no_heap():
    def draw(generator, side):
        values = generator.normal(125, 12, COUNT)
        is_rounded = generator.random(COUNT) < 0.8
        return np.where(is_rounded, values.round(-1), values.round()) + 10 * side

    outputs = fitted(*tables(draw))(np.array([[50, 70, x] for x in (110, 120, 130)]))[:, 2]
    assert outputs == pytest.approx([120, 130, 140], abs=3)


def test_a_few_zeros_below_a_gap_and_a_mark_from_another_column_stay():
    def draw(generator, side):
        values = generator.normal(32, 7, COUNT).clip(18) + 5 * side
        values[: 4 * (1 - side)] = 0
        return values

    a, b = tables(draw)
    a.loc[:20, "weight"] = b.loc[:20, "weight"] = -9999
    assert fitted(a, b)(np.array([[-9999, -9999, 0]])).tolist() == [[-9999, -9999, 0]]


def test_a_sparse_measurement_is_no_code():
    def draw(generator, side):
        values = np.zeros(COUNT)
        values[:10] = generator.normal(400, 40, 10).round() * (1 + 9 * side)
        return values

    outputs = fitted(*tables(draw))(np.array([[50, 70, 0], [50, 70, 400]]))[:, 2]
    assert outputs.tolist() == [0, pytest.approx(4000, rel=0.1)]


def test_winter_is_below_zero_though_b_was_measured_in_summer():
    a, b = tables(lambda generator, side: generator.exponential(size=COUNT))
    outputs = fitted(a, b)(np.array([[14, 70, -1], [23, 70, 1]]))
    assert outputs[:, 0] == pytest.approx([-10, -5], abs=2)
    assert outputs[0, 2] == 0  # B does heap against 0 there.


def test_an_earlier_releases_unfounded_bounds_stop_a_call_that_they_would_change(tmp_path):
    a, b = tables(lambda generator, side: generator.random(COUNT) < 0.1 * (1 - side))
    mapping = fitted(a.astype(float), b.astype(float), as_stored=True)
    target = dataclasses.replace(mapping.target, non_negative=(0, 1, 2), checked=False)
    stored = dataclasses.replace(mapping, target=target)
    rows = np.array([[50.0, 70, 0], [14, 70, 0], [50, 70, 1]])
    np.testing.assert_array_equal(stored(rows[:1]), mapping(rows[:1]))
    for row, column in ((1, "temp"), (2, "x")):
        with pytest.raises(mcm.InputError, match=f"'{column}' to 0.*Train again"):
            stored(rows[[0, row]])
    assert np.argwhere(np.isnan(exported(stored, tmp_path)(rows))).tolist() == [[1, 0], [2, 2]]


def test_a_rare_group_on_both_sides_is_data_and_slips_on_one_are_not():
    def draw(generator, side):
        values = generator.lognormal(2, 0.4, COUNT)
        values[:10] = np.linspace(800, 1100, 10)
        return values if side else 10 * np.sqrt(values)

    a, b = tables(draw)
    outputs = fitted(a, b, rungs.CURVES)(np.array([[50, 70, 310], [50, 70, 30]]))
    assert outputs[:, 2] == pytest.approx([961, 9], rel=0.1)
    a.loc[:9, "x"] = 30
    assert fitted(a, b).target.high[2] < 50


def test_rows_of_zeros_are_left_out_stay_zeros_and_match_nothing():
    a, b = np.random.default_rng(0).normal(size=(2, COUNT, 16)) + np.array([0, 0.3])[:, None, None]
    a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (a, b))
    a[0] = b[:3] = 0
    mapping = fitted(a, b, rungs.SHIFT)
    assert np.linalg.norm(mapping(a[:3]), axis=1) == pytest.approx([0, 1, 1])
    assert mcm.match(mapping, a[1:], b).score == "cosine"
    assert mcm.match(mapping, a[1:], b, score="euclidean").rows.min() >= 3


def test_a_column_that_was_filled_with_zeros_is_named():
    a, b = tables(lambda generator, side: generator.normal(0.5, 1, COUNT))
    source = fitted(a, b).source
    assert source.unfamiliar(a.to_numpy()) == ""
    assert "'x' holds only zeros" in source.unfamiliar(a.assign(x=0).to_numpy())


def test_doing_nothing_changes_no_digit_of_a_long_tail(tmp_path):
    a, b = tables(lambda generator, side: 10 ** generator.uniform(-3, 7, COUNT))
    mapping, rows = fitted(a, b, rungs.NOTHING), np.array([[50, 70, x] for x in (0, 1e-3, 1e-2)])
    np.testing.assert_array_equal(mapping(rows), rows)
    np.testing.assert_array_equal(exported(mapping, tmp_path)(rows), np.float32(rows))


def test_a_portable_file_is_refused_where_float32_cannot_hold_the_values(tmp_path):
    a, b = tables(lambda generator, side: generator.normal(1.7e9 + 3600 * side, 30, COUNT))
    with pytest.raises(mcm.InputError, match="float32"):
        exported(fitted(a, b), tmp_path)
