"""The kinds of data, by the name that their formats give."""

from pathlib import Path

from mcm.data.readers import Reader
from mcm.kinds import images, sets, vectors
from mcm.runtime import mapping_store
from mcm.runtime.mapping import Mapping

KINDS = {"images": images.KIND, "vectors": vectors.KIND, "sets": sets.KIND}


def readers() -> dict[str, Reader]:
    return {name: kind.reader for name, kind in KINDS.items()}


def load_mapping(export: Path) -> Mapping:
    """Opens an export of any kind."""
    return mapping_store.load(export, *(kind.reader.format for kind in KINDS.values()))
