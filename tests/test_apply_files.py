"""What `apply` does with paths and folders, and when it is interrupted and repeated."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mcm
from mcm.errors import InputError
from mcm.io import mapping
from mcm.kinds.tables import applying

FORMATS = Path(__file__).parent / "formats"
EXPORT = FORMATS / "version-1-table-ladder/exports/table"
OTHER = FORMATS / "version-1-table-ladder/run"
NAMES = ["a.csv", "b.csv", "sub/c.csv"]
FOLDERS = "--input=new", "--output=out"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.fixture
def apply(command, tmp_path, monkeypatch):
    """Maps the tables in new/. With `stop`, a signal comes while the last is being written."""
    (tmp_path / "new/sub").mkdir(parents=True)
    for number, name in enumerate(NAMES, 1):
        (tmp_path / "new" / name).write_text(f"{number}.5,1.5,2.5\n2.5,1.5,1.5\n")
    monkeypatch.setattr(mcm.Mapping, "uncertainty", lambda self, batch: batch[:, 0])
    mapped = applying.mapped

    def run(*flags, stop=0):
        read = []

        def spy(mapper, table, dtype):
            read.append(Path(table.source).name)
            yield from mapped(mapper, table, dtype)
            if stop and read[-1] == "c.csv":
                signal.raise_signal(stop)

        monkeypatch.setattr(applying, "mapped", spy)
        done = command("mcm.apply", f"--mapping={EXPORT}", *FOLDERS, *flags, cwd=tmp_path)
        done.read = read
        return done

    return run


@pytest.mark.parametrize(
    ("stop", "flags"),
    [(signal.SIGINT, []), (signal.SIGTERM, ["--overwrite", "--uncertainty=out/u.csv"])],
)
def test_a_repeat_maps_only_what_is_left(stop, flags, apply, tmp_path):
    apply(*flags)
    expected = files(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    if flags:
        assert expected["u.csv"].decode().split()[-2:] == ["sub/c.csv,1,3.5", "sub/c.csv,2,2.5"]
        shutil.copytree(tmp_path / "new", tmp_path / "out")
    assert apply(*flags, stop=stop).returncode == 128 + stop
    assert not list(tmp_path.rglob("*partial*"))
    done = apply(*flags)
    assert (done.stdout, done.read) == ("Mapped 6 rows to out\n", ["c.csv"])
    assert files(tmp_path / "out") == expected


def test_one_file_starts_again_and_leaves_nothing(apply, tmp_path):
    flags, before = (
        ("--input=new/sub/c.csv", "--output=o.csv", "--uncertainty=u.csv"),
        files(tmp_path),
    )
    assert apply(*flags, stop=signal.SIGTERM).returncode == 143
    assert files(tmp_path) == before
    assert apply(*flags).returncode == 0
    assert files(tmp_path).keys() - before.keys() == {"o.csv", "u.csv"}


@pytest.mark.parametrize("other", [f"--mapping={OTHER}", "--float32", "--uncertainty=u.csv"])
def test_another_commands_outputs_are_not_finished_ones(other, apply, tmp_path):
    apply(stop=signal.SIGINT)
    before = files(tmp_path)
    assert "out/a.csv exists" in apply(other).stderr
    assert files(tmp_path) == before
    assert apply(other, "--overwrite", stop=signal.SIGINT).read == ["a.csv", "b.csv", "c.csv"]
    assert apply("--overwrite").read == ["a.csv", "b.csv", "c.csv"]
    assert sorted(files(tmp_path / "out")) == NAMES


def test_a_changed_input_is_mapped_again(apply, tmp_path):
    apply(stop=signal.SIGINT)
    before = (changed := tmp_path / "new/a.csv").stat()
    changed.write_text(changed.read_text().replace("2.5", "3.5"))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert apply().read == ["a.csv", "c.csv"]
    found, rows = (np.loadtxt(tmp_path / f / "a.csv", delimiter=",") for f in ("out", "new"))
    np.testing.assert_allclose(found, mcm.load(EXPORT)(rows))


@pytest.mark.parametrize("name", ["a.csv", "sub/c.csv"])
def test_a_users_file_is_kept_on_a_repeat(name, apply, tmp_path):
    apply(stop=signal.SIGINT)
    (tmp_path / "out" / name).write_text("mine")
    assert f"out/{name} exists." in apply().stderr
    assert (tmp_path / "out" / name).read_text() == "mine"


@pytest.mark.parametrize("stop", [0, signal.SIGINT])
def test_scores_keep_their_rows_numbers_when_some_are_dropped(stop, apply, tmp_path):
    (tmp_path / "new/a.csv").write_text("1.5,1.5,1.5\n2.5,,1.5\n3.5,1.5,1.5\n")
    flags = "--uncertainty=u.csv", "--drop_missing"
    if stop:
        apply(*flags, stop=stop)
    assert apply(*flags).stdout == "Mapped 6 rows to out\n"
    scores = (tmp_path / "u.csv").read_text().split()
    assert scores[1:4] == ["a.csv,1,1.5", "a.csv,3,3.5", "b.csv,1,2.5"]


def test_each_item_of_a_transposed_table_gets_a_score(apply, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(15.0).reshape(3, 5))
    done = apply("--input=a.npy", "--output=o.npy", "--transpose=yes", "--uncertainty=u.csv")
    assert done.stdout == "Mapped 5 rows to o.npy\n"
    assert (tmp_path / "u.csv").read_text().split()[1:] == [f"a.npy,{n + 1},{n}" for n in range(5)]


def test_files_that_are_not_mapped_are_named(apply, tmp_path, caplog):
    (tmp_path / "new/sub/plot.png").touch()
    assert apply().stdout == "Mapped 6 rows to out\n"
    assert "no table files: 'sub/plot.png'" in caplog.text


@pytest.mark.parametrize(
    ("content", "mapped", "unread"),
    [
        ("image", "a.png", "slide.SVS"),
        ("image", "a.png", "brain.nii.gz"),
        ("table", "a.csv", "old.xls"),
        ("table", "a.csv", "b.csv.zst"),
        ("cloud", "a.ply", "scan.laz"),
    ],
)
def test_a_folder_with_data_that_cannot_be_read_is_refused(content, mapped, unread, tmp_path):
    (tmp_path / "new").mkdir()
    for name in mapped, unread:
        (tmp_path / "new" / name).touch()
    with pytest.raises(InputError, match=f"cannot read: '{unread}'. Move"):
        mapping.map_files(print, content, input=tmp_path / "new", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


KILLED = """
import os, pathlib, signal, sys
from mcm.io import formats, mapping

