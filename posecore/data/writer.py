"""Writing a data set so that any job may be killed at any moment and then continued."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from posecore.data.manifest import MANIFEST, Field, Manifest, read_manifest, write_manifest
from posecore.data.store import shard_folder
from posecore.errors import require
from posecore.io.files import locked, read_json, remove, require_own, scratch_path, write_json
from posecore.io.stored_json import changed_settings

SECONDS_BETWEEN_SAVES = 1.0
PROGRESS = "progress.json"
SOURCE = "source"
"""The folder for what the samples are made from."""
PREVIEW = "contact-sheet.png"


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Lock `folder`, and give an empty folder inside it in which to gather the source of a data set."""
    require_own(folder, MANIFEST)
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder, MANIFEST, wait=True):
            stage = scratch_path(folder / SOURCE, "partial")
            _finish_publishing(folder)
            remove(stage)
            stage.mkdir()
            try:
                yield stage
            finally:
                remove(stage)
    except Exception:
        if created and not (folder / MANIFEST).exists():
            shutil.rmtree(folder, ignore_errors=True)
        raise


def matching_manifest(folder: Path, settings: object, *, overwrite: bool) -> Manifest | None:
    """The manifest in `folder` if it is for these settings; None if a new data set may be started there."""
    if not (folder / MANIFEST).exists():
        return None
    manifest = read_manifest(folder)
    changes = changed_settings(manifest.settings, settings)
    require(
        overwrite or not changes,
        f"{folder} holds a data set with other settings ({changes}). Choose another --out, or add --overwrite.",
    )
    return None if changes else manifest


def publish(folder: Path, stage: Path, manifest: Manifest) -> None:
    """Make `stage` the source of the data set in `folder`, in place of the one that was there."""
    with ExitStack() as idle:
        if (folder / MANIFEST).exists():
            shards = read_manifest(folder).shards
            names = [shard_folder(folder, shard, shards) for shard in range(shards)]
            for name in names:
                idle.enter_context(locked(folder, name.name))
            for name in names:
                _discard(name)
                remove(_unfinished(name))
            remove(folder / PREVIEW)
        write_manifest(stage, manifest)
        stage.rename(scratch_path(folder / SOURCE, "ready"))
        _finish_publishing(folder)


def _finish_publishing(folder: Path) -> None:
    """The steps after the new source is whole. Each can be repeated, so a kill among them does no harm."""
    ready = scratch_path(folder / SOURCE, "ready")
    if (ready / MANIFEST).exists():
        (ready / MANIFEST).replace(folder / MANIFEST)
    if ready.exists():
        remove(folder / SOURCE)
        ready.rename(folder / SOURCE)


def require_space(folder: Path, fields: Mapping[str, Field], rows: int) -> None:
    needed, free = rows * sum(field.row_bytes for field in fields.values()), shutil.disk_usage(folder).free
    require(
        needed < free,
        f"The data set needs {needed / 1e6:,.0f} MB, and the disk of {folder} has {free / 1e6:,.0f} MB free. "
        "Free some space, lower --count or --size, or choose another --out.",
    )


def write_npy_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def _unfinished(shard: Path) -> Path:
    return shard.with_name(shard.name + ".unfinished")


def _discard(shard: Path) -> None:
    """Rename first: a half-deleted shard must not look finished."""
    doomed = scratch_path(shard, "old")
    remove(doomed)
    if shard.exists():
        shard.rename(doomed)
        remove(doomed)


class RowWriter:
    """Puts rows in their place in a shard's files. Several processes may write different rows at once."""

    def __init__(self, folder: Path, manifest: Manifest, shard: int) -> None:
        self._first_row = manifest.shard_rows(shard).start
        self._fields = manifest.fields
        self._files: dict[str, tuple[BinaryIO, int]] = {}
        for name in self._fields:
            file = (_unfinished(shard_folder(folder, shard, manifest.shards)) / f"{name}.npy").open("r+b")
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            self._files[name] = file, file.tell()

    def write(self, start: int, arrays: Mapping[str, np.ndarray]) -> None:
        for name, (file, header_bytes) in self._files.items():
            rows = np.ascontiguousarray(arrays[name], self._fields[name].dtype)
            file.seek(header_bytes + (start - self._first_row) * rows[0].nbytes)
            file.write(rows.data)
            file.flush()

    def sync(self) -> None:
        for file, _ in self._files.values():
            os.fsync(file.fileno())

    def close(self) -> None:
        for file, _ in self._files.values():
            file.close()


class ShardProgress:
    """How many rows of an unfinished shard are safely on disk."""

    def __init__(self, folder: Path, manifest: Manifest, shard: int) -> None:
        self.rows = manifest.shard_rows(shard)
        self._step = manifest.chunk_rows
        self._path = _unfinished(shard_folder(folder, shard, manifest.shards)) / PROGRESS
        if not self._can_continue():
            self._allocate(manifest.fields)
        self.done: int = read_json(self._path)["rows"]
        self._writer = RowWriter(folder, manifest, shard)
        self._saved_at = time.monotonic()

    def _can_continue(self) -> bool:
        try:
            sizes = read_json(self._path)["bytes"]
            return all((self._path.parent / name).stat().st_size == size for name, size in sizes.items())
        except FileNotFoundError:
            return False

    def _allocate(self, fields: Mapping[str, Field]) -> None:
        partial = self._path.parent
        remove(partial)
        require_space(partial.parent, fields, len(self.rows))
        partial.mkdir()
        for name, field in fields.items():
            with (partial / f"{name}.npy").open("wb") as file:
                write_npy_header(file, np.dtype(field.dtype), (len(self.rows), *field.shape))
                file.truncate(file.tell() + len(self.rows) * field.row_bytes)
        self._record(0)

    def _record(self, rows: int) -> None:
        sizes = {path.name: path.stat().st_size for path in self._path.parent.glob("*.npy")}
        write_json(self._path, {"rows": rows, "bytes": sizes})

    def remaining_chunks(self) -> Iterator[range]:
        starts = range(self.rows.start + self.done, self.rows.stop, self._step)
        return (range(start, min(start + self._step, self.rows.stop)) for start in starts)

    def advance(self, chunk: range) -> None:
        """Note that every row up to the end of `chunk` has been written."""
        self.done = chunk.stop - self.rows.start
        if time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES or self.done == len(self.rows):
            self._writer.sync()
            self._record(self.done)
            self._saved_at = time.monotonic()

    def close(self) -> None:
        self._writer.close()


@contextmanager
def writing_shard(folder: Path, manifest: Manifest, shard: int, *, overwrite: bool) -> Iterator[ShardProgress | None]:
    """Start or continue a shard, or give None if it is finished. It takes its final name once all rows are in."""
    finished = shard_folder(folder, shard, manifest.shards)
    with locked(folder, finished.name):
        if finished.exists() and not overwrite:
            yield None
            return
        state = ShardProgress(folder, manifest, shard)
        try:
            yield state
        finally:
            state.close()
        if state.done == len(state.rows):
            _discard(finished)
            _unfinished(finished).rename(finished)
            (finished / PROGRESS).unlink()
