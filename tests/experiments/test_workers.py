import filelock

import mcm

KEYS = {"experiment": "depth_sweep", "depths": (4,), "descriptor": "pca", "k1": None}


def test_workers_share_a_sweep_and_the_last_writes_the_report(
    make_config, tiny_settings, tiny_data, tiny_run, tmp_path
):
    config = make_config(tiny_settings, tiny_data, KEYS, {"worker": True})
    (tmp_path / "run.json").write_bytes((tiny_run[0] / "run.json").read_bytes())
    (tmp_path / "stages/g-k4-seed0").mkdir(parents=True)
    with filelock.FileLock(tmp_path / "stages/g-k4-seed0/.lock"):  # as another worker would
        assert mcm.run(config, tmp_path)["left_to_others"]
    assert [path.parent.name for path in tmp_path.glob("stages/*/result.json")] == ["g-k4-seed1"]
    assert not (tmp_path / "report.html").exists()
    rows = mcm.run(config, tmp_path)["rows"]
    alone = [row for row in tiny_run[1]["rows"] if row["role"] in ("g", "g_repeat")]
    assert [row["metrics"]["l1"] for row in rows[:2]] == [row["metrics"]["l1"] for row in alone]
