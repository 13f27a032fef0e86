import numpy as np
import pytest

from mcm import InputError
from mcm.kinds import loading
from mcm.kinds import sets as kind
from mcm.kinds.kind import Mapper
from mcm.kinds.sets.format import SetFormat

SETS = np.random.default_rng(0).normal(5, 3, (60, 4, 2))
WIDE = np.ones((40, 2**16, 2), bool)
FORMAT = SetFormat(4, (0.0, 0.0), 1.0)


def _with(value):
    sets = SETS.copy()
    sets[6, 2, 1] = value
    return sets


def _map(input, output, **options):
    mapper = Mapper(lambda sets: sets[..., :1] * 2, FORMAT, SetFormat(4, (0.0,), 1.0))
    return kind.KIND.map_files(mapper, input, output, **options)


def _load(a, b, **keys):
    return loading.load(kind="sets", a=a, b=b, **keys)


def test_files_and_arrays_give_one_task(tmp_path):
    np.save(tmp_path / "a.npy", SETS)
    np.savez(tmp_path / "b.npz", labels=np.arange(60), points=SETS[..., :1])
    task, _ = _load(tmp_path / "a.npy", tmp_path / "b.npz")
    same, _ = _load(SETS, SETS[..., :1])
    assert (task.name, task.a.digest, task.b.digest) == ("a-b", same.a.digest, same.b.digest)
    encoded = task.a.format.encode(task.a.train)
    assert (encoded.mean(), encoded.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(task.a.format.decode(encoded), task.a.train, atol=1e-5)


def test_paired_sides_are_halved():
    many = np.arange(200.0).repeat(3).reshape(200, 3, 1)
    task, _ = _load(many, many, paired="yes")
    a, b = ({*side.train.flat, *side.validation.flat} for side in (task.a, task.b))
    assert (len(a), len(b), a & b) == (100, 100, set())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"a": SETS[:, :3], "as_stored": True}, "3 to 4 rows, but .* one size"),
        ({"a": SETS[:39]}, "at least 40"),
        ({"a": SETS[0]}, r"\(N, n, 1\)"),
        ({"a": _with(np.inf)}, "Array A, set 7"),
        ({"a": SETS.astype(complex)}, "real numbers"),
        ({"b": SETS * 0 + SETS[0]}, "all alike"),
        ({"a": WIDE, "b": WIDE, "as_stored": True}, "65,536 values"),
        ({"a": SETS[:50], "paired": "yes"}, "do not pair up"),
        ({"paired": "true"}, "auto, yes, no"),
        ({"pairs_a": SETS}, "both sides"),
        ({"pairs_a": SETS, "pairs_b": SETS[..., :1]}, "1 columns, but .* have 2"),
        ({"anchors_a": SETS, "anchors_b": SETS[:, :3]}, "Set 1 of anchors_a and anchors_b has 4"),
    ],
)
def test_bad_sets_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        _load(**{"a": SETS, "b": SETS} | keys)


def test_bad_files_are_refused(tmp_path):
    np.save(tmp_path / "ragged.npy", np.array([SETS[0], SETS[0, :2]], object))
    np.savez(tmp_path / "two.npz", first=SETS, second=SETS + 1)
    (tmp_path / "rows.csv").write_text("1,2")
    refusals = {
        "ragged.npy": "unequal size",
        "two.npz": "data.array=first",
        "rows.csv": r"no array file.*\.npy",
    }
    for name, message in refusals.items():
        with pytest.raises(InputError, match=message):
            _load(tmp_path / name, SETS)
    task, _ = _load(tmp_path / "two.npz", SETS, array="second")
    assert task.a.format.mean[0] > task.b.format.mean[0] + 0.5


def test_a_folder_is_mapped_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(kind.applying, "_CHUNK_VALUES", 56)
    (tmp_path / "in/sub").mkdir(parents=True)
    np.save(tmp_path / "in/one.npy", SETS)
    np.savez(tmp_path / "in/sub/two.npz", SETS[:5])
    assert _map(tmp_path / "in", tmp_path / "out") == 65
    np.testing.assert_array_equal(np.load(tmp_path / "out/one.npy"), SETS[..., :1] * 2)
    with np.load(tmp_path / "out/sub/two.npz") as archive:
        np.testing.assert_array_equal(archive["arr_0"], SETS[:5, :, :1] * 2)


@pytest.mark.parametrize("name", ["out.npy", "out.npz"])
def test_a_file_of_no_sets_keeps_the_targets_shape(tmp_path, name):
    np.save(tmp_path / "in.npy", SETS[:0])
    assert _map(tmp_path / "in.npy", tmp_path / name) == 0
    mapped = np.load(tmp_path / name)
    assert (mapped if name == "out.npy" else mapped["values"]).shape == (0, 4, 1)


def test_an_archive_with_several_arrays_names_the_flag_of_apply(tmp_path):
    np.savez(tmp_path / "two.npz", first=SETS, second=SETS[:5])
    with pytest.raises(InputError, match=" --array=first"):
        _map(tmp_path / "two.npz", tmp_path / "out.npy")
    assert _map(tmp_path / "two.npz", tmp_path / "out.npz", array="absent,second") == 5
    with np.load(tmp_path / "out.npz") as archive:
        np.testing.assert_array_equal(archive["first"], SETS)


def test_a_failure_loses_nothing(tmp_path):
    np.save(tmp_path / "in.npy", _with(np.inf))
    (tmp_path / "out.npy").write_text("earlier")
    for name, message in {"in.npy": "is an input", "out.npy": "set 7"}.items():
        with pytest.raises(InputError, match=message):
            _map(tmp_path / "in.npy", tmp_path / name, overwrite=True)
    assert (tmp_path / "out.npy").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
