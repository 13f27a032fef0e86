"""Simulated devices, other platforms and bfloat16."""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import types

import jax
import numpy as np
import pytest

from benchmarks import workloads
from mcm.data import streams
from mcm.kinds import loading
from mcm.runtime import devices, feeding, lanes
from mcm.training import Transform, initial_state, step

TINY = workloads.Workload(16, 1, 4, {"network.width": 4, "network.critic_width": 4}, 1)


def _five_steps():
    """Each step's loss, and then the final weights, for each kind of data."""
    results = {}
    for name, depth in {"edges2shoes": 4, "squares": 1, "spirals": 1}.items():
        task, _ = loading.builtin(name, size=16 * (depth == 4))
        keys = TINY.settings | {"train.batch_size": 16, "loss.circularity": 0}
        prepared = workloads.plain(task, keys, depth=depth)
        prepared.study.meshes = [devices.mesh(16)]
        states, metrics = zip(*prepared.train(stops=range(1, 6)), strict=True)
        weights = (np.ravel(leaf).tolist() for leaf in jax.tree.leaves(states[-1].params))
        results[name] = [*(each["mapping/loss"] for each in metrics), *itertools.chain(*weights)]
    return results


@pytest.mark.slow
def test_eight_devices_of_nine_give_one_devices_result():
    nine = os.environ | {"JAX_NUM_CPU_DEVICES": "9", "JAX_PLATFORMS": "cpu"}
    used, theirs = json.loads(subprocess.check_output([sys.executable, __file__], env=nine))
    assert [text.partition(" (")[0] for text in used] == [f"Devices: {n} of 9" for n in (8, 2, 9)]
    for name, ours in _five_steps().items():
        np.testing.assert_allclose(theirs[name], ours, atol=2e-4, err_msg=name)


def test_the_step_traces_once_and_metrics_are_averaged_between_stops():
    traces = []

    def update(key, params, slot, batch):
        traces.append(1)
        return {"x": params["x"] + 1}, slot, {"x": params["x"]}

    def run(**options):
        state = initial_state(counting, jax.random.key(0), {"x": np.float32(0)})
        state = devices.replicate(state, mesh := devices.mesh(8))
        batches = itertools.repeat({})
        stops = devices.train(counting, state, batches, mesh, stops=[2, 5], **options)
        return [(int(state.step), metrics["x"]) for state, metrics in stops]

    counting = Transform(lambda params: {}, update)
    assert run() == [(2, 0.5), (5, 3.0)]
    assert run(pause=lambda step: step == 3) == [(2, 0.5), (3, 2.0), (5, 3.5)]
    assert len(traces) == 1


@pytest.mark.parametrize(("copies", "process"), [(1, 1), (3, 3), (3, 5)])
def test_each_process_reads_only_its_share(copies, process, monkeypatch):
    mesh = jax.sharding.AbstractMesh((2, copies, 1), devices.mesh(8).axis_names)
    sides = list(streams.of_task(loading.builtin("squares")[0]).values())
    whole = streams.draw(sides, seed=0, step=3, size=8)
    monkeypatch.setattr(jax, "process_index", lambda: process)
    monkeypatch.setattr(jax, "make_array_from_process_local_data", lambda _, own: own)
    method = types.SimpleNamespace(turns=1, networks={"slow in loops": None})
    state = types.SimpleNamespace(step=3, params={})
    (share,) = feeding.batches(sides, method, state, mesh, batch_size=8, seed=0, stops=[4])
    np.testing.assert_equal(share, {side: items[4:] for side, items in whole.items()})


@pytest.mark.parametrize(
    ("batch_size", "processes", "each", "shape"),
    [
        (16, 1, 3, (1, 1, 2)),
        (16, 1, 32, (1, 1, 16)),
        (1, 1, 8, (1, 1, 1)),
        (16, 4, 4, (4, 1, 4)),
        (16, 8, 4, (8, 1, 2)),
        (16, 6, 4, (2, 3, 4)),
    ],
)
def test_any_count_of_devices_shares_a_batch_equally(batch_size, processes, each, shape):
    assert devices.mesh_shape(batch_size, processes=processes, devices=each) == shape


@pytest.mark.parametrize(
    ("driver", "platforms", "warns"),
    [("found", "", True), ("found", "cpu", False), ("", "", False)],
)
def test_an_unused_gpu_is_warned_of(driver, platforms, warns, monkeypatch):
    mesh = devices.mesh(8)
    monkeypatch.setattr(shutil, "which", lambda name: driver)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(jax, "config", types.SimpleNamespace(jax_platforms=platforms))
    assert ("JAX found no GPU" in devices.describe([mesh])) == warns


def _step(**changes):
    prepared = workloads.prepare(TINY, **changes)
    batch = streams.draw(prepared.streams, seed=0, step=0, size=16)
    return jax.jit(functools.partial(step, prepared.method.transform)), prepared.state, batch


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_with_native_convolutions_and_no_call_to_the_host(platform):
    advance, state, batch = _step(**{"train.precision": "bfloat16"})
    text = advance.trace(state, batch).lower(lowering_platforms=(platform,)).as_text()
    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    assert convolutions
    assert all("xbf16>" in line and "xf32>" not in line for line in convolutions)
    assert not [word for word in ("callback", "outfeed", "stablehlo.send") if word in text]


@pytest.mark.parametrize("name", ["squares", "spirals"])
def test_tables_and_sets_train_at_full_precision_whatever_the_default(name):
    with jax.default_matmul_precision(None):  # as users have it, where the tests ask for more
        prepared = workloads.plain(loading.builtin(name)[0], {}, depth=1)
        batch = streams.draw(prepared.streams, seed=0, step=0, size=16)
        traced = jax.jit(functools.partial(step, prepared.method.transform)).trace(
            prepared.state, batch
        )
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "HIGHEST" not in line] == []


def test_bfloat16_is_near_float32_and_keeps_float32_state():
    losses = []
    for precision in ("float32", "bfloat16"):
        advance, state, batch = _step(**{"recipe": "gan_only", "train.precision": precision})
        state, metrics = advance(state, batch)
        losses.append(float(metrics["mapping/loss"]))
    assert losses[1] != losses[0] == pytest.approx(losses[1], rel=0.03)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state)} == {"float32", "int32", "uint32"}


@pytest.mark.slow
def test_compilations_are_kept_between_runs_and_damaged_ones_replaced(tmp_path):
    script = (
        "import jax; import mcm; mcm.tune_process();"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0);"
        "jax.monitoring.register_event_listener(lambda event, **_: print(event));"
        "jax.jit(lambda x: x + 1)(1)"
    )
    environment = {key: value for key, value in os.environ.items() if "COMPILATION" not in key}
    environment["MCM_CACHE_DIR"] = str(tmp_path)
    line = [sys.executable, "-c", script]

    def hits():
        return [
            "cache_hits" in subprocess.check_output(line, env=environment, text=True) for _ in "12"
        ]

    assert hits() == [False, True]
    for entry in tmp_path.glob("compiled/*"):
        entry.write_bytes(entry.read_bytes()[:99])
    assert hits() == [False, True]


if __name__ == "__main__":
    plans = [lanes.plan(devices.mesh(16, cap), max_devices=cap) for cap in (0, 3)]
    plans.append(lanes.plan(devices.mesh(16, item_values=1024), max_stages=9))
    used = list(map(devices.describe, plans))
    print(json.dumps([used, _five_steps()]))
