"""`mcm.integrate`, and the command that does the same for a file."""

import tempfile

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mcm
from mcm import learning
from mcm.evaluation.verdict import Verdict

# Names that a folder or a key of HDF5 could not have, and one that a spreadsheet would run.
SIZES = {"../day 1": 300, "=SUM(A1)": 400, "day/2": 300}
SHIFTS = {"../day 1": [3, 0, -2], "=SUM(A1)": [0, 0, 0], "day/2": [-2, 2, 1]}
REFERENCE = "=SUM(A1)"
COLUMNS = ["PC1", "PC2", "PC3"]


@pytest.fixture
def cells():
    """Two types of cells in batches that are shifted and mixed up. "truth" has no shifts."""
    generator = np.random.default_rng(0)
    order = generator.permutation(sum(SIZES.values()))
    batches, types = np.repeat(list(SIZES), list(SIZES.values()))[order], order % 2
    truth = generator.normal(size=(len(types), 3)) + 12 * types[:, None]
    shifted = truth + [SHIFTS[batch] for batch in batches]
    obs = {"batch": pd.Categorical(batches), "type": np.array(["T", "B"], object)[types]}
    return anndata.AnnData(
        sparse.csr_matrix(generator.poisson(0.2, (len(types), 4))),
        obs=pd.DataFrame(obs, index=[f"cell{at}" for at in range(len(types))]),
        obsm={"X_pca": shifted.astype(np.float32), "truth": truth},
    )


@pytest.fixture
def frame(cells):
    return cells.obs.reset_index(names="id").join(
        pd.DataFrame(cells.obsm["X_pca"], columns=COLUMNS)
    )


@pytest.fixture
def fits(monkeypatch):
    """Stands in for the search with a shift of 100, which is rejected for a batch of 301 rows."""
    calls = []

    class Shift:
        def __init__(self, verdict):
            self.verdict, self.reasons, _, _ = Verdict(verdict, ("A reason.",), "")

        def __call__(self, rows):
            return np.asarray(rows) + 100

    def learn(a, b, **arguments):
        calls.append(arguments)
        return learning.Learnt(Shift("reject" if len(a) == 301 else "trust"), None, "a shift")

    monkeypatch.setattr(learning, "learn", learn)
    return calls


def with_one_rejected(batches):
    batches = batches.copy()
    batches.iloc[np.argmax(batches == REFERENCE)] = "day/2"
    return batches


def assert_is_integrated(values, cells):
    is_reference = cells.obs["batch"] == REFERENCE
    np.testing.assert_array_equal(values[is_reference], cells.obsm["X_pca"][is_reference])
    assert np.abs(values - cells.obsm["truth"])[~is_reference].mean() < 0.3


