import subprocess
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mcm.runtime import history


def test_resuming_drops_later_and_half_written_records(tmp_path):
    log = history.History(tmp_path, step=0, tensorboard=True)
    for step in (1, 2, 3):
        log.append({"step": step, "loss": 1.0, f"only_at_{step}": 0.0})
    log.close()
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "lo')

    log = history.History(tmp_path, step=2, tensorboard=True)
    log.append({"step": 3, "loss": 2.0})
    log.close()
    assert [(r["step"], r["loss"]) for r in history.read(tmp_path)] == [(1, 1), (2, 1), (3, 2)]
    events = EventAccumulator(str(tmp_path)).Reload()
    assert sorted(events.Tags()["scalars"]) == ["loss", "only_at_1", "only_at_2"]
    assert [(each.step, each.value) for each in events.Scalars("loss")] == [(1, 1), (2, 1), (3, 2)]


def test_logging_imports_no_other_framework(tmp_path):
    for name in ("torch", "tensorflow"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    script = (
        "import pathlib; from mcm.runtime.history import History;"
        "History(pathlib.Path(), step=0, tensorboard=True).append({'step': 1, 'loss': 1.0})"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_lines_that_a_crash_filled_with_zeros_are_left_out(tmp_path):
    lines = b'{"step": 1}\n\0\0\0 1.0}\n\xff}\n[]\n\0\0{"step": 3}\n\0\0'
    (tmp_path / "metrics.jsonl").write_bytes(lines)
    assert history.read(tmp_path) == [{"step": 1}, {"step": 3}]
