"""Reading a data set: a JSON manifest beside memory-mapped arrays. docs/data-format.md describes the layout."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posecore.data.manifest import SPLITS, M, read_manifest
from posecore.data.shard_folders import missing_shards, require_one_origin, shard_folder
from posecore.errors import require
from posecore.io.files import damaged

BLOCK_BYTES = 2**24


class Column:
    """One field of one split, indexed like an array. Only the rows that are asked for are read."""

    def __init__(self, parts: list[np.ndarray], rows: range) -> None:
        self._parts, self._rows = parts, rows
        self._starts = np.cumsum([0, *map(len, parts)])
        self.dtype = parts[0].dtype
        self.shape = (len(rows), *parts[0].shape[1:])

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice | np.ndarray | list[int]) -> np.ndarray:
        wanted = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        if wanted.dtype == bool and wanted.shape == (len(self),):
            wanted = np.flatnonzero(wanted)
        if wanted.size and (wanted.dtype.kind not in "iu" or wanted.min() < -len(self) or wanted.max() >= len(self)):
            raise IndexError(f"{index!r} does not select from {len(self)} rows")
        rows = wanted.astype(np.int64) % max(len(self), 1) + self._rows.start
        if len(self._parts) == 1:
            return self._parts[0].take(rows, 0)
        result = np.empty((*rows.shape, *self.shape[1:]), self.dtype)
        owner = np.searchsorted(self._starts, rows, "right") - 1
        for part in np.unique(owner):
            result[owner == part] = self._parts[part][rows[owner == part] - self._starts[part]]
        return result[()]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def blocks(self) -> Iterator[np.ndarray]:
        """All rows in order, a few megabytes at a time."""
        step = max(1, BLOCK_BYTES // (self.dtype.itemsize * int(np.prod(self.shape[1:]))))
        return (self[start : start + step] for start in range(0, len(self), step))


Split = dict[str, Column]


class Store:
    """A whole data set. Opening one that is unfinished or damaged raises `PosewrightError`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        shards, missing = self.manifest.shards, missing_shards(self.folder, self.manifest)
        which = f" (missing: {', '.join(f'--shard {shard}/{shards}' for shard in missing[:8])})" if shards > 1 else ""
        require(
            not missing,
            f"{self.folder} is unfinished{which}. Run the command that started it again, and it will continue.",
        )
        require_one_origin(self.folder, self.manifest)
        self._parts = {name: [self._open(name, shard) for shard in range(shards)] for name in self.manifest.fields}

    def _open(self, name: str, shard: int) -> np.ndarray:
        path = shard_folder(self.folder, shard, self.manifest.shards) / f"{name}.npy"
        field = self.manifest.fields[name]
        try:
            array = np.load(path, mmap_mode="r")
        except (ValueError, EOFError, FileNotFoundError) as error:
            raise damaged(path, error) from error
        if array.shape != (len(self.manifest.shard_rows(shard)), *field.shape) or array.dtype != field.dtype:
            raise damaged(path, "its shape or type is not the manifest's")
        return np.asarray(array)

    def manifest_of(self, kind: type[M]) -> M:
        """The manifest, if the data set is of the kind that a command needs."""
        return self.manifest.of_kind(kind, self.folder)

    def split(self, name: str) -> Split:
        require(name in SPLITS, f"There is no split {name!r}. Choose {' or '.join(SPLITS)}.")
        rows = self.manifest.split_rows(name)
        return {field: Column(parts, rows) for field, parts in self._parts.items()}

    def __reduce__(self) -> tuple[type["Store"], tuple[Path]]:
        """Travel to other processes as a path, not as a copy of the arrays."""
        return type(self), (self.folder,)
