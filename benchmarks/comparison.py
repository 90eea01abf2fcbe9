"""Networks after equally many samples, inside the ranges that they were trained on and outside them.

Usage: python -m benchmarks.comparison FOLDER [EPOCHS]
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import outside_data, posewright, print_row
from capsnet import TrainedCapsNet
from posecore import Store
from posecore.data.loader import unit_images
from posecore.geometry.rotations import angle_between

NETWORKS = {
    "CapsNet, 3 passes": ("--preset", "default"),
    "CapsNet, 1 pass": ("--preset", "default", "--routing-passes", 1),
    "CapsNet, 3 passes, --plain": ("--preset", "default", "--plain"),
    "Deep CapsNet": ("--preset", "deep"),
    "Plain CNN": ("--preset", "cnn"),
}
Ranges = dict[str, tuple[float, ...]]
TRAINED_ON: Ranges = {"roll": (-60, 60), "scale": (0.6, 0.75), "shift": (0,)}
TESTS: dict[str, Ranges] = {
    "Inside": {},
    "Rolled 60° to 90°": {"roll": (60, 90)},
    "Scale 0.8 to 0.95": {"scale": (0.8, 0.95)},
    "Shifted up to 3 px": {"shift": (3,)},
}


def rendered(folder: Path, ranges: Ranges, *flags: object) -> Path:
    words = [word for name, values in (TRAINED_ON | ranges).items() for word in (f"--{name}", *values)]
    posewright("render", "--model", outside_data() / "meshes/bunny.obj", "--out", folder, *words, *flags)
    return folder


def nearest_image(data: Path, test: Path, run: Path) -> float:
    """The median error of taking the pose of the training image with the least squared difference, when all are
    normalised as the run does it."""
    normaliser = TrainedCapsNet(run, "cpu").normaliser
    assert normaliser is not None
    known, unknown = Store(data).split("train"), Store(test).split("test")
    (a, known_frames), (b, frames) = (
        normaliser(unit_images(torch.from_numpy(each["image"][:]))) for each in (known, unknown)
    )
    nearest = torch.cat([torch.cdist(block, a.flatten(1)).argmin(1) for block in b.flatten(1).split(500)])
    estimates = (frames.turn @ known_frames.turn[nearest].mT).numpy() @ known["rotation"][nearest.numpy()]
    return float(np.degrees(np.median(angle_between(estimates, unknown["rotation"][:]))))


def main(folder: Path, epochs: float) -> None:
    data = rendered(folder / "data", {})
    tests = [
        rendered(folder / f"test-{i}", each, "--count", 7000, "--seed", 1) for i, each in enumerate(TESTS.values())
    ]
    os.environ["OMP_NUM_THREADS"] = "1"  # Threads that wait for each other would count as CPU time.
    print_row("Method", "CPU time", *TESTS, header=True)
    for index, (name, flags) in enumerate(NETWORKS.items()):
        run = folder / f"run-{index}"
        trained = posewright("train-capsnet", "--data", data, *flags, "--epochs", epochs, "--out", run)
        errors = [posewright("evaluate", "--run", run, "--data", test).result["rotation_median_deg"] for test in tests]
        print_row(name, f"{trained.cpu_seconds:.0f} s", *(f"{error:.2f}°" for error in errors))
    print_row("Nearest training image", "", *(f"{nearest_image(data, test, folder / 'run-0'):.2f}°" for test in tests))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0.5)
