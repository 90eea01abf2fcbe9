"""A copy of a stage's log that TensorBoard reads, if that is installed."""

import time
from importlib.util import find_spec
from pathlib import Path

from posecore.io.console import say
from posecore.io.files import Json
from posecore.runs import EVENT_FILE, TENSORBOARD, Stage

_NOT_CURVES = ("step", "split", "parts")


class TensorBoardLog:
    """It begins with what the stage has logged so far. Each split gets a folder, so that their curves share a chart."""

    def __init__(self, stage: Stage) -> None:
        self._folder = stage.folder / TENSORBOARD
        # TensorBoard reads the files of a folder in the order of their names.
        self._name = EVENT_FILE.replace("*", str(time.time_ns()))
        self._active = _tensorboard_loads()
        if self._active:
            stage.remove_events()
            self.add(stage.metrics())

    def add(self, rows: list[Json]) -> None:
        if not self._active:
            return
        for split in dict.fromkeys(row["split"] for row in rows):
            _append(self._folder / split / self._name, [row for row in rows if row["split"] == split])


def _tensorboard_loads() -> bool:
    if find_spec("tensorboard") is None:
        return False
    try:
        import tensorboard.compat.proto.event_pb2
        import tensorboard.summary.writer.record_writer  # noqa: F401
    except Exception as error:  # With a protobuf of another age it raises all sorts, and training must go on.
        say(f"TensorBoard is installed but does not load, so it gets no log: {error}")
        return False
    return True


def _append(path: Path, rows: list[Json]) -> None:
    """PyTorch's SummaryWriter would start a thread, and import TensorFlow wherever that is installed."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        writer = RecordWriter(file)
        for row in rows:
            event = Event(wall_time=time.time(), step=row["step"])
            for name, value in row.items():
                if name not in _NOT_CURVES:
                    event.summary.value.add(tag=name, simple_value=value)
            writer.write(event.SerializeToString())
