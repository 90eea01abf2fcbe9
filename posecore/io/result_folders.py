"""Folders for scores, pictures and predictions."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from posecore.errors import require
from posecore.io.files import SCRATCH_PREFIX, Json, locked, remove, scratch_path
from posecore.io.own_files import (
    Record,
    deliver,
    inputs_among,
    names_in,
    read_record,
    remove_files,
    remove_if_empty,
    require_replaceable,
)
from posecore.io.unrecorded_results import older_results, settings_path, training_results

_RECORD_SUFFIX = ".results"


@dataclass(frozen=True)
class Results:
    stage: Path
    """Write the files here."""
    folder: Path
    """They are moved here once all are written."""


def _record_path(folder: Path, command: str) -> Path:
    return folder / f"{SCRATCH_PREFIX}{command}{_RECORD_SUFFIX}"


def _records(folder: Path) -> dict[str, Record]:
    """By the command that wrote the results."""
    records = older_results(folder)
    for path in folder.glob(f"{SCRATCH_PREFIX}*{_RECORD_SUFFIX}"):
        records[path.stem.removeprefix(SCRATCH_PREFIX)] = read_record(path)
    return records


def results_in(folder: Path) -> set[str]:
    """The names of the files in a folder that are some command's results."""
    return {name for record in _records(folder).values() for name in record.files} | set(training_results(folder))


def remove_results_here(folder: Path, *, keep: Collection[Path] = ()) -> None:
    """Delete the results that this very folder has a record of."""
    for command, record in _records(folder).items():
        remove_files(folder, record.files.keys() - inputs_among(folder, record.files, keep))
        remove(_record_path(folder, command))
        remove(settings_path(folder, command))


def remove_results(folder: Path, *, keep: Collection[Path] = ()) -> None:
    """Delete the recorded results in a folder and its subfolders, and the folders that this empties.

    The user's files stay, and so do linked folders and the files in `keep`.
    """
    for parent, _, _ in os.walk(folder, topdown=False):
        here = Path(parent)
        if not _records(here):
            continue
        remove_results_here(here, keep=keep)
        for emptied in (here, *here.parents):
            if emptied.is_relative_to(folder):
                remove_if_empty(emptied)


def _new_numbered(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1 + max((int(path.name) for path in parent.iterdir() if path.name.isdecimal()), default=0)):
        with suppress(FileExistsError):  # Another job took it first.
            (parent / str(number)).mkdir()
            break
    return parent / str(number)


def _settings(config: Any) -> Json:
    settings = {name: value for name, value in asdict(config).items() if name not in ("out", "overwrite", "device")}
    return _given(json.loads(json.dumps(settings, default=lambda path: str(Path(path).resolve()))))


def _given(settings: Json) -> Json:
    """Without the options that were left out, which differ from one release to the next."""
    return {name: value for name, value in settings.items() if value not in (None, []) and value is not False}


@contextmanager
def results_folder(
    config: Any, names: Collection[str], default: Path, *, numbered: bool = False, inputs: Collection[Path] = ()
) -> Iterator[Results]:
    """Where a command writes its results. Until it has finished, nothing in the folder changes.

    Without `config.out` the folder is `default`, or a new numbered one in that. In `config.out`, a command may repeat
    its own results, but replaces others only with `config.overwrite`. It never replaces `inputs` or the user's files.
    `names` are the files that it is sure to write, so that it can be refused before its work and not after.
    """
    if config.out:
        folder, created = Path(config.out), not Path(config.out).exists()
    elif numbered:
        folder, created = _new_numbered(default), True
    else:
        folder, created = default, not default.exists()
    at_home = not numbered and folder.resolve() == default.resolve()
    command, settings = type(config).__name__, _settings(config)

    def checked_record(written: Collection[str]) -> Record:
        earlier, own = _records(folder).get(command, Record()), results_in(folder)
        require_replaceable(folder, written, own, inputs)
        others = own.intersection(written) - earlier.files.keys()
        if _given(earlier.settings) != settings:
            others |= earlier.files.keys() - inputs_among(folder, earlier.files, inputs)
        require(
            at_home or config.overwrite or not others,
            f"{folder} holds other results. Choose another --out, or add --overwrite.",
        )
        return earlier

    folder.mkdir(parents=True, exist_ok=True)
    stage = scratch_path(folder / command, "partial")
    try:
        with locked(folder, command, tidy=True):
            checked_record(names)
            remove(stage)  # A kill left it.
            stage.mkdir()
            try:
                yield Results(stage, folder)
                written = set(names_in(stage))
                earlier = checked_record(written).files
                # With --overwrite, what is not replaced goes too: it would pass for one of the new results.
                staying = inputs_among(folder, earlier, inputs) if config.overwrite else earlier.keys() - written
                obsolete = (earlier.keys() | written) - staying
                record = Record(settings, {name: earlier[name] for name in sorted(staying)})
                deliver(stage, _record_path(folder, command), record, obsolete)
                remove(settings_path(folder, command))
            finally:
                remove(stage)
    finally:
        if created:
            remove_if_empty(folder)
