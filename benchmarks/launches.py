"""Compiles training steps for an H100, without one, and checks how the host would launch them.

    python -m benchmarks.launches [--only=STEP,...] [--json=FILE]

It fails if a dispatch would wait for the host, or launch a convolution outside a CUDA graph.
It needs Linux and JAX's CUDA compiler, which docs/results.md says how to install.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies
from jax.sharding import NamedSharding, PartitionSpec
from tabulate import tabulate

from benchmarks import thunks, workloads
from mcm import training
from mcm.runtime import devices
from mcm.training import TrainState, Transform, loop

_STEPS = (*workloads.STAGES, "local")
# What the compiler would otherwise ask the device and its libraries.
_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100"
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  driver_version: "13.0.0" runtime_version: "13.0.0" dnn_version: "9.12.0"
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 80000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(_STEPS), type=lambda text: text.split(","))
    parser.add_argument("--json", type=Path, help="where to write the figures")
    arguments = parser.parse_args()
    if not set(arguments.only) <= set(_STEPS):
        parser.error(f"--only takes {', '.join(_STEPS)}")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)  # a cached program leaves no listing
    device = _absent_h100()
    # mcm then makes the choices that it makes on a GPU.
    with mock.patch.object(jax, "default_backend", lambda: "gpu"):
        found = {name: _compiled(device, *_first_dispatch(name)) for name in arguments.only}
    print(f"JAX {jax.__version__}")
    headers = ["step", *(name.replace("_", " ") for name in thunks.Counts._fields)]
    print(tabulate([(name, *counts) for name, counts in found.items()], headers, "github"))
    if arguments.json:
        figures = {name: counts._asdict() for name, counts in found.items()}
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
    faults = [f"{name}: {fault}" for name, counts in found.items() for fault in counts.faults()]
    if faults:
        sys.exit("\n".join(faults))


def _absent_h100() -> Any:
    try:
        topology = topologies.get_topology_desc("", "cuda", target_config=_H100, topology="1x1x1")
    except (NotImplementedError, RuntimeError) as error:
        sys.exit(f"JAX has no CUDA compiler here ({error}). See docs/results.md.")
    return topology.devices[0]


def _first_dispatch(name: str) -> tuple[Transform, TrainState, Any]:
    """What the training loop is given, taken from the code that runs call."""

    class ReachedError(Exception):
        pass

    def stop(transform: Transform, state: TrainState, batches: Any, **_: Any) -> None:
        raise ReachedError(transform, state, next(iter(batches)))

    if name == "local":
        try:
            with mock.patch.object(training, "train", stop):
                workloads.LocalRung().fit(300)
        except ReachedError as reached:
            return reached.args
    prepared = workloads.stage(name)
    batches = prepared.batches(range(50, 1001, 50))
    return prepared.method.transform, prepared.state, next(batches)


def _compiled(device: Any, transform: Transform, state: TrainState, batch: Any) -> thunks.Counts:
    mesh = devices.only(device)

    def on_device(array: Any) -> jax.ShapeDtypeStruct:
        kind, everywhere = jax.typeof(array), NamedSharding(mesh, PartitionSpec())
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=everywhere)

    step = loop.compile_step(devices.replicating(transform, mesh))
    lowered = step.lower(*jax.tree.map(on_device, (state, batch)))
    with tempfile.TemporaryDirectory() as folder:
        program = lowered.compile({"xla_dump_to": folder}).as_text()
        # There is a second listing, with a longer name, only if graphs were made.
        listing = max(Path(folder).glob("*.thunk_sequence*.txt"), key=lambda path: len(path.name))
        return thunks.count(listing.read_text(), program or "")


if __name__ == "__main__":
    main()