def test_integrate_adds_two_entries_that_a_file_holds(cells, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = cells.obsm["X_pca"].copy()
    assert mcm.integrate(cells, "batch") is None
    assert not list(tmp_path.iterdir())
    assert "2/2" in capsys.readouterr().err
    cells.write_h5ad(tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(saved.obsm["X_pca"], before)
    assert saved.obsm["X_mcm"].dtype == np.float32
    assert_is_integrated(saved.obsm["X_mcm"], cells)
    assert saved.uns["mcm"]["params"] == {"key": "batch", "reference": REFERENCE, "basis": "X_pca"}
    record = saved.uns["mcm"]["batches"]
    assert record["rows"].to_dict() == SIZES
    assert record["verdict"].pop(REFERENCE) == "reference"
    assert set(record["verdict"].drop(REFERENCE, errors="ignore")) <= {"trust", "check"}


def test_some_labels_are_enough_to_match_like_with_like(cells):
    """The shift puts one type of a batch where the reference has the other."""
    cells = cells[cells.obs["batch"] != "day/2"].copy()
    is_moved = (cells.obs["batch"] != REFERENCE).to_numpy()
    cells.obsm["X_pca"] = cells.obsm["truth"] + 12 * is_moved[:, None]
    cells.obs.loc[::2, "type"] = None
    mcm.integrate(cells, "batch", labels="type")
    assert_is_integrated(cells.obsm["X_mcm"], cells)


def test_a_whole_number_names_a_reference_among_floats(cells, fits):
    cells.obs["batch"] = pd.factorize(cells.obs["batch"])[0].astype(float)
    mcm.integrate(cells, "batch", reference=2)
    assert cells.uns["mcm"]["params"]["reference"] == "2.0"


def test_a_batch_that_is_all_minus_one_has_no_labels(cells, fits):
    types = pd.factorize(cells.obs["type"])[0]
    cells.obs["type"] = np.where(cells.obs["batch"] == "day/2", -1, types)
    mcm.integrate(cells, "batch", labels="type")
    assert "reject" not in set(cells.uns["mcm"]["batches"]["verdict"])


def test_a_constant_batch_is_left_alone_if_that_is_allowed(cells, fits):
    is_constant = (cells.obs["batch"] == "day/2").to_numpy()
    cells.obsm["X_pca"][is_constant] = 1
    mcm.integrate(cells, "batch", allow_rejected=True)
    assert cells.uns["mcm"]["batches"]["verdict"]["day/2"] == "reject"
    assert (cells.obsm["X_mcm"][is_constant] == 1).all()


def test_a_batch_may_lack_labels_but_not_share_none(cells, fits):
    cells.obs.loc[cells.obs["batch"] == "../day 1", "type"] = None
    cells.obs.loc[cells.obs["batch"] == "day/2", "type"] = "NK"
    with pytest.raises(mcm.RejectedError, match=r"(?s)1 of the 2.*No shared label: A has 'NK'"):
        mcm.integrate(cells, "batch", labels="type")
    assert [call["known"] for call in fits] == [{}]


def test_nothing_is_overwritten(cells, fits):
    mcm.integrate(cells, "batch")
    with pytest.raises(mcm.InputError, match=r"obsm\['X_mcm'\].*adjusted_basis="):
        mcm.integrate(cells, "batch")
    mcm.integrate(cells, "batch", "day/2", adjusted_basis="X_other")
    assert cells.uns["mcm"]["params"]["reference"] == REFERENCE
    assert cells.uns["other"]["params"]["reference"] == "day/2"
    del cells.obsm["X_mcm"]
    with pytest.raises(mcm.InputError, match=r"uns\['mcm'\]"):
        mcm.integrate(cells, "batch")


def test_a_rejected_batch_leaves_adata_as_it_was_unless_it_is_allowed(cells, fits):
    cells.obs["batch"] = with_one_rejected(cells.obs["batch"])
    with pytest.raises(mcm.RejectedError, match=r"(?s)'day/2'.*A reason.*allow_rejected=True"):
        mcm.integrate(cells, "batch")
    assert (set(cells.obsm), dict(cells.uns)) == ({"X_pca", "truth"}, {})
    mcm.integrate(cells, "batch", allow_rejected=True)
    assert cells.uns["mcm"]["batches"].loc["day/2", "verdict"] == "reject"
    assert cells.obsm["X_mcm"][cells.obs["batch"] == "day/2"].min() > 50


def test_a_tiny_batch_stops_it_before_any_fit_or_is_left_alone(cells, fits):
    cells.obs["batch"] = np.repeat([7, 8, 9], [600, 397, 3])
    with pytest.raises(mcm.InputError, match=r"too few to map: '9'.*allow_rejected=True"):
        mcm.integrate(cells, "batch")
    with pytest.raises(mcm.InputError, match="larger reference="):
        mcm.integrate(cells, "batch", reference=9)
    assert not fits
    mcm.integrate(cells, "batch", reference=8, allow_rejected=True)
    np.testing.assert_array_equal(cells.obsm["X_mcm"][600:], cells.obsm["X_pca"][600:])
    verdicts = cells.uns["mcm"]["batches"]["verdict"].to_dict()
    assert verdicts == {"8": "reference", "7": "trust", "9": "reject"}


def test_runs_get_settings_and_folders_of_their_own_within_the_workdir(cells, fits, tmp_path):
    for seed in (1, 1, 2):
        mcm.integrate(cells.copy(), "batch", workdir=tmp_path, seed=seed, data={"measured": "all"})
    assert fits[0]["settings"] == {"data.same_columns": "yes", "data.measured": "all", "seed": 1}
    folders = [tmp_path / call["workdir"] for call in fits]
    assert {folder.resolve().parent for folder in folders} == {tmp_path}
    assert folders[:2] == folders[2:4]
    assert len(set(folders)) == 4


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_view_or_a_backed_object_leaves_what_it_came_from_alone(cells, fits, tmp_path):
    view = cells[cells.obs["batch"] != "day/2"]
    mcm.integrate(view, "batch")
    assert (len(view.obsm["X_mcm"]), len(view.uns["mcm"]["batches"])) == (700, 2)
    assert (set(cells.obsm), dict(cells.uns)) == ({"X_pca", "truth"}, {})
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(mcm.InputError, match="to_memory"):
        mcm.integrate(backed[:500], "batch")
    mcm.integrate(backed, "batch")
    assert backed.obsm["X_mcm"].shape == (1000, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "bacth"}, "no column 'bacth'.*key=.*'batch'"),
        ({"key": ["batch", "type"]}, "one name of"),
        ({"key": "gaps"}, "no batch for 1 of its cells, first for 'cell5'"),
        ({"key": "same"}, "fewer than two batches"),
        ({"key": "each"}, "No batch is larger"),
        ({"labels": "kind"}, "labels="),
        ({"reference": "day 3"}, "reference= one of: .*'day/2'"),
        ({"basis": "X_scvi"}, "basis= one of: 'X_pca'"),
        ({"basis": "holes"}, "row 1, column 1 .* is nan"),
        ({"adjusted_basis": "X_pca"}, "never overwritten"),
        ({"adjusted_basis": "a/b"}, "another adjusted_basis="),
        ({"sead": 1}, "Did you mean seed"),
    ],
)
def test_mistakes_are_named(cells, arguments, message):
    cells.obs["gaps"] = cells.obs["batch"].mask(cells.obs_names == "cell5")
    cells.obs["same"], cells.obs["each"] = "one", cells.obs_names
    cells.obsm["holes"] = np.full((len(cells), 2), np.nan)
    with pytest.raises(mcm.InputError, match=message):
        mcm.integrate(cells, **{"key": "batch"} | arguments)


