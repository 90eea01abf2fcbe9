"""Which files Posewright wrote. Only those are ever replaced or deleted.

A command writes its files into a staging folder, and `deliver` moves them into place together with a record: a hidden
file that has each one's name and fingerprint. A file that was changed since then counts as the user's.
"""

import os
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from posecore.errors import PosewrightError
from posecore.io.files import Json, read_json, write_json
from posecore.io.stored_json import parse

FINGERPRINT_BYTES = 2**22


@dataclass(frozen=True)
class Record:
    settings: Json = field(default_factory=dict)
    """Those of the command that wrote the files."""
    files: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each, by its path in the folder."""


def _fingerprint(path: str) -> str | None:
    """The size, and a checksum of the start. Unlike a date, it survives copying. A link or folder has none."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0))
        try:
            size = os.fstat(descriptor).st_size
            return f"{size}-{zlib.crc32(os.read(descriptor, min(size, FINGERPRINT_BYTES))):08x}"
        finally:
            os.close(descriptor)
    except OSError:
        return None


def fingerprints(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Of those of the files that exist."""
    found = {name: _fingerprint(f"{folder}/{name}") for name in names}
    return {name: fingerprint for name, fingerprint in found.items() if fingerprint}


def read_record(path: Path) -> Record:
    """With only the files that are still as they were written. A missing or damaged record proves nothing."""
    try:
        record = parse(read_json(path), Record, path)
    except (FileNotFoundError, PosewrightError):
        return Record()
    inside = (name for name in record.files if ".." not in name.replace("\\", "/").split("/"))
    present = fingerprints(path.parent, inside)
    return Record(record.settings, {name: each for name, each in present.items() if each == record.files[name]})


def names_in(folder: Path) -> list[str]:
    """The path of every file under a folder, relative to it."""
    names: list[str] = []
    for parent, _, files in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += (prefix + name for name in files)
    return sorted(names)


def inputs_among(folder: Path, names: Iterable[str], inputs: Collection[Path]) -> set[str]:
    """Those of the names that are one of the inputs, by whatever path or link that was given."""

    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    given = {identity(path) for path in inputs if path.exists()}
    if not given:
        return set()
    return {name for name in names if (folder / name).exists() and identity(folder / name) in given}


def require_replaceable(
    folder: Path, names: Collection[str], own: Collection[str], inputs: Collection[Path] = ()
) -> None:
    """Refuse to write `names` if that would destroy an input, or anything but the files in `own`."""
    for name in inputs_among(folder, names, inputs):
        raise PosewrightError(f"{folder / name} is an input, and a result would replace it. Choose another --out.")
    in_the_way = [name for name in names if name not in own and os.path.lexists(f"{folder}/{name}")]
    in_the_way += [
        name for name in _subfolders(names) if os.path.lexists(folder / name) and not (folder / name).is_dir()
    ]
    if in_the_way:
        raise PosewrightError(
            f"{folder / in_the_way[0]} has a result's name, but Posewright did not write it, or it was changed since. "
            "Move it away, or choose another --out."
        )


def _subfolders(names: Iterable[str]) -> list[str]:
    """All that lead to the files, each before its parent."""
    direct = {name.rpartition("/")[0] for name in names}
    every = direct | {str(parent) for name in direct for parent in PurePosixPath(name).parents}
    return sorted(every - {"", "."}, key=len, reverse=True)


def remove_files(folder: Path, names: Collection[str]) -> None:
    """And the subfolders that this empties."""
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")  # noqa: PTH108 (an export has up to millions, and paths are slow)
    for name in _subfolders(names):
        remove_if_empty(folder / name)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def move_into(source: Path, folder: Path) -> None:
    """Move a folder's content into another, beside what is there. If there is no other, this is one rename."""
    if not folder.exists():
        source.rename(folder)
        return
    for entry in sorted(source.iterdir()):
        if entry.is_dir():
            move_into(entry, folder / entry.name)
        else:
            entry.replace(folder / entry.name)
    source.rmdir()


def deliver(stage: Path, record_path: Path, record: Record, obsolete: Collection[str]) -> None:
    """Move the files of `stage` to the folder of `record_path`, and add them to `record`, which lists what stays.

    The obsolete files go before the record changes, and the new ones come after it. So wherever a kill falls, every
    file in the folder is in the record that lies there.
    """
    folder = record_path.parent
    files = record.files | fingerprints(stage, names_in(stage))
    write_json(stage / record_path.name, vars(Record(record.settings, files)), indent=None)
    if folder.exists():
        remove_files(folder, obsolete)
        (stage / record_path.name).replace(record_path)
    move_into(stage, folder)
