"""What people pass on names no folder of theirs."""

import re
import sys
from pathlib import Path

import jax

import mcm

FOLDERS = (sys.prefix, mcm.__path__[0], str(Path(__file__).parent))


def test_a_portable_file_names_no_source_file(tiny_run, tmp_path):
    mcm.export_file(mcm.load(tiny_run[0], allow_rejected=True), tmp_path / "h.jax")
    content = (tmp_path / "h.jax").read_bytes()
    assert [folder for folder in FOLDERS if folder.encode() in content] == []
    assert not re.findall(r"\w+\.py", jax.export.deserialize(bytearray(content)).mlir_module())
    assert jax.config.jax_traceback_in_locations_limit > 0


def test_a_report_and_an_export_name_no_folder(tiny_run, tmp_path_factory):
    workdir, summary = tiny_run
    shared = [workdir / "report.html", *(workdir / summary["mapping"]).iterdir()]
    for folder in (*FOLDERS, str(tmp_path_factory.getbasetemp())):
        assert [path.name for path in shared if folder.encode() in path.read_bytes()] == []