@pytest.fixture
def batches(command, tmp_path):
    def run(suffix, *flags):
        paths = f"--input=in{suffix}", f"--output=out{suffix}"
        return command("mcm.batches", *paths, "--key=batch", *flags, cwd=tmp_path)

    return run


def test_the_command_maps_a_csv_file_and_keeps_a_run_for_new_rows(cells, frame, batches, tmp_path):
    kept = (frame["batch"] != "day/2").to_numpy()
    frame[kept].to_csv(tmp_path / "in.csv", index=False)
    done = batches(".csv", "--config.data.ignore_columns=type", "--config.seed=3")
    assert done.returncode == 0, done.stderr
    output = pd.read_csv(tmp_path / "out.csv")
    assert list(output.columns) == list(frame.columns)
    assert output[["id", "type"]].equals(frame.loc[kept, ["id", "type"]].reset_index(drop=True))
    assert set(output["batch"]) == {"../day 1", "'=SUM(A1)"}
    assert_is_integrated(output[COLUMNS].to_numpy(np.float32), cells[kept])
    (run,) = (tmp_path / "runs/batches").iterdir()
    assert f"{run.name}/report.html" in done.stdout
    mapping, is_moved = mcm.load(run), output["batch"] == "../day 1"
    assert mapping.seed == 3
    again = mapping(frame[frame["batch"] == "../day 1"])
    np.testing.assert_allclose(again[COLUMNS], output.loc[is_moved, COLUMNS], atol=1e-4)


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".csv.gz"])
def test_the_command_changes_only_the_values_of_other_batches(
    suffix, frame, fits, batches, tmp_path
):
    name = {".parquet": "parquet", ".xlsx": "excel", ".csv.gz": "csv"}[suffix]
    frame["batch"] = frame["batch"].cat.codes  # numbers, which are not to be mapped
    frame.loc[3, "type"] = None
    getattr(frame, f"to_{name}")(tmp_path / f"in{suffix}", index=False)
    done = batches(suffix, "--labels=type", "--reference=2")
    assert done.returncode == 0, done.stderr
    given, output = (getattr(pd, f"read_{name}")(tmp_path / f"{n}{suffix}") for n in ("in", "out"))
    given[COLUMNS] += 100 * (given[["batch"]] != 2).to_numpy()
    pd.testing.assert_frame_equal(output, given, check_dtype=False, atol=1e-4)
    labels = np.concatenate([side for call in fits for side in call["known"]["labels"]])
    assert set(labels) == {"B", "T", ""}


