import pickle
import re
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import mcm
from mcm import learning
from mcm.data.splits import MIN_ITEMS
from mcm.io.table import plain

pytestmark = pytest.mark.filterwarnings("ignore:Verdict")

NAMES = ["height", "weight"]
A, OTHERS = np.random.default_rng(0).gamma(2, size=(2, 600, 2))
B = 3 * OTHERS + [10, -20]
TRUTH = 3 * A + [10, -20]
# scikit-learn runs these on its own transformers, but leaves them out of check_estimator.
NAME_CHECKS = (
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
)


@pytest.fixture(scope="module")
def fitted():
    """The target has the columns in the other order."""
    target = pd.DataFrame(B, columns=NAMES)[NAMES[::-1]]
    return mcm.Aligner(target=target).fit(pd.DataFrame(A, columns=NAMES))


def test_it_maps_by_name_into_the_targets_columns_and_back(fitted):
    frame = pd.DataFrame(A, columns=NAMES, index=np.arange(len(A)) + 7)
    mapped = pickle.loads(pickle.dumps(fitted)).set_output(transform="pandas").transform(frame)
    assert list(mapped.columns) == NAMES[::-1]
    assert mapped.index.equals(frame.index)
    assert np.abs(mapped[NAMES].to_numpy() - TRUTH).mean() < 0.5
    for outputs in (mapped[NAMES], mapped.to_numpy()):
        np.testing.assert_allclose(fitted.inverse_transform(outputs), A, atol=0.01)
    assert (fitted.verdict_, fitted.reasons_) == ("trust", fitted.mapping_.reasons)
    assert "column" in fitted.rung_


def test_it_is_quiet_and_leaves_and_needs_no_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    aligner = mcm.Aligner(B[:, :1]).fit(A[:, :1])
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")
    assert aligner.mapping_.uncertainty(A[:5, :1]).max() < 0.2
    assert list(aligner.get_feature_names_out()) == ["aligner0"]


def test_a_workdir_keeps_the_report_and_verbose_shows_the_search(tmp_path, capsys):
    aligner = mcm.Aligner(B[:, :1], workdir=tmp_path, verbose=True).fit(A[:, :1])
    assert "doing nothing" in capsys.readouterr().err
    assert "data:image/png" in mcm.report(tmp_path).path.read_text()
    np.testing.assert_array_equal(mcm.load(tmp_path)(A[:, :1]), aligner.transform(A[:, :1]))


def test_settings_are_parameters():
    train = {"steps": 5}
    aligner = mcm.Aligner(B, seed=1, train=train)
    copied = clone(aligner).set_params(train__h_steps=7, threshold=0.2, allow_rejected=True)
    params = copied.get_params()
    assert (params["seed"], params["threshold"], params["allow_rejected"]) == (1, 0.2, True)
    assert (params["train"], params["train__steps"]) == ({"steps": 5, "h_steps": 7}, 5)
    assert aligner.set_params(train__steps=9).get_params()["train"] == {"steps": 9}
    assert train == {"steps": 5}
    assert "seed=1" in repr(copied)
    assert "threshold" in copied._repr_html_()
    with pytest.raises(ValueError, match="Did you mean seed"):
        aligner.set_params(sead=1)


def test_a_grid_search_tries_settings_in_a_pipeline():
    pipeline = make_pipeline(mcm.Aligner(B), LogisticRegression())
    grid = GridSearchCV(pipeline, {"aligner__seed": [1, 2]}, cv=2, error_score="raise")
    grid.fit(A, A[:, 0] > 2)
    assert grid.best_estimator_[0].mapping_.seed == grid.best_params_["aligner__seed"]
    assert grid.best_score_ > 0.9


def test_y_is_used_only_beside_the_targets_labels(fitted, monkeypatch):
    given = []

    def learn(a, b, *, known, **_):
        given.append(known.get("labels"))
        return learning.Learnt(fitted.mapping_, None, "")

    monkeypatch.setattr(learning, "learn", learn)
    mcm.Aligner(B).fit(A, "of A")
    mcm.Aligner(B, target_labels="of B").fit(A, "of A")
    assert given == [None, ("of A", "of B")]
    with pytest.raises(mcm.InputError, match=r"fit\(X, y\)"):
        mcm.Aligner(B, target_labels="of B").fit(A)


def test_a_rejected_mapping_raises_unless_it_is_allowed():
    aligner = mcm.Aligner(B[:, :1]).fit(A[:, :1])
    aligner.set_params(pairs=(A[:50, :1], -TRUTH[:50, :1]))
    with pytest.raises(mcm.RejectedError, match="allow_rejected=True"):
        aligner.fit(A[:, :1])
    with pytest.raises(NotFittedError):
        aligner.transform(A[:, :1])
    with pytest.warns(UserWarning, match="Verdict: reject"):
        aligner.set_params(allow_rejected=True).fit(A[:, :1])
    assert aligner.verdict_ == "reject"


def test_mistakes_are_named_in_keywords():
    with pytest.raises(mcm.InputError, match="target="):
        mcm.Aligner().fit(A)
    with pytest.raises(mcm.InputError, match=r'data=\{"codes": "3"\}'):
        mcm.Aligner(np.c_[B, (B[:, 0] > 15) + 5]).fit(np.c_[A, A[:, 0] > 2])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_estimator_checks_pass_with_enough_rows_and_those_with_fewer_are_listed(monkeypatch):
    """Each fit gets a target that a shift reaches, which spares the search most of the ladder."""
    sizes, too_few = [], set()

    def with_more_rows(a, b, *, learn=learning.learn, **arguments):
        sizes.append(a.shape[0])
        generator = np.random.default_rng(0)
        rows = generator.choice(np.asarray(plain(a), float), 2 * MIN_ITEMS)
        rows += generator.normal(size=rows.shape)
        if hasattr(a, "column_names"):
            rows = pd.DataFrame(rows, columns=a.column_names)
        return learn(rows, rows + 50, **arguments)

    def note_sizes(*, check_name, **_):
        if sizes and min(sizes) < MIN_ITEMS:
            too_few.add(check_name)
        sizes.clear()

    monkeypatch.setattr(learning, "learn", with_more_rows)
    aligner = mcm.Aligner(B, allow_rejected=True)
    results = estimator_checks.check_estimator(
        aligner, on_skip=None, on_fail=None, callback=note_sizes
    )
    assert not [result for result in results if result["status"] == "failed"]
    assert sum(result["status"] == "passed" for result in results) > 40
    ran = {result["check_name"] for result in results}
    listed = set(re.findall(r"`(check_\w+)`", mcm.Aligner.__doc__))
    assert listed & ran <= too_few  # A later scikit-learn may have more.
    assert len(listed & ran) > 15
    for name in NAME_CHECKS:
        getattr(estimator_checks, name)("Aligner", aligner)


@pytest.mark.slow
def test_all_else_works_without_scikit_learn_and_anndata():
    code = """
import sys
sys.modules.update(sklearn=None, anndata=None, pandas=None)
import numpy as np
from mcm import *

rows = np.random.default_rng(0).gamma(2, size=(500, 1))
print(fit(rows, rows + 5, workdir=sys.argv[1]).verdict)
for call in (lambda: Aligner(target=rows), lambda: integrate(rows, "batch")):
    try:
        call()
    except InputError as error:
        print(error)
"""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    verdict, aligner, integrate = done.stdout.splitlines()
    assert verdict == "trust"
    assert "mcm[sklearn]" in aligner
    assert "mcm[formats]" in integrate
