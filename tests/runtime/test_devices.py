"""Simulated devices, other platforms and bfloat16."""

import functools
import itertools
import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from benchmarks import workloads
from mcm import InputError
from mcm.data import builtin
from mcm.runtime import batches, devices, loop
from mcm.runtime.method import start_state
from mcm.training.state import step

TINY = workloads.Workload(16, 1, 4, {"network.width": 4, "network.critic_width": 4}, 1)


def _five_steps():
    """Each step's loss, and then the final weights, for each kind of data."""
    results = {}
    for name, depth in {"edges2shoes": 4, "squares": 1, "spirals": 1}.items():
        task, _ = builtin.load(name, size=16 * (depth == 4))
        keys = TINY.settings | {"train.batch_size": 16, "loss.circularity": 0}
        _, method = workloads.plain(task, keys, depth=depth)
        state = devices.replicate(start_state(method, task, seed=0, given={}))
        states, metrics = zip(
            *loop.train(method.transform, state, task, seed=0, batch_size=16, stops=range(1, 6)),
            strict=True,
        )
        weights = (np.ravel(leaf).tolist() for leaf in jax.tree.leaves(states[-1].params))
        results[name] = [*(each["mapping/loss"] for each in metrics), *itertools.chain(*weights)]
    return results


def test_eight_devices_give_one_devices_result():
    eight = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    count, theirs = json.loads(subprocess.check_output([sys.executable, __file__], env=eight))
    assert count == 8
    for name, ours in _five_steps().items():
        np.testing.assert_allclose(theirs[name], ours, atol=2e-4, err_msg=name)


def test_a_batch_must_divide_among_the_devices(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 3)
    with pytest.raises(InputError, match="multiple of 3"):
        workloads.prepare(TINY)


def _step(**changes):
    task, _, method, state = workloads.prepare(TINY, **changes)
    batch = batches.draw(task, seed=0, step=0, batch_size=16)
    return jax.jit(functools.partial(step, method.transform)), state, batch


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_with_native_convolutions_and_no_call_to_the_host(platform):
    advance, state, batch = _step(**{"train.precision": "bfloat16"})
    text = advance.trace(state, batch).lower(lowering_platforms=(platform,)).as_text()
    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    assert convolutions
    assert all("xbf16>" in line and "xf32>" not in line for line in convolutions)
    assert not [word for word in ("callback", "outfeed", "stablehlo.send") if word in text]


def test_bfloat16_is_near_float32_and_keeps_float32_state():
    losses = []
    for precision in ("float32", "bfloat16"):
        advance, state, batch = _step(**{"recipe": "gan_only", "train.precision": precision})
        state, metrics = advance(state, batch)
        losses.append(float(metrics["mapping/loss"]))
    assert losses[1] != losses[0] == pytest.approx(losses[1], rel=0.03)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state)} == {"float32", "int32", "uint32"}


def test_compilations_are_kept_between_runs(tmp_path):
    script = (
        "import jax; from mcm.runtime import devices; devices.cache_compilations();"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0);"
        "jax.monitoring.register_event_listener(lambda event, **_: print(event));"
        "jax.jit(lambda x: x + 1)(1)"
    )
    environment = {key: value for key, value in os.environ.items() if "COMPILATION" not in key}
    environment["MCM_CACHE_DIR"] = str(tmp_path)
    line = [sys.executable, "-c", script]
    hits = ["cache_hits" in subprocess.check_output(line, env=environment, text=True) for _ in "12"]
    assert hits == [False, True]


if __name__ == "__main__":
    print(json.dumps([jax.device_count(), _five_steps()]))
