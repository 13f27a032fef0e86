"""Exported mappings: a folder with `mapping.json` and `weights.npz`, and no pickle."""

import dataclasses
import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mcm import files
from mcm.data.domains import Format, array_digest
from mcm.errors import InputError
from mcm.networks import families
from mcm.runtime import versions
from mcm.runtime.mapping import Mapping

DESCRIPTION_FILE = "mapping.json"
_WEIGHTS_FILE = "weights.npz"


def save(directory: Path, mapping: Mapping) -> None:
    arrays, description = families.flatten(mapping.weights), _describe(mapping)
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    files.write_bytes(directory / _WEIGHTS_FILE, archive.getvalue())
    record = description | {"digest": _digest(description, arrays)}
    versions.write_record(directory / DESCRIPTION_FILE, record)


def load(directory: Path, *formats: type[Format]) -> Mapping:
    """`formats` are the classes that its sides may have."""
    damaged = InputError(
        f"The mapping in {directory} is damaged. Restore it from a copy, or delete its stage's "
        "result.json and repeat the run's command to export it again."
    )
    try:
        record = versions.read_record(directory / DESCRIPTION_FILE)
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
    return str(versions.read_record(directory / DESCRIPTION_FILE)["digest"])


def _digest(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    contents = {name: array_digest(array) for name, array in arrays.items()}
    return hashlib.sha256(json.dumps([description, contents], sort_keys=True).encode()).hexdigest()


def _describe(mapping: Mapping) -> dict[str, Any]:
    return {
        "architecture": mapping.architecture,
        "depth": mapping.depth,
        "seed": mapping.seed,
        "source": {"kind": mapping.source.kind, **dataclasses.asdict(mapping.source)},
        "target": {"kind": mapping.target.kind, **dataclasses.asdict(mapping.target)},
    }
