"""The community's files of labels and predictions: a line for each frame, with u v d for each joint."""

from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.io.depth import INTRINSICS
from posecore.io.files import replacing


def read_rows(path: Path, values: int, skip: int = 0) -> tuple[list[str], np.ndarray]:
    """The name that each line starts with (empty if none), and its numbers (lines, values / 3, 3)."""
    require(path.is_file(), f"There is no file {path}.")
    names, rows = [], []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n")[skip:], skip + 1):
        words = line.replace(",", " ").split()
        if not words or words[0].startswith("#"):
            continue
        named = len(words) == values + 1 and not words[0].lstrip("+-").replace(".", "", 1).isdigit()
        try:
            row = np.array(words[named:], float)
        except ValueError as error:
            raise PosewrightError(f"Line {number} of {path} is not a row of numbers ({error}).") from error
        require(
            len(row) == values,
            f"Line {number} of {path} has {len(row)} numbers, and {values // 3} joints need {values}. Check that the "
            "file is whole, is for this data set, and writes decimals with a point.",
        )
        require(np.isfinite(row).all(), f"Line {number} of {path} has a number that is not finite.")
        names.append(words[0] if named else "")
        rows.append(row)
    require(rows, f"{path} has no rows of joints.")
    return names, np.reshape(rows, (len(rows), -1, 3))


def to_camera(uvd: np.ndarray, dataset: str) -> np.ndarray:
    fx, fy, cx, cy = INTRINSICS[dataset]
    return np.concatenate([(uvd[..., :2] - (cx, cy)) / (fx, fy) * uvd[..., 2:], uvd[..., 2:]], -1)


def write_results(path: Path, joints_mm: np.ndarray, dataset: str) -> None:
    fx, fy, cx, cy = INTRINSICS[dataset]
    uvd = np.concatenate([joints_mm[..., :2] / joints_mm[..., 2:] * (fx, fy) + (cx, cy), joints_mm[..., 2:]], -1)
    with replacing(path) as file:
        np.savetxt(file, uvd.reshape(len(uvd), -1), "%.3f")
