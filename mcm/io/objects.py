"""Tables that a program holds in memory, as `formats` is for those in files."""

from typing import Any

from mcm.io import annotated, carrying, frames
from mcm.io.table import Chunk, Expected, ReadOptions, Table, as_rows, open_array


def is_labelled(items: Any) -> bool:
    return frames.is_frame(items) or annotated.is_annotated(items)


def is_table(items: Any) -> bool:
    """Whether it is one whatever its shape. An array may also hold images or sets."""
    return is_labelled(items) or hasattr(items, "tocsr")


def open_object(
    items: Any, *, label: str, options: ReadOptions, expected: Expected | None
) -> Table:
    reading: dict[str, Any] = {"options": options, "expected": expected}
    is_by_name = bool(expected and expected.columns)
    if frames.is_frame(items):
        table = frames.open_frame(items, source=f"Frame {label}", **reading)
        return table._replace(is_by_name=is_by_name)
    if annotated.is_annotated(items):
        table = annotated.open_annotated(items, source=f"AnnData {label}", **reading)
        return table._replace(is_by_name=is_by_name)
    rows = items if is_table(items) else as_rows(items, source=f"Array {label}")
    return open_array(rows, source=f"Array {label}", **reading)


def like(labelled: Any, table: Table, outputs: Chunk) -> Any:
    """`table` is `labelled` as it was opened, but with the width and columns of the `outputs`."""
    table = carrying.named(table)
    if frames.is_frame(labelled):
        return frames.like_input(labelled, table, outputs.values)
    return annotated.like_input(table, outputs)
