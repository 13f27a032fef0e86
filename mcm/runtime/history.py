"""A stage's metrics over time, as JSON lines and as TensorBoard events."""

import json
import time
from pathlib import Path

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from mcm import files

Record = dict[str, float]  # a "step", and metrics by name

FILE_NAME = "metrics.jsonl"


class History:
    """Appends to a stage's log. Records after `step` are dropped, as those steps will run again."""

    def __init__(self, directory: Path, *, step: int) -> None:
        self._path = directory / FILE_NAME
        kept = [record for record in read(directory) if record["step"] <= step]
        files.write_bytes(self._path, "".join(json.dumps(r) + "\n" for r in kept).encode())
        for events in directory.glob("events.out.tfevents.*"):
            events.unlink()
        # An absolute path cannot be mistaken for a cloud address such as "s3:". SummaryWriter
        # writes from a thread, whose death on a full disk would hang the run.
        self._events = EventsWriter(str(directory.absolute() / "events"))
        for record in kept:
            self._add_events(record)

    def append(self, record: Record) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self._add_events(record)

    def close(self) -> None:
        self._events.close()

    def _add_events(self, record: Record) -> None:
        for name in record.keys() - {"step"}:
            value, step = summary.scalar(name, record[name]), int(record["step"])
            self._events.write_event(Event(wall_time=time.time(), step=step, summary=value))
        self._events.flush()


def read(directory: Path) -> list[Record]:
    path = directory / FILE_NAME
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("}\n")]  # a kill can cut the last
