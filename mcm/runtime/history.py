"""A stage's metrics over time, as JSON lines and as TensorBoard events."""

import contextlib
import json
import time
from pathlib import Path

from mcm.io import files

Record = dict[str, float]  # a "step", and metrics by name

FILE_NAME = "metrics.jsonl"


class History:
    """Appends to a stage's log. Records after `step` are dropped, as those steps will run again."""

    def __init__(self, directory: Path, *, step: int) -> None:
        from tensorboard.compat.proto.event_pb2 import Event  # slow to import
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event, self._path = Event, directory / FILE_NAME
        kept = [record for record in read(directory) if record["step"] <= step]
        files.write_bytes(self._path, "".join(json.dumps(r) + "\n" for r in kept).encode())
        for events in directory.glob("events.out.tfevents.*"):
            events.unlink()
        # TensorBoard's higher writers use a thread, whose death on a full disk would hang the run.
        self._events = RecordWriter(
            (directory / f"events.out.tfevents.{time.time():.0f}").open("wb")
        )
        self._events.write(
            Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
        )
        for record in kept:
            self._add_events(record)

    def append(self, record: Record) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self._add_events(record)

    def close(self) -> None:
        self._events.close()

    def _add_events(self, record: Record) -> None:
        event = self._event(wall_time=time.time(), step=int(record["step"]))
        for name in record.keys() - {"step"}:
            event.summary.value.add(tag=name, simple_value=record[name])
        self._events.write(event.SerializeToString())
        self._events.flush()


def read(directory: Path) -> list[Record]:
    """Leaves out lines that a kill cut short, or that a crash of the machine filled with zeros."""
    path, records = directory / FILE_NAME, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            record = json.loads(line.lstrip(b"\0").decode())
            records.append(record | {"step": int(record["step"])})
    return records
