"""The two formats in which MNIST is passed around: Keras's NPZ and the original IDX."""

import struct
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from posecore.data.manifest import SPLITS, ObjectManifest
from posecore.data.shard_writer import write_npy_header
from posecore.data.store import Column, Store
from posecore.errors import require

_NPZ_NAMES = {"image": "x", "label": "y"}
_IDX_PREFIXES = {"train": "train", "test": "t10k"}
_IDX_FLOATS = {"float16": ("float", ">f4"), "float32": ("float", ">f4"), "float64": ("double", ">f8")}
_IDX_TYPES = {"u1": 0x08, ">f4": 0x0D, ">f8": 0x0E}


def _copy(column: Column, file: IO[bytes], dtype: np.dtype | str) -> None:
    for block in column.blocks():
        file.write(block.astype(dtype, copy=False).data)


def write_npz(store: Store, path: Path) -> None:
    """Streamed, so that it needs no more memory for a larger data set."""
    label_type = np.min_scalar_type(store.manifest_of(ObjectManifest).settings.classes - 1)
    with zipfile.ZipFile(path, "w") as archive:
        for split in SPLITS:
            for name, column in store.split(split).items():
                dtype = label_type if name == "label" else column.dtype
                with archive.open(f"{_NPZ_NAMES.get(name, name)}_{split}.npy", "w", force_zip64=True) as file:
                    write_npy_header(file, dtype, column.shape)
                    _copy(column, file, dtype)
        with archive.open("intrinsics.npy", "w") as file:
            np.save(file, store.manifest_of(ObjectManifest).intrinsics)


def write_idx(store: Store, folder: Path) -> None:
    require(
        store.manifest_of(ObjectManifest).settings.classes <= 256,
        "IDX labels are single bytes: at most 256 classes. Use npz.",
    )
    for split, prefix in _IDX_PREFIXES.items():
        for name, column in store.split(split).items():
            kind, dtype = _IDX_FLOATS.get(column.dtype.name, ("ubyte", "u1"))
            stem = f"{name}s" if name in _NPZ_NAMES else name
            axes = len(column.shape)
            with (folder / f"{prefix}-{stem}-idx{axes}-{kind}").open("wb") as file:
                file.write(struct.pack(f">2xBB{axes}I", _IDX_TYPES[dtype], axes, *column.shape))
                _copy(column, file, dtype)
