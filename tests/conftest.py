import gc
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest
from absl import app
from absl.testing import flagsaver
from matplotlib.figure import Figure
from PIL import Image

import mcm
from benchmarks import random_backbone
from mcm.config import keys
from mcm.data.builtin import fashion
from mcm.experiments import backbones
from mcm.kinds import loading
from mcm.runtime import process

ROOT = Path(__file__).parent.parent
_BLANK = Image.new("L", (1, 1))

if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    # Each worker gets cores of its own, or XLA's idle threads would spin on the other's.
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % workers :: workers] or cores)
process.reuse_freed_memory()
gc.set_threshold(100_000, 20, 20)  # Tracing makes many objects, and few of them are garbage.
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
app.define_help_flags()  # now, or `command` would remove them with a command's own flags
# On a GPU: room for the other test processes, full float32, and the same sums every time.
# test_precision.py covers the precision that users get.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
jax.config.update("jax_default_matmul_precision", "highest")
if jax.__version_info__ < (0, 11):  # XLA's older emitters compile faster; later ones lack the flag
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"  # A worker has few cores.


def pytest_collection_modifyitems(items):
    """Long trainings go first, so that they share programs and short tests fill the end."""
    items.sort(key=lambda item: not item.get_closest_marker("trains_long"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Unoptimised programs compile three times faster, and most tests take only a few steps."""
    jax.config.update("jax_disable_most_optimizations", not item.get_closest_marker("trains_long"))
    return (yield)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One for all the processes of this test run."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory, shared_folder):
    """Keeps decoded images out of the user's cache, and compiles each program once."""
    compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(shared_folder / "compiled"))
    jax.config.update("jax_compilation_cache_dir", compiled)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCM_CACHE_DIR", str(tmp_path_factory.mktemp("decoded")))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", compiled)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_wait_for_the_disk():
    """A run writes hundreds of files, and only a power cut could lose one that is not synced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session")
def once(shared_folder):
    """Gives the folder that `make(folder)` has filled, in whichever worker first asked for it.

    Tests that change the folder must work on a copy.
    """

    def folder_of(name, make):
        folder, done = shared_folder / name, shared_folder / f"{name}.done"
        with filelock.FileLock(shared_folder / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                make(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture
def blank_plots(request, monkeypatch):
    """Plots are put together but not rendered, which can take longer than a small run."""
    if not request.node.get_closest_marker("renders_plots"):
        monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: _BLANK.save(file, "png"))


@pytest.fixture(scope="session")
def tiny_settings():
    """Algorithm 1 on small images in a few steps."""
    return {
        "k1": 4,
        "max_stages": 2,
        "data.image_size": 16,
        "network.critic": "encoder",  # which needs no download
        "network.width": 4,
        "network.critic_width": 4,
        "train.steps": 12,
        "train.batch_size": 8,
        "train.log_every": 2,
        "train.evaluate_every": 12,
        "train.checkpoint_every": 4,
    }


@pytest.fixture(scope="session")
def tiny_backbone(once):
    """The folder of a narrow ResNet with random weights, in timm's layout."""
    return once("backbone", lambda folder: random_backbone.write(folder, width=4, blocks=1))


@pytest.fixture
def hub(tiny_backbone, monkeypatch):
    """Every model on the Hugging Face hub is the tiny one, so nothing is downloaded."""
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: tiny_backbone / name)
    monkeypatch.setattr(backbones, "_load", backbones._load.__wrapped__)  # past its cache


@pytest.fixture
def few_shoes(monkeypatch):
    """The built-in tasks have 100 images in each part, so that scoring them takes no time."""
    whole = fashion.part
    monkeypatch.setattr(fashion, "part", lambda *names: whole(*names)[:100])


@pytest.fixture(scope="session")
def digests():
    def of(workdir):
        paths = sorted(workdir.glob("stages/*/*mapping/mapping.json"))
        return {str(p.relative_to(workdir)): json.loads(p.read_text())["digest"] for p in paths}

    return of


@pytest.fixture(scope="session")
def make_config():
    def make(*layers):
        config = keys.defaults()
        for settings in layers:
            keys.override(config, settings)
        return config

    return make


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """Edges and shoes, with true pairs, as .npy files."""
    task, pairs = loading.builtin("edges2shoes", size=16)
    arrays = {"a": task.a.train[:200], "b": task.b.train[:200]}
    arrays |= {"pairs_a": pairs.inputs[:50], "pairs_b": pairs.targets[:50]}
    folder = tmp_path_factory.mktemp("tiny")
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return {f"data.{name}": str(folder / f"{name}.npy") for name in arrays}


@pytest.fixture(scope="session")
def tiny_run(once, shared_folder, make_config, tiny_settings, tiny_data):
    """A finished run's directory and summary. Tests that change it must work on a copy."""
    returned = shared_folder / "returned.json"

    def run(workdir):
        config = make_config(tiny_settings, tiny_data, {"tensorboard": True})
        returned.write_text(json.dumps(mcm.run(config, workdir)))

    return once("tiny_run", run), json.loads(returned.read_text())


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `python -m MODULE ...` in this process, which spares importing JAX again."""

    def run(module, *arguments, cwd=ROOT):
        capsys.readouterr()
        with (
            monkeypatch.context() as patch,
            flagsaver.flagsaver(),
            pytest.raises(SystemExit) as end,
        ):
            patch.chdir(cwd)
            patch.setattr(sys, "argv", [module, *map(str, arguments)])
            patch.delitem(sys.modules, module, raising=False)
            runpy.run_module(module, run_name="__main__")
        (out, err), code = capsys.readouterr(), end.value.code or 0
        if isinstance(code, str):  # Python would print it, and exit with 1
            err, code = f"{err}{code}\n", 1
        return subprocess.CompletedProcess(arguments, code, out, err)

    return run


@pytest.fixture(scope="session")
def fresh_command():
    """Runs `python -m MODULE ...` in a process of its own."""

    def run(module, *arguments, cwd=ROOT, **environment):
        return subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )

    return run
