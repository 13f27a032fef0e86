import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_bounds_do_not_import_jax():
    script = "import sys, mcm.theory.bounds; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"False"
