"""Writing so that a kill or a full disk leaves either the old file or the new one."""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from posecore.errors import PosewrightError, require

Json = dict[str, Any]
SCRATCH_PREFIX = ".posewright-"
"""Locks, records and half-written files start with this. They are never output."""


def asset(name: str = "") -> Path:
    """A file that ships with Posewright."""
    return Path(str(files("posewright_assets"))) / name


def scratch_path(path: Path, role: str) -> Path:
    return path.with_name(f"{SCRATCH_PREFIX}{path.name}.{role}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole and on disk."""
    partial = scratch_path(path, "partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error


def damaged(path: Path, cause: object) -> PosewrightError:
    return PosewrightError(f"{path} is damaged ({cause}). Restore it from a copy, or make it again.")


def read_arrays(path: Path, names: Collection[str] = ()) -> dict[str, Any]:
    """The named arrays of an NPZ file, or all."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return {name: archive[name] for name in names or archive}
    except MemoryError:
        raise damaged(path, "a header claims more than the memory holds") from None
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error


def require_own(folder: Path, marker: str) -> None:
    """Refuse a folder that holds someone else's files: one that is neither empty nor has the marker file."""
    names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
    require(
        marker in names or all(name.startswith(".") for name in names),
        f"{folder} already holds other files. Give --out a new or empty folder.",
    )


@contextmanager
def locked(folder: Path, name: str, *, wait: bool = False, tidy: bool = False) -> Iterator[None]:
    """Keep other jobs out. The operating system frees the lock when its holder dies.

    `tidy` leaves no lock file behind, for a folder that is the user's.
    """
    path = scratch_path(folder / name, "lock")
    lock = FileLock(path, timeout=-1 if wait else 0)
    try:
        lock.acquire()
    except Timeout:
        raise PosewrightError(f"Another job is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        if tidy:
            with suppress(OSError):  # Windows keeps an open file. There, the library removes it.
                path.unlink()
        lock.release()
