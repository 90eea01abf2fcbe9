"""Writing a shard's rows so that any job may be killed at any moment and then continued."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from posecore.data.manifest import Manifest
from posecore.data.shard_folders import (
    PROGRESS,
    discard_unfinished,
    finish,
    is_finished,
    shard_folder,
    unfinished_folder,
)
from posecore.data.writer import require_space
from posecore.io.files import locked, read_json, write_json
from posecore.io.stored_json import parse

SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True)
class _Progress:
    rows: int
    bytes: dict[str, int]
    """The size of each file."""
    revision: int | None = None


def write_npy_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})


class RowWriter:
    """Puts rows in their place in a shard's files. Several processes may write different rows at once."""

    def __init__(self, folder: Path, manifest: Manifest, shard: int) -> None:
        self._first_row = manifest.shard_rows(shard).start
        self._fields = manifest.fields
        self._files: dict[str, tuple[BinaryIO, int]] = {}
        for name in self._fields:
            file = (unfinished_folder(shard_folder(folder, shard, manifest.shards)) / f"{name}.npy").open("r+b")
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
        self._manifest = manifest
        self._shard = shard_folder(folder, shard, manifest.shards)
        self._path = unfinished_folder(self._shard) / PROGRESS
        self.done = self._rows_on_disk()
        if not self.done:
            self._allocate()
        self._writer = RowWriter(folder, manifest, shard)
        self._saved_at = time.monotonic()

    def _rows_on_disk(self) -> int:
        """None count if the files are not whole, or if another release wrote some."""
        try:
            saved = parse(read_json(self._path), _Progress, self._path)
            whole = all((self._path.parent / name).stat().st_size == size for name, size in saved.bytes.items())
        except FileNotFoundError:
            return 0
        return saved.rows if whole and saved.revision == self._manifest.revision else 0

    def _allocate(self) -> None:
        partial, fields = self._path.parent, self._manifest.fields
        discard_unfinished(self._shard, self._manifest)
        require_space(partial.parent, fields, len(self.rows))
        partial.mkdir(exist_ok=True)
        for name, field in fields.items():
            with (partial / f"{name}.npy").open("wb") as file:
                write_npy_header(file, np.dtype(field.dtype), (len(self.rows), *field.shape))
                file.truncate(file.tell() + len(self.rows) * field.row_bytes)
        self._record(0)

    def _record(self, rows: int) -> None:
        paths = [self._path.with_name(f"{name}.npy") for name in self._manifest.fields]
        sizes = {path.name: path.stat().st_size for path in paths}
        write_json(self._path, vars(_Progress(rows, sizes, self._manifest.revision)))

    def remaining_chunks(self) -> Iterator[range]:
        step = self._manifest.chunk_rows
        starts = range(self.rows.start + self.done, self.rows.stop, step)
        return (range(start, min(start + step, self.rows.stop)) for start in starts)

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
        if is_finished(finished) and not overwrite:
            yield None
            return
        state = ShardProgress(folder, manifest, shard)
        try:
            yield state
        finally:
            state.close()
        if state.done == len(state.rows):
            finish(finished, manifest)