def test_the_command_can_leave_out_incomplete_rows(frame, fits, batches, tmp_path):
    frame.loc[5, "PC2"] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert "--config.data.drop_missing" in batches(".csv", "--labels=type").stderr
    assert batches(".csv", "--labels=type", "--config.data.drop_missing").returncode == 0
    assert list(pd.read_csv(tmp_path / "out.csv")["id"]) == list(frame["id"].drop(5))


def test_the_command_adds_to_a_copy_of_a_h5ad_file(cells, fits, batches, tmp_path):
    cells.obs["batch"] = with_one_rejected(cells.obs["batch"])
    cells.raw, cells.uns["note"] = cells, "mine"
    cells.write_h5ad(tmp_path / "in.h5ad")
    stored = (tmp_path / "in.h5ad").read_bytes()
    done = batches(".h5ad")
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (3, ["in.h5ad"])
    assert "--labels" in done.stderr
    assert "--allow_rejected" in done.stderr
    assert batches(".h5ad", "--allow_rejected").returncode == 0
    assert (tmp_path / "in.h5ad").read_bytes() == stored
    output = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert (output.raw.X != cells.X).nnz == 0
    assert output.uns["note"] == "mine"
    assert output.uns["mcm"]["batches"].loc["day/2", "verdict"] == "reject"
    mcm.integrate(cells, "batch", allow_rejected=True)
    np.testing.assert_array_equal(output.obsm["X_mcm"], cells.obsm["X_mcm"])
    again = batches(".h5ad", "--input=out.h5ad", "--output=twice.h5ad")
    assert "--adjusted_basis" in again.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output=in.csv", "--overwrite"], "is the input"),
        (["--output=new/../in.csv", "--overwrite"], "is the input"),
        (["--output=link.csv", "--overwrite"], "is the input"),
        (["--output=old.csv"], "--overwrite"),
        (["--output=out.npy"], "ends in .csv"),
        (["--input=gone.csv"], "does not exist"),
        (["--key=bacth"], "no column 'bacth'"),
        ([], "--config.data.ignore_columns=type"),
        (["--key=type", "--labels=batch"], "no batch in 1 of its rows, first in row 4"),
        (["--labels=type", "--reference=x"], "--reference one of"),
        (["--labels=type", "--basis=X_pca"], "for .h5ad files"),
        (["--config.sead=1"], "Did you mean seed"),
        (["--config=alg1"], "no config file"),
    ],
)
def test_the_command_refuses_mistakes_and_writes_nothing(flags, message, frame, batches, tmp_path):
    frame.loc[2, "type"] = None
    frame.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "link.csv").symlink_to("in.csv")
    (tmp_path / "old.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = batches(".csv", *flags)
    assert done.returncode == 1
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
