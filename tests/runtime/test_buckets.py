"""Runs at URLs, on a store in memory that, like a bucket, has no real folders."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fsspec
import jax
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image

import mcm
from mcm.errors import StorageError
from mcm.runtime import buckets

pytestmark = pytest.mark.usefixtures("blank_plots")

URL = "s3://bucket/a [run]"


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    class Bucket(MemoryFileSystem):
        protocol, cachable, store, pseudo_dirs = "s3", False, {}, [""]
        fails_at = None

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("s3://"))

        def put_file(self, local, remote, **options):
            if self.fails_at and self.fails_at(remote):
                raise ConnectionError("the connection was lost")
            return super().put_file(local, remote, **options)

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "s3", Bucket)
    monkeypatch.setattr(buckets, "_READ", {})
    monkeypatch.chdir(tmp_path)
    return Bucket


@pytest.fixture
def uploaded(bucket, tiny_run):
    for path in filter(lambda path: path.is_file(), tiny_run[0].rglob("*")):
        bucket().pipe_file(f"{URL}/{path.relative_to(tiny_run[0])}", path.read_bytes())


@pytest.mark.slow
def test_a_run_that_loses_its_bucket_resumes_to_the_local_result(
    bucket, make_config, tiny_settings, tiny_data, tiny_run, tmp_path, capsys
):
    config = make_config(tiny_settings, tiny_data)
    for place in ("g-k4-seed0/checkpoints/8/_METADATA", "-from-k4/mapping/mapping.json"):
        bucket.fails_at = staticmethod(lambda remote, place=place: remote.endswith(place))
        with pytest.raises(StorageError, match=r"s3://bucket/.*connection was lost"):
            mcm.run(config, URL)
    bucket.fails_at = None
    capsys.readouterr()
    assert mcm.run(config, URL)["workdir"] == URL
    assert "g-k4-seed0: already finished" in capsys.readouterr().err

    def names(files):
        return {
            name for name in files if not any(w in name for w in (".lock", "events", "damaged"))
        }

    def kept(name):  # Orbax names its files at random
        return "/".join(name.split("/")[:4])

    local = (str(p.relative_to(tiny_run[0])) for p in tiny_run[0].rglob("*") if p.is_file())
    remote = (name.partition("[run]/")[2] for name in bucket.store)
    assert set(map(kept, names(remote))) == set(map(kept, names(local)))
    images = np.load(tiny_data["data.pairs_a"])
    far, near = (mcm.load(run, allow_rejected=True) for run in (URL, tiny_run[0]))
    np.testing.assert_array_equal(far(images), near(images))
    assert URL in bucket().cat_file(f"{URL}/report.html").decode()
    assert not any(tmp_path.iterdir())


def test_the_commands_take_a_mapping_from_a_url(
    uploaded, bucket, tiny_run, tiny_data, command, tmp_path
):
    images, mapping = tmp_path / "new.png", f"--mapping={URL}"
    Image.fromarray(np.load(tiny_data["data.pairs_a"])[0, ..., 0]).save(images)
    for place, output in {URL: "far.png", tiny_run[0]: "near.png"}.items():
        flags = f"--mapping={place}", f"--input={images}", f"--output={output}", "--allow_rejected"
        assert command("mcm.apply", *flags, cwd=tmp_path).returncode == 0
    assert (tmp_path / "far.png").read_bytes() == (tmp_path / "near.png").read_bytes()
    refused = command("mcm.apply", mapping, f"--input={images}", "--output=s3://x/", cwd=tmp_path)
    assert "--output is a URL" in refused.stderr

    exports = [
        command("mcm.export", mapping, "--allow_rejected", "--output=s3://bucket/one")
        for _ in range(2)
    ]
    assert [done.returncode for done in exports] == [0, 1]
    assert jax.export.deserialize(bytearray(bucket().cat_file("s3://bucket/one"))).in_avals


def test_an_exports_url_leads_to_its_reverse(uploaded, tiny_run, tiny_data):
    images = np.load(tiny_data["data.pairs_b"])
    far, near = (
        mcm.load(f"{run}/stages/g-k4-seed0/mapping", reverse=True, allow_rejected=True)
        for run in (URL, tiny_run[0])
    )
    np.testing.assert_array_equal(far(images), near(images))


def test_a_stages_record_arrives_before_its_work_and_its_result_after(bucket):
    order = []
    bucket.fails_at = staticmethod(lambda remote: order.append(Path(remote).name))
    with buckets.working_on(URL, known=()) as folder:
        for name in ("result.json", "a", "stage.json", "z"):
            (folder / name).write_text(name)
        buckets.upload(folder)
    assert (order[0], order[-1], len(order)) == ("stage.json", "result.json", 4)


def test_an_upload_to_a_folder_that_is_cut_short_keeps_the_old_file(monkeypatch, tmp_path):
    def cut_short(source, target):
        Path(target).write_text("")
        raise KeyboardInterrupt

    (run := tmp_path / "my run").mkdir()
    (run / "run.json").write_text("old")
    with buckets.working_on(run.as_uri(), known=["run.json"]) as folder:
        assert (folder / "run.json").read_text() == "old"
        (folder / "run.json").write_text("newer")
        monkeypatch.setattr(shutil, "copyfile", cut_short)
        with pytest.raises(KeyboardInterrupt):
            buckets.upload(folder)
    assert [path.read_text() for path in run.iterdir() if path.name != ".lock"] == ["old"]


def test_of_two_runs_on_one_url_the_earlier_stops(bucket):
    with buckets.working_on(URL, known=()) as first:
        buckets.upload(first)
        with buckets.working_on(URL, known=()) as second:
            buckets.publish(second, lambda: (second / "run.json").write_text("second"))
        with pytest.raises(mcm.InputError, match="Another run"):
            buckets.publish(first, lambda: (first / "run.json").write_text("first"))
    assert bucket().cat_file(f"{URL}/run.json") == b"second"


def test_the_next_copy_removes_a_killed_runs_and_no_other(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (kept := tmp_path / "mcm-of-fit" / "files").mkdir(parents=True)
    script = (
        "from mcm.runtime.scratch import Scratch\n"
        "with Scratch() as folder: print(folder, flush=True); input()"
    )
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "cwd": Path(mcm.__path__[0]).parent,
    }
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as other:
        theirs = Path(other.stdout.readline().strip())
        with buckets.working_on(URL, known=()) as ours:
            assert theirs.is_dir()
            other.kill()
            other.wait()
            with buckets.working_on(URL, known=()):
                assert (theirs.parent.exists(), ours.exists()) == (False, True)
    assert list(tmp_path.iterdir()) == [kept.parent]


@pytest.mark.parametrize("url", ["s3://me:se/cret@bucket/run", "s3://bucket/run?sig=se/cret"])
def test_credentials_in_a_url_are_refused_and_not_repeated(url, bucket):
    with pytest.raises(mcm.InputError, match="credentials in the environment") as refusal:
        mcm.run(mcm.load_config("alg1"), url)
    assert "cret" not in str(refusal.value)
    assert not bucket.store


def test_a_second_load_sees_what_has_changed(uploaded, bucket):
    assert mcm.load(URL, allow_rejected=True).verdict
    bucket().rm_file(f"{URL}/summary.json")
    with pytest.raises(mcm.InputError, match=r"run in s3://bucket/a \[run\] has not finished"):
        mcm.load(URL)


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("other://place/run", {}, "one of gs://, s3://"),
        ("s3://bucket", {}, "holds other files"),
        ("az://container/run", {}, "pip install adlfs"),
        (URL, {"worker": True}, "a bucket cannot"),
        ("run", {"data.a": "s3://bucket/a.npy", "data.b": "b.npy"}, "a local path"),
    ],
)
def test_what_cannot_be_served_is_refused(url, settings, message, bucket, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "adlfs", None)
    fsspec.filesystem("s3").pipe_file("s3://bucket/holiday.jpg", b"mine")
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(mcm.load_config("alg1", **settings), url)
    assert (len(bucket.store), list(tmp_path.iterdir())) == (1, [])