def write(name, path):
    path.write_text(name)
    waiting.append(len(name))
    if sys.argv[1] == name:
        os.kill(os.getpid(), signal.SIGKILL)
    print(name)
    return 1

waiting = []
formats.FORMATS[".csv"] = {"table": formats.Codec(print, write)}
listing = mapping.Listing(pathlib.Path("u.csv"), "length", waiting)
keys = {"input": "new", "output": "out", "command": "copy", "listing": listing}
mapping.map_files(lambda folder, names: zip(names, names), "table", **keys)
"""


def test_a_repeat_clears_up_after_sigkill(apply, tmp_path):
    def run(fatal):
        arguments = [sys.executable, "-c", KILLED, fatal]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    before = files(tmp_path)
    assert run("sub/c.csv").returncode == -signal.SIGKILL
    assert len(list(tmp_path.rglob("*partial*"))) == 2
    (journal,) = tmp_path.glob("out/.mcm-apply-*")
    os.truncate(journal, journal.stat().st_size - 3)  # as if the kill had cut its last line
    (tmp_path / "out/b.csv").unlink()
    assert run("").stdout.split() == NAMES[1:]
    listed = b"file,item,length\na.csv,1,5\nb.csv,1,5\nsub/c.csv,1,9\n"
    outputs = {f"out/{name}": name.encode() for name in NAMES}
    assert files(tmp_path) == before | outputs | {"u.csv": listed}


@pytest.mark.parametrize(
    "text",
    [
        "Samples from the second lab.",
        "About\n=====\n\nEach file holds 3 columns, in mm, as measured in 2024.\nAsk Ann.\n",
        "说明\n这些数据来自第二个实验室。\n",
    ],
)
def test_prose_is_skipped_with_a_note(text, apply, tmp_path, caplog):
    (tmp_path / "new/README.txt").write_text(text, encoding="utf-8")
    (tmp_path / "new/real.txt").write_text("one two\t1.5\t2.5\t3.5\n")
    assert apply("--uncertainty=u.csv").stdout == "Mapped 7 rows to out\n"
    assert files(tmp_path / "out").keys() == {*NAMES, "real.txt"}
    assert "Skipped new/README.txt" in caplog.text
    assert (tmp_path / "u.csv").read_text().split()[1:3] == ["a.csv,1,1.5", "a.csv,2,2.5"]


@pytest.mark.parametrize("text", ["1.5 2.5\n3.5 4.5\n", "1.5 2.5\n", "x z\n1.5 2.5\n"])
def test_a_text_table_that_does_not_fit_is_refused(text, apply, tmp_path):
    (tmp_path / "new/narrow.txt").write_text(text)
    done = apply()
    assert (done.returncode, "narrow.txt" in done.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("input", ["new", "new/a.png"])
def test_an_output_named_like_a_file_never_becomes_a_folder(input, tmp_path):
    def convert(output):
        return mapping.map_files(
            lambda folder, names: [(name, np.zeros((8, 8, 1))) for name in names],
            "image",
            input=tmp_path / input,
            output=f"{tmp_path}/out/{output}",
            suffix=".png",
        )

    (tmp_path / "new").mkdir()
    (tmp_path / "new/a.png").touch()
    for output in ("o.svg", "o.csv", "o.PDF"):
        with pytest.raises(InputError, match="slash"):
            convert(output)
    for output in ("v1.2/", "o.pdf/", "mapped.h"):
        convert(output)
    assert sorted(files(tmp_path / "out")) == ["mapped.h/a.png", "o.pdf/a.png", "v1.2/a.png"]


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["mcm.apply", "--help"], 0, "--uncertainty"),
        (["mcm.export", "-h"], 0, "--mapping"),
        (["mcm.apply", "--mapping=.", "--input=nwe", "--output=o"], 1, "nwe does not exist"),
        (["mcm.export", "--mapping=rnu", "--output=o"], 1, "rnu does not exist"),
    ],
)
def test_help_and_a_mistyped_path_need_no_jax(arguments, code, text, fresh_command, tmp_path):
    done = fresh_command(*arguments, cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "jax" in imported, "absl" in imported) == (code, False, True)
    assert text in done.stdout + done.stderr
