"""Exported mappings: a folder with `mapping.json` and `weights.npz`, or one `jax.export` file."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from mcm.data.domains import Format, array_digest
from mcm.errors import InputError
from mcm.io import files
from mcm.networks import families
from mcm.runtime import records, tiles
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping

FOLDERS = {FORWARD: "mapping", BACKWARD: "reverse_mapping"}  # within a stage's
DESCRIPTION_FILE = "mapping.json"
_WEIGHTS_FILE = "weights.npz"


def save(directory: Path, mapping: Mapping) -> None:
    arrays, description = families.flatten(mapping.weights), _describe(mapping)
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    files.write_bytes(directory / _WEIGHTS_FILE, archive.getvalue())
    record = description | {"digest": _digest(description, arrays)}
    records.write(directory / DESCRIPTION_FILE, record)


def load(directory: Path, *formats: type[Format]) -> Mapping:
    """`formats` are the classes that its sides may have."""
    damaged = InputError(
        f"The mapping in {directory} is damaged. Restore it from a copy, or delete its stage's "
        "result.json and repeat the run's command to export it again."
    )
    try:
        record = records.read(directory / DESCRIPTION_FILE)
        with np.load(io.BytesIO((directory / _WEIGHTS_FILE).read_bytes())) as archive:
            arrays = dict(archive)
    except InputError:
        raise
    except (FileNotFoundError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
        raise damaged from None
    if record.pop("digest", None) != _digest(record, arrays):
        raise damaged
    known = {form.kind: form for form in formats}
    needs = (record["architecture"]["family"], families.FAMILIES), (record["source"]["kind"], known)
    for name, table in needs:
        if name not in table:
            raise InputError(
                f"The mapping in {directory} needs {name!r}, which this mcm lacks. Upgrade mcm or, "
                "if you added that yourself, run the code that adds it first."
            )
    sides = record.pop("source"), record.pop("target")
    source, target = (known[fields.pop("kind")](**fields) for fields in sides)
    return Mapping(weights=families.unflatten(arrays), source=source, target=target, **record)


def digest(directory: Path) -> str:
    """Identifies a saved mapping: its architecture, preprocessing and every weight."""
    return str(records.read(directory / DESCRIPTION_FILE)["digest"])


def write_portable(mapping: Mapping, path: Path) -> None:
    """The file takes a float32 batch of any length, in the units that `mapping` takes.

    If the mapping needs noise, that is the file's second argument. A mapping of images at
    native scale takes any height and width, and keeps them, as one of sets does their rows.
    """
    network, source = families.build(mapping.architecture), mapping.source
    # Where decoding is affine, its values at 0 and 1 give the encoding as arithmetic on arrays.
    decode = getattr(source, "unconstrained", source).decode
    shape = (1, source.shape[-1]) if mapping.takes_any_size else source.shape
    offset, half, one = (decode(np.full(shape, value)) for value in (0.0, 0.5, 1.0))
    apply: Callable[..., jax.Array] = functools.partial(network.apply, mapping.weights)
    if mapping.is_tiled:
        apply = tiles.traceable(apply, network.reach or 0)
        black, white = cast(Any, source).levels(np.float32)
        offset, half, one = (np.full((1, 1, 1), black + (white - black) * x) for x in (0, 0.5, 1.0))
    if not np.allclose(half, (offset + one) / 2, rtol=1e-9, atol=0):
        raise InputError(
            f"One file cannot hold the encoding of {source.kind}, which is not affine. Copy the "
            "mapping's folder instead, and open it with mcm.load."
        )
    # In two parts, as float32 would round a large offset by more than the data's spread.
    factor, coarse = one - offset, offset.astype(np.float32)[None]
    fine = (offset - coarse).astype(np.float32)

    def function(batch: jax.Array, *noise: jax.Array) -> jax.Array:
        encoded = (jax.lax.optimization_barrier(batch - coarse) - fine) / factor[None]
        if not (mapping.takes_any_size and cast(Any, source).least_padding):
            return mapping.target.decode(apply(encoded, *noise))
        mask = jnp.arange(batch.shape[1])[None] < cast(Any, source).sizes(batch)[:, None]
        return jnp.where(
            mask[..., None], mapping.target.decode(apply(encoded, *noise, mask=mask)), 0
        )

    generator = np.random.default_rng(0)
    probes = [offset + factor * generator.random((3, *source.shape))]
    needs_noise = mapping.noise_size and not network.own_noise
    probes += [generator.normal(size=(3, mapping.noise_size))] if needs_noise else []
    probes = [probe.astype(np.float32) for probe in probes]

    count, *size = jax.export.symbolic_shape("batch, height, width")
    shapes = [(count, *probe.shape[1:]) for probe in probes]
    if mapping.is_tiled:
        shapes[0] = (count, *size, source.shape[-1])
    if mapping.takes_any_size:
        shapes[0] = (count, size[0], source.shape[-1])
    arguments = (jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    exporter = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))
    with _without_source_locations():
        content = exporter(*arguments).serialize()

    expected = mapping(probes[0], noise=probes[1] if needs_noise else 0)
    exported = jax.export.deserialize(content).call(*probes)
    # Loose enough for the reduced-precision products that accelerators use by default.
    if not np.allclose(exported, expected, rtol=1e-5, atol=0.01 * np.ptp(expected)):
        raise InputError(
            "In float32, as one file computes, this mapping gives other outputs. Copy the "
            "mapping's folder instead, and open it with mcm.load."
        )
    files.write_bytes(path, bytes(content))


@contextlib.contextmanager
def _without_source_locations() -> Iterator[None]:
    """JAX would store each operation's traceback, with the paths of the user's files."""
    private = {
        "jax_traceback_in_locations_limit": 0,
        "jax_include_full_tracebacks_in_locations": True,  # or else the limit is ignored
    }
    usual = {name: getattr(jax.config, name) for name in private}
    try:
        for name, value in private.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in usual.items():
            jax.config.update(name, value)


def _digest(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    contents = {name: array_digest(array) for name, array in arrays.items()}
    return hashlib.sha256(json.dumps([description, contents], sort_keys=True).encode()).hexdigest()


def _describe(mapping: Mapping) -> dict[str, Any]:
    return {
        "architecture": mapping.architecture,
        "depth": mapping.depth,
        "seed": mapping.seed,
        "source": _fields(mapping.source),
        "target": _fields(mapping.target),
    }


def _fields(form: Format) -> dict[str, Any]:
    fields, unrecorded = dataclasses.asdict(form), getattr(form, "unrecorded", ())
    return {"kind": form.kind} | {name: fields[name] for name in fields if name not in unrecorded}
