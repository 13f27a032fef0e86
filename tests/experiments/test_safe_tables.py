"""Whole runs on tables that once gave wrong values."""

import json

import numpy as np
import pandas as pd
import pytest

import mcm
from mcm.kinds.tables import refutation

pytestmark = pytest.mark.usefixtures("blank_plots")

QUICK = {"train": {"steps": 5, "h_steps": 5}}


def _patients(seed, glucose):
    generator = np.random.default_rng(seed)
    columns = {"weight": generator.normal(77, 10, 300), "sex": generator.integers(2, size=300)}
    return pd.DataFrame(columns | {"glucose": glucose + generator.gamma(4, 10, 300)})


def test_true_pairs_refute_a_mapping_and_choose_nothing(tmp_path):
    a, b = _patients(0, 50), _patients(1, 80)  # one instrument, and other patients
    trusted = mcm.fit(a, b, workdir=tmp_path, **QUICK)
    findings = json.loads((tmp_path / "summary.json").read_text())["findings"]
    assert trusted.verdict == "trust"
    assert f"moves column 'glucose' by +{(trusted(a) - a).glucose.mean():.4g}" in findings[-1]
    assert trusted(a).sex.tolist() == a.sex.tolist()
    with pytest.raises(mcm.RejectedError, match=r"Refuted.*'glucose' is off by .* by 0 if left"):
        mcm.fit(a, b, workdir=tmp_path, pairs=(a[:10], a[:10]), **QUICK)
    with pytest.raises(mcm.RejectedError, match="Refuted"):
        mcm.fit(a, b, workdir=tmp_path, **QUICK)
    assert mcm.load(tmp_path, allow_rejected=True)(a).equals(trusted(a))


@pytest.mark.parametrize("width", [2, 300])
def test_pairs_refute_a_reversed_column_or_an_unrelated_map_but_no_noisy_right_one(width):
    truth, noise, unrelated = np.random.default_rng(0).normal(size=(3, 40, width))

    def findings(outputs):
        names = [f"c{at}" for at in range(width)]
        found = refutation.of_rows(outputs, truth, {}, np.ones(width), names)
        return " ".join(check.finding for check in found)

    assert findings(0.8 * truth + 0.6 * noise) == ""
    assert findings(np.c_[truth[:, :-1], noise[:, -1]]) == ""  # A says nothing of that column.
    assert "c0 is off" in findings(np.c_[-truth[:, 0], truth[:, 1:]])
    assert "unrelated rows" in findings(unrelated)


@pytest.mark.renders_plots
def test_the_reverse_of_an_anchored_mapping_uses_the_anchors(tmp_path):
    generator = np.random.default_rng(0)
    (a, other), matrix = generator.normal(size=(2, 120, 3)), generator.normal(size=(3, 3))
    mcm.fit(a, other @ matrix, anchors=(a[:10], a[:10] @ matrix), workdir=tmp_path, **QUICK)
    assert "blended" in json.loads((tmp_path / "summary.json").read_text())["mapping"]
    np.testing.assert_allclose(mcm.load(tmp_path, reverse=True)(other @ matrix), other, atol=0.01)


def test_a_run_that_took_every_number_for_a_measurement_resumes_so(tmp_path, capsys):
    numbers = np.random.default_rng(0).integers(10**8, 10**9, 300)
    a, b = (_patients(seed, 50 * seed).assign(ref=numbers + seed) for seed in (0, 1))
    with pytest.raises(mcm.InputError, match="look like ids"):
        mcm.fit(a, b, workdir=tmp_path, **QUICK)
    before = mcm.fit(a, b, workdir=tmp_path, data={"as_stored": True}, **QUICK)
    record = json.loads((tmp_path / "run.json").read_text())
    record["data"] = {key: value for key, value in record["data"].items() if "stored" not in key}
    (tmp_path / "run.json").write_text(json.dumps(record))  # as an earlier release wrote it
    for _ in range(2):
        capsys.readouterr()
        assert mcm.fit(a, b, workdir=tmp_path, **QUICK)(a).equals(before(a))
        assert "train in a new --workdir" in capsys.readouterr().err
