"""Telling an export from other files without a record: an NPZ file, or a folder of releases up to 0.2.0."""

import csv
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from posecore.data.manifest import SPLITS
from posecore.errors import PosewrightError
from posecore.io.files import read_json

MARKER = "posewright-export.txt"
"""It names the format of an exported folder."""
_IDX_FILES = (
    "images-idx3-ubyte",
    "images-idx4-ubyte",
    "labels-idx1-ubyte",
    "rotation-idx3-double",
    "translation-idx2-double",
    "scale-idx1-float",
    "centre_px-idx2-float",
    "depth-idx3-float",
    "mask-idx3-ubyte",
    "normals-idx4-float",
)


def is_exported_npz(path: Path) -> bool:
    """Keras's own archives have no camera and no poses."""
    if not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"x_train.npy", "centre_px_train.npy", "intrinsics.npy"} <= set(archive.namelist())
    return False


def older_export(folder: Path) -> set[str]:
    """The files that the export's own tables name. Where a table is damaged, the rest cannot be told."""
    if not (folder / MARKER).is_file():
        return set()
    names = {MARKER}
    stated = re.search(rb"exported as (\w+)", (folder / MARKER).read_bytes())
    with suppress(OSError, ValueError, LookupError, csv.Error, PosewrightError):
        match stated and stated[1]:
            case b"idx":
                names |= {f"{split}-{name}" for split in ("train", "t10k") for name in _IDX_FILES}
            case b"png":
                names |= _png_files(folder)
            case b"bop":
                names |= _bop_files(folder)
    return {name for name in names if ".." not in name and (folder / name).is_file()}


def _png_files(folder: Path) -> set[str]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as file:
        images = [row["file"] for row in csv.DictReader(file)]
    names = {"labels.csv", "camera.json", *images}
    for layer in ("depth", "mask", "normals"):
        pictures = [image.replace("/image/", f"/{layer}/") for image in images]
        if all((folder / name).is_file() for name in pictures):  # A layer was written for every image, or for none.
            names.update(pictures)
    return names


def _bop_files(folder: Path) -> set[str]:
    names = {"camera.json", "dataset_info.json", "test_targets_bop19.json"}
    for models in ("models", "models_eval"):
        names.add(f"{models}/models_info.json")
        for number in read_json(folder / "dataset_info.json")["models"]:
            stem = f"{models}/obj_{int(number):06d}"
            names.add(f"{stem}.ply")
            if (folder / f"{stem}.ply").is_file() and b"TextureFile" in (folder / f"{stem}.ply").read_bytes()[:200]:
                names.add(f"{stem}.png")
    for split in SPLITS:
        scene = 0
        while (folder / f"{split}/{scene:06d}/scene_gt.json").is_file():
            place = f"{split}/{scene:06d}"
            names |= {f"{place}/{table}.json" for table in ("scene_gt", "scene_camera", "scene_gt_info")}
            for image in map(int, read_json(folder / place / "scene_gt.json")):
                names |= {f"{place}/{kind}/{image:06d}.png" for kind in ("rgb", "gray", "depth")}
                names |= {f"{place}/{kind}/{image:06d}_000000.png" for kind in ("mask", "mask_visib")}
            scene += 1
    return names
