"""The community's files of labels and predictions: a line for each frame, with u v d for each joint."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.io.console import say
from posecore.io.depth import CAMERAS
from posecore.io.files import replacing

_SEPARATORS = str.maketrans(',;"', "   ")
"""Spreadsheets write these between and around the cells."""
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def read_rows(path: Path, values: int, skip: int = 0) -> tuple[list[str], np.ndarray]:
    """The name that each line starts with (empty if none), and its numbers (lines, values / 3, 3)."""
    require(path.is_file(), f"There is no file {path}.")
    names, rows = [], []
    for number, line in enumerate(path.read_text("utf-8-sig", "surrogateescape").split("\n")[skip:], skip + 1):
        words = line.translate(_SEPARATORS).split()
        if not words or words[0].startswith("#"):
            continue
        name_words = words[:-values]
        if name_words and _NUMBER.fullmatch(name_words[-1]):  # One number too many is no name.
            name_words = []
        try:
            row = np.array(words[len(name_words) :], float)
        except ValueError as error:
            raise PosewrightError(
                f"Line {number} of {path} is not a name and {values} numbers, separated by spaces or commas ({error})."
            ) from error
        require(
            len(row) == values,
            f"Line {number} of {path} has {len(row)} numbers, and {values // 3} joints need {values}. Check that the "
            "file is whole, is for this data set, and writes decimals with a point.",
        )
        require(np.isfinite(row).all(), f"Line {number} of {path} has a number that is not finite.")
        names.append(" ".join(name_words).replace("\\", "/"))
        rows.append(row)
    require(rows, f"{path} has no rows of joints.")
    return names, np.reshape(rows, (len(rows), -1, 3))


def read_paired_rows(labels: Path, predictions: Path, values: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of both files, in the labels' order. They are paired by name if both files have names."""
    true_names, truth = read_rows(labels, values)
    names, estimates = read_rows(predictions, values)
    if any(true_names) and any(names) and names != true_names:
        partly_named = predictions if all(true_names) else labels
        require(all(true_names + names), f"Only some rows of {partly_named} have names. Give all a name, or none.")
        for path, own, other_path, other in (
            (labels, true_names, predictions, set(names)),
            (predictions, names, labels, set(true_names)),
        ):
            name, times = Counter(own).most_common(1)[0]
            require(times == 1, f"{path} has {times} rows named {name}, so the rows cannot be paired by name.")
            if unpaired := [name for name in own if name not in other]:
                raise PosewrightError(
                    f"{other_path} has no row for {len(unpaired):,} of the names in {path}, such as {unpaired[0]}. "
                    "Both must name the same frames."
                )
        row_of = {name: row for row, name in enumerate(names)}
        return truth, estimates[[row_of[name] for name in true_names]]
    require(
        len(truth) == len(estimates),
        f"{labels} has {len(truth):,} frames, {predictions} {len(estimates):,}. They must match.",
    )
    if any(true_names) != any(names):
        say("Only one of the files names its rows, so they are paired in their order.")
    return truth, estimates


def to_camera(uvd: np.ndarray, dataset: str) -> np.ndarray:
    return CAMERAS[dataset].unproject(uvd[..., :2], uvd[..., 2:])


def write_results(path: Path, joints_mm: np.ndarray, dataset: str) -> None:
    uvd = np.concatenate([CAMERAS[dataset].project(joints_mm), joints_mm[..., 2:]], -1)
    with replacing(path) as file:
        np.savetxt(file, uvd.reshape(len(uvd), -1), "%.3f")
