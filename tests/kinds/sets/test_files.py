import numpy as np
import pytest

from mcm import InputError
from mcm.data.sets import mapping_files, sources
from mcm.data.sets.format import SetFormat

SETS = np.random.default_rng(0).normal(5, 3, (60, 4, 2))
FORMAT = SetFormat(4, (0.0, 0.0), 1.0)


def _with(value):
    sets = SETS.copy()
    sets[6, 2, 1] = value
    return sets


def _map(input, output, **options):
    formats = {"source": FORMAT, "target": SetFormat(4, (0.0,), 1.0)}
    return mapping_files.map_files(
        lambda sets: sets[..., :1] * 2, input=input, output=output, **formats, **options
    )


def test_files_and_arrays_give_one_task(tmp_path):
    np.save(tmp_path / "a.npy", SETS)
    np.savez(tmp_path / "b.npz", labels=np.arange(60), points=SETS[..., :1])
    task, _ = sources.load_sides(tmp_path / "a.npy", tmp_path / "b.npz")
    same, _ = sources.load_sides(SETS, SETS[..., :1])
    assert (task.name, task.a.digest, task.b.digest) == ("a-b", same.a.digest, same.b.digest)
    encoded = task.a.format.encode(task.a.train)
    assert (encoded.mean(), encoded.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(task.a.format.decode(encoded), task.a.train, atol=1e-5)


def test_paired_sides_are_halved():
    many = np.arange(200.0).repeat(3).reshape(200, 3, 1)
    task, _ = sources.load_sides(many, many, paired="yes")
    a, b = ({*side.train.flat, *side.validation.flat} for side in (task.a, task.b))
    assert (len(a), len(b), a & b) == (100, 100, set())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"a": SETS[:, :3]}, "3 rows and B's have 4"),
        ({"a": SETS[:39]}, "at least 40"),
        ({"a": SETS[0]}, r"\(N, n, 1\)"),
        ({"a": _with(np.nan)}, "Array A, set 7"),
        ({"a": SETS.astype(complex)}, "real numbers"),
        ({"b": SETS * 0 + SETS[0]}, "all alike"),
        ({"a": np.zeros((40, 2**16, 2), bool)}, "65,536 values"),
        ({"a": SETS[:50], "paired": "yes"}, "do not pair up"),
        ({"paired": "true"}, "auto, yes, no"),
        ({"pairs_a": SETS}, "both sides"),
        ({"pairs_a": SETS, "pairs_b": SETS[..., :1]}, r"had \(4, 2\)"),
    ],
)
def test_bad_sets_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        sources.load_sides(**{"a": SETS, "b": SETS} | keys)


def test_bad_files_are_refused(tmp_path):
    np.save(tmp_path / "ragged.npy", np.array([SETS[0], SETS[0, :2]], object))
    np.savez(tmp_path / "two.npz", first=SETS, second=SETS + 1)
    (tmp_path / "rows.csv").write_text("1,2")
    refusals = {"ragged.npy": "unequal size", "two.npz": "npz_key", "rows.csv": "no file of sets"}
    for name, message in refusals.items():
        with pytest.raises(InputError, match=message):
            sources.load_sides(tmp_path / name, SETS)
    task, _ = sources.load_sides(tmp_path / "two.npz", SETS, npz_key="second")
    assert task.a.format.mean[0] > task.b.format.mean[0] + 0.5


def test_a_folder_is_mapped_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping_files, "_CHUNK_VALUES", 56)
    (tmp_path / "in/sub").mkdir(parents=True)
    np.save(tmp_path / "in/one.npy", SETS)
    np.savez(tmp_path / "in/sub/two.npz", SETS[:5])
    assert _map(tmp_path / "in", tmp_path / "out") == 65
    np.testing.assert_array_equal(np.load(tmp_path / "out/one.npy"), SETS[..., :1] * 2)
    with np.load(tmp_path / "out/sub/two.npz") as archive:
        np.testing.assert_array_equal(archive["values"], SETS[:5, :, :1] * 2)


def test_an_archive_with_several_arrays_names_the_flag_of_apply(tmp_path):
    np.savez(tmp_path / "two.npz", first=SETS, second=SETS[:5])
    with pytest.raises(InputError, match=" --npz_key=first"):
        _map(tmp_path / "two.npz", tmp_path / "out.npy")
    assert _map(tmp_path / "two.npz", tmp_path / "out.npy", npz_key="second") == 5


def test_a_failure_loses_nothing(tmp_path):
    np.save(tmp_path / "in.npy", _with(np.inf))
    (tmp_path / "out.npy").write_text("earlier")
    for name, message in {"in.npy": "is an input", "out.npy": "set 7"}.items():
        with pytest.raises(InputError, match=message):
            _map(tmp_path / "in.npy", tmp_path / name, overwrite=True)
    assert (tmp_path / "out.npy").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
