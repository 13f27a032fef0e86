"""Writes a mapping as one `jax.export` file, which runs wherever JAX does, without mcm."""

from pathlib import Path

import jax
import numpy as np

from mcm import files
from mcm.networks import families
from mcm.runtime.mapping import Mapping


def write(mapping: Mapping, path: Path) -> None:
    """The file takes a float32 batch of any length, in the units that `mapping` takes.

    If the mapping reads noise, that is the file's second argument.
    """
    network = families.build(mapping.architecture)
    # Decoding is affine, so its values at 0 and 1 give the encoding as arithmetic on arrays.
    offset = mapping.source.decode(np.zeros(mapping.source.shape))
    factor = mapping.source.decode(np.ones(mapping.source.shape)) - offset

    # In two parts, as float32 would round a large offset by more than the data's spread.
    coarse = offset.astype(np.float32)[None]
    fine = (offset - coarse).astype(np.float32)

    def function(batch: jax.Array, *noise: jax.Array) -> jax.Array:
        encoded = (jax.lax.optimization_barrier(batch - coarse) - fine) / factor[None]
        return mapping.target.decode(network.apply(mapping.weights, encoded, *noise))

    generator = np.random.default_rng(0)
    probes = [offset + factor * generator.random((3, *mapping.source.shape))]
    probes += [generator.normal(size=(3, mapping.noise_size))] if mapping.noise_size else []
    probes = [probe.astype(np.float32) for probe in probes]

    (count,) = jax.export.symbolic_shape("batch")
    arguments = (jax.ShapeDtypeStruct((count, *probe.shape[1:]), np.float32) for probe in probes)
    exporter = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))
    content = exporter(*arguments).serialize()

    expected = mapping(probes[0], noise=probes[1] if mapping.noise_size else 0)
    exported = jax.export.deserialize(content).call(*probes)
    # Loose enough for the reduced-precision products that accelerators use by default.
    np.testing.assert_allclose(exported, expected, rtol=1e-5, atol=0.01 * np.ptp(expected))
    files.write_bytes(path, bytes(content))
