import pytest

from mcm.errors import InputError
from mcm.kinds.tables import names
from mcm.kinds.tables.format import TableFormat


def _tables(*headers):
    return [TableFormat(tuple(header), (0,) * len(header), 1) for header in headers]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("weight_kg", "Weight (pounds)"),
        ("glucose_mg_dl", "glucose [mmol/L]"),
        ("Temp °F", "temp_c"),
        ("bodyMass", "body_mass_g"),
    ],
)
def test_names_that_differ_in_a_unit_are_one(ours, theirs):
    a, b = _tables(("age", ours), (theirs, "age"))
    assert names.pair_columns(a, b) == ((1, 0), (0, 1), True, ())
    names.check_names(a, b)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["temp_min"], ["temp_max"]),
        (["temp (min)"], ["temp (max)"]),
        (["total_cholesterol"], ["total_protein"]),
        (["eye_l"], ["eye_r"]),
        (["FSC-H"], ["FSC-W"]),
        (["rate_m"], ["rate_f"]),
        (["CD4+"], ["CD4-"]),
        (["169Tm_CD25", "162Dy_CD69"], ["162Dy_CD25", "169Tm_CD69"]),
    ],
)
def test_names_that_differ_otherwise_are_refused_with_the_pair(ours, theirs):
    a, b = _tables(["age", "height", *ours], ["age", "height", *theirs])
    with pytest.raises(InputError) as refusal:
        names.check_names(a, b)
    assert f"{ours[0]!r} with {theirs[0]!r}" in str(refusal.value)


@pytest.mark.parametrize("spelling", ["{}", "X{}", "{}.5 nm"])
@pytest.mark.parametrize("offset", [2, 3])
def test_two_grids_of_wavelengths_are_refused(spelling, offset):
    grids = ([spelling.format(at + start) for at in range(1100, 1140, 2)] for start in (0, offset))
    with pytest.raises(InputError, match="Interpolate"):
        names.check_names(*_tables(*grids))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["V0", "V1", "V2"], ["V1", "V2", "V3"]),
        (["1100", "1102", "1104"], ["1100.0", "1102.0", "1104.0"]),
        (["400", "402", "404"], ["1100", "1102", "1104"]),
        (["u", "v", "w"], ["p", "q", "r"]),
    ],
)
def test_names_that_do_not_conflict_leave_the_order(ours, theirs):
    a, b = _tables(ours, theirs)
    names.check_names(a, b)
    assert names.pair_columns(a, b)[:2] == ((0, 1, 2), (0, 1, 2))
