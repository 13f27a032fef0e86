"""A stage's metrics over time, as JSON lines and, on request, as TensorBoard events."""

import contextlib
import json
import time
from pathlib import Path

from mcm.io import files
from mcm.io.libraries import optional

Record = dict[str, float]  # a "step", and metrics by name

FILE_NAME = "metrics.jsonl"
EVENTS = "The events of --config.tensorboard"  # as messages call them


class History:
    """Appends to a stage's log. Records after `step` are dropped, as those steps will run again."""

    def __init__(self, directory: Path, *, step: int, tensorboard: bool = False) -> None:
        self._path = directory / FILE_NAME
        kept = [record for record in read(directory) if record["step"] <= step]
        files.write_bytes(self._path, "".join(json.dumps(r) + "\n" for r in kept).encode())
        for events in directory.glob("events.out.tfevents.*"):
            events.unlink()
        self._events = _Events(directory, kept) if tensorboard else None

    def append(self, record: Record) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        if self._events:
            self._events.append(record)

    def close(self) -> None:
        if self._events:
            self._events.close()


class _Events:
    """A new file of TensorBoard's, which begins with `records`."""

    def __init__(self, directory: Path, records: list[Record]) -> None:
        self._event = optional("tensorboard.compat.proto.event_pb2", EVENTS).Event
        # TensorBoard's higher writers use a thread, whose death on a full disk would hang the run.
        writer = optional("tensorboard.summary.writer.record_writer", EVENTS).RecordWriter
        self._file = writer((directory / f"events.out.tfevents.{time.time():.0f}").open("wb"))
        first = self._event(wall_time=time.time(), file_version="brain.Event:2")
        self._file.write(first.SerializeToString())
        for record in records:
            self.append(record)

    def append(self, record: Record) -> None:
        event = self._event(wall_time=time.time(), step=int(record["step"]))
        for name in record.keys() - {"step"}:
            event.summary.value.add(tag=name, simple_value=record[name])
        self._file.write(event.SerializeToString())
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def read(directory: Path) -> list[Record]:
    """Leaves out lines that a kill cut short, or that a crash of the machine filled with zeros."""
    path, records = directory / FILE_NAME, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            record = json.loads(line.lstrip(b"\0").decode())
            records.append(record | {"step": int(record["step"])})
    return records
