"""NYU, ICVL and MSRA15, in the folders that their downloads unpack to."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handpose.data.result_files import read_rows, to_camera
from posecore.errors import PosewrightError, require
from posecore.io.console import say
from posecore.io.files import damaged

NYU_JOINTS = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]
MSRA_SUBJECTS = 9


@dataclass(frozen=True)
class Frames:
    paths: list[Path]
    joints_mm: np.ndarray

    @classmethod
    def joined(cls, parts: list["Frames"]) -> "Frames":
        return cls([path for part in parts for path in part.paths], np.concatenate([part.joints_mm for part in parts]))

    def present(self) -> "Frames":
        """Training lists name some images that the downloads lack."""
        there = np.array([path.is_file() for path in self.paths])
        require(there.any(), f"The images are missing: there is no {self.paths[0]}, for example.")
        if not there.all():
            say(f"{(~there).sum():,} listed images are missing and are left out, such as {self.paths[there.argmin()]}.")
        return Frames([path for path, found in zip(self.paths, there, strict=True) if found], self.joints_mm[there])


def recognise(folder: Path) -> tuple[str, Path]:
    """Which data set lies in the folder or directly under it, and its root."""
    require(folder.is_dir(), f"There is no folder {folder}.")
    marks = {"nyu": "t*/joint_data.mat", "icvl": "Testing/test_seq_1.txt", "msra": "P[0-8]/*/joint.txt"}
    for root in (folder, *sorted(path for path in folder.iterdir() if path.is_dir())):
        for name, mark in marks.items():
            if any(root.glob(mark)):
                return name, root
    raise PosewrightError(
        f"{folder} is not a hand data set. Give the folder that `render-hands` wrote, NYU's (with train and test), "
        "ICVL's (with Training and Testing) or MSRA's (with P0 to P8)."
    )


def read_nyu(root: Path, split: str) -> Frames:
    """The first of the three cameras, and the 14 joints that papers report."""
    from scipy.io import loadmat, matlab

    path = root / split / "joint_data.mat"
    require(path.is_file(), f"There is no file {path}.")
    try:
        uvd = loadmat(path, variable_names=["joint_uvd"])["joint_uvd"][0][:, NYU_JOINTS]
    except (ValueError, LookupError, OSError, NotImplementedError, matlab.MatReadError) as error:
        raise damaged(path, repr(error)) from error
    return Frames([root / split / f"depth_1_{n:07d}.png" for n in range(1, len(uvd) + 1)], to_camera(uvd, "nyu"))


def read_icvl(root: Path, split: str) -> Frames:
    """Without the rotated copies, which lie in folders named by their angle."""
    folder = root / ("Training" if split == "train" else "Testing")
    parts = []
    for name in ["labels.txt"] if split == "train" else ["test_seq_1.txt", "test_seq_2.txt"]:
        names, uvd = read_rows(folder / name, 48)
        require(all(names), f"Each line of {folder / name} must start with the path of its image.")
        own = [row for row, each in enumerate(names) if not re.match(r"-?\d{1,3}([-.]\d+)?/", each)]
        parts.append(Frames([folder / "Depth" / names[row] for row in own], to_camera(uvd[own], "icvl")))
    return Frames.joined(parts)


SPLIT_READERS = {"nyu": read_nyu, "icvl": read_icvl}


def read_msra(root: Path, subject: int) -> Frames:
    lists = sorted(root.glob(f"P{subject}/*/joint.txt"))
    require(lists, f"{root} has no labels for subject P{subject}. MSRA has nine, P0 to P8.")
    parts = []
    for path in lists:
        _, joints = read_rows(path, 63, skip=1)
        parts.append(Frames([path.with_name(f"{n:06d}_depth.bin") for n in range(len(joints))], joints * (1, -1, -1)))
    return Frames.joined(parts)


def held_out_frames(name: str, root: Path, fold: int | None) -> Frames:
    if name != "msra":
        return SPLIT_READERS[name](root, "test")
    return Frames.joined([read_msra(root, subject) for subject in (range(MSRA_SUBJECTS) if fold is None else [fold])])
