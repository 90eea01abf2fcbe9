"""Folders of IDX files, as MNIST is published, read as a data set of images and classes."""

import gzip
import hashlib
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np

from posecore.data.manifest import MANIFEST, SPLITS, Field, IdxManifest, IdxSettings, refuse_scenes
from posecore.data.store import Store
from posecore.errors import require
from posecore.io.files import damaged

MAX_BYTES = 2**32
_BLOCK = 2**24
_NAMES = {"train": ("train",), "test": ("t10k", "test")}
_UNSIGNED_BYTES = b"\0\0\x08"


def read_idx(path: Path) -> np.ndarray:
    """An array of bytes. Memory grows with what the file holds, not with what its header claims."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            require(len(magic) == 4 and magic[:3] == _UNSIGNED_BYTES, f"{path} is not an IDX file of unsigned bytes.")
            require(1 <= magic[3] <= 4, f"{path} has {magic[3]} axes. Labels have one, and images three or four.")
            shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
            size, values = math.prod(shape), bytearray()
            require(0 < size <= MAX_BYTES, f"{path} claims {size:,} values. From 1 to {MAX_BYTES:,} can be read.")
            while len(values) <= size and (block := file.read(_BLOCK)):
                values += block
    except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error
    if len(values) != size:
        raise damaged(path, f"it does not hold the {size:,} values that its header gives")
    return np.frombuffer(values, np.uint8).reshape(shape)


def _files(folder: Path, split: str, field: str) -> list[Path]:
    """Unpacking often leaves the archive beside the file, or puts a dot before "idx". Those count as one."""
    found = [path for name in _NAMES[split] for path in folder.glob(f"*{name}-{field}s[-.]idx?-ubyte*")]
    usable = [path for path in found if path.is_file() and path.name.endswith(("ubyte", "ubyte.gz"))]
    by_prefix = {path.name.rpartition(field)[0]: path for path in sorted(usable, key=lambda p: p.suffix != ".gz")}
    return [path for prefix, path in sorted(by_prefix.items()) if not prefix.startswith(".")]


def _read_field(folder: Path, split: str, field: str) -> np.ndarray:
    paths = _files(folder, split, field)
    require(paths, f"{folder} has no {split} {field}s: a file such as {_NAMES[split][0]}-{field}s-idx…-ubyte[.gz].")
    require(len(paths) == 1, f"{folder} holds several data sets ({', '.join(p.name for p in paths)}). Keep one in it.")
    return read_idx(paths[0])


class IdxStore(Store):
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        images, labels = ([_read_field(self.folder, split, field) for split in SPLITS] for field in ("image", "label"))
        shape = images[0].shape[1:]
        require(
            len(shape) >= 2 and shape[2:] in ((), (3,)) and images[1].shape[1:] == shape,
            f"The images in {folder} must be grey or RGB and of one size, not {shape} and {images[1].shape[1:]}.",
        )
        state = hashlib.sha256()
        for split, pictures, classes in zip(SPLITS, images, labels, strict=True):
            require(classes.shape == pictures.shape[:1], f"{folder} does not have one label for each {split} image.")
            state.update(pictures.data)
            state.update(classes.data)
        self._parts = {"image": images, "label": [each.astype(np.int64) for each in labels]}
        self.manifest = IdxManifest(
            settings=IdxSettings(digest=state.hexdigest()[:16], classes=max(int(each.max()) for each in labels) + 1),
            splits=dict(zip(SPLITS, map(len, labels), strict=True)),
            fields={"image": Field("uint8", shape), "label": Field("int64", ())},
        )


def holds_idx_files(folder: str | os.PathLike[str]) -> bool:
    return not Path(folder, MANIFEST).exists() and any(Path(folder).glob("*idx?-ubyte*"))


def open_data_set(folder: str | os.PathLike[str]) -> Store:
    """A rendered data set of single things, or IDX files."""
    store = IdxStore(folder) if holds_idx_files(folder) else Store(folder)
    refuse_scenes(store.manifest, Path(folder))
    return store
