"""Jobs and stages side by side."""

import os
import signal
import threading
import time

import pytest

import mcm
from mcm import cancellation, memory, progress
from mcm.runtime import devices, lanes

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def two():
    return [devices.mesh(1)] * 2


def _until_cancelled(started, reasons):
    def job():
        started.set()
        while not cancellation.is_requested():
            time.sleep(0.001)
        reasons.append(cancellation.is_requested())
        cancellation.check()

    return job


def test_jobs_run_at_once_and_come_back_in_order(two):
    both = threading.Barrier(2, timeout=60)
    assert lanes.results([lambda n=n: (both.wait(), n)[1] for n in range(4)], two) == [0, 1, 2, 3]


def test_one_lane_runs_only_the_jobs_that_are_asked_for(two):
    done = []
    with lanes.side_by_side([lambda n=n: done.append(n) for n in range(3)], two[:1]) as outcomes:
        outcomes[0]()
    assert done == [0]


def test_a_job_runs_its_own_jobs_in_its_lane(two):
    def job():
        return {threading.get_ident(), *lanes.results([threading.get_ident] * 2, two)}

    assert [len(threads) for threads in lanes.results([job, job], two)] == [1, 1]


def test_spare_lanes_are_divided_among_the_jobs(two):
    four, everyone = two * 2, threading.Barrier(4, timeout=60)

    def job():
        return lanes.results([everyone.wait] * 2, four)

    first, second = lanes.results([job, job], four, divide=True)
    assert sorted(first + second) == [0, 1, 2, 3]


def test_leaving_cancels_the_jobs_own_jobs(two):
    started, reasons = threading.Event(), []

    def job():
        lanes.results([_until_cancelled(started, reasons), started.wait], two * 2)
        reasons.append("went on")

    with lanes.side_by_side([started.wait, job], two * 2, divide=True) as outcomes:
        outcomes[0]()
    assert reasons == [True]


def test_leaving_cancels_the_rest(two):
    started, reasons = threading.Event(), []
    with lanes.side_by_side([started.wait, _until_cancelled(started, reasons)], two) as outcomes:
        outcomes[0]()
    assert reasons == [True]


def test_an_error_is_raised_once_the_others_have_saved(two):
    started, reasons = threading.Event(), []
    with pytest.raises(ZeroDivisionError):
        lanes.results([lambda: started.wait() / 0, _until_cancelled(started, reasons)], two)
    assert reasons == [True]


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_reaches_every_job_and_starts_no_other(two, number, raised):
    started, reasons, before = threading.Event(), [], signal.getsignal(number)
    waiting = _until_cancelled(started, reasons)

    def signalling():
        started.wait()
        os.kill(os.getpid(), number)
        waiting()

    with pytest.raises(raised):
        lanes.results([waiting, signalling, waiting], two)
    assert reasons == [True] * 2
    assert signal.getsignal(number) is before


def test_one_line_shows_every_job(capsys):
    with progress.board(2) as board, board.job(), progress.ticking(desc="g-k4", total=9) as entry:
        entry.update(4)
        with progress.clock("a detail"):
            assert board.text() == "0 of 2 done | g-k4 4/9"
            assert board.text(19) == "0 of 2 done | g 4/9"
    assert board.text() == "1 of 2 done"
    assert capsys.readouterr().err.startswith("g-k4: 4/9 in ")


@pytest.mark.parametrize(
    ("cores", "gigabytes", "most", "count"),
    [(1, 64, 0, 1), (4, 64, 0, 4), (64, 5, 0, 2), (1, 1, 3, 3)],
)
def test_cores_and_memory_decide_the_lanes(monkeypatch, cores, gigabytes, most, count):
    monkeypatch.setattr(lanes.jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(lanes, "_cores", lambda: cores)
    monkeypatch.setattr(memory, "limit", lambda: gigabytes * 10**9)
    assert len(lanes.plan(devices.mesh(1), max_stages=most)) == count


def test_a_run_is_the_same_in_any_number_of_lanes(
    tiny_run, tiny_settings, tiny_data, make_config, digests, tmp_path
):
    """Depth 4 passes, so the third lane's depth 6 is begun for nothing."""
    search = {"k1": None, "depths": (4, 6), "threshold": 99.0}
    runs = [tmp_path / "1", tmp_path / "3"]
    summaries = [
        mcm.run(make_config(tiny_settings, tiny_data, search, {"max_stages": int(w.name)}), w)
        for w in runs
    ]
    assert summaries[0] | {"workdir": ""} == summaries[1] | {"workdir": ""}
    assert digests(runs[0]) == digests(runs[1]) == digests(tiny_run[0])
    assert len({frozenset(x.name for x in each.glob("stages/*")) for each in runs}) == 1
