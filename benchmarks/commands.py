"""Every command on a small and a large input, start-up included, and the API's time for one call."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from benchmarks.measuring import ROOT, outside_data, posewright, print_row
from capsnet import PoseEstimator
from render import Renderer

KINECT = "--intrinsics", 363.9, 363.9, 255.4, 206.3, "--left"


def median_seconds(call: Callable[[], object], times: int = 3) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=times))


def python(*arguments: str) -> float:
    return median_seconds(lambda: subprocess.check_output([sys.executable, *arguments]))


def make_inputs() -> None:
    trimesh.creation.box((1, 1, 1)).export("cube.stl")
    scan = trimesh.load_mesh(outside_data() / "meshes/bunny.obj").subdivide().subdivide()
    scan.vertices += np.random.default_rng(0).normal(0, 2e-5, scan.vertices.shape)
    scan.export("scan.ply")
    picture = Image.fromarray(Renderer("bracket", (640, 480), color=True).render(np.eye(3)[[1, 2, 0]])["image"][0])
    picture.save("vga.png")
    picture.resize((4000, 3000)).save("12mp.jpg")
    for name, source, count in (("pictures", Path("vga.png"), 300), ("frames", Path("frame.png"), 300)):
        if name == "frames":
            shutil.copy(sorted((outside_data() / "hands/kinect2").glob("*.png"))[20], source)
        Path(name).mkdir()
        for index in range(count):
            os.link(source, f"{name}/{index}.png")


def main() -> None:
    make_inputs()
    print_row("Command", "Seconds", header=True)
    print_row("`import torch`", f"{python('-c', 'import torch'):.2f}")
    for words in (["--help"], ["predict", "--help"]):
        print_row(f"`{' '.join(words)}`", f"{python(str(ROOT / 'cli.py'), *words):.2f}")
    lines: list[tuple[object, ...]] = [
        *(("predict", name, "--run", "bracket") for name in ("vga.png", "12mp.jpg", "pictures")),
        ("predict", "vga.png", "--run", "bracket", "--refine"),
        *(("predict-hand", name, *KINECT) for name in ("frame.png", "frames")),
        ("predict-hand", "frames", "--no-overlay", *KINECT),
        *(("inspect", name) for name in ("cube.stl", "scan.ply")),
        ("render", "--model", "cube.stl", "--count", 1, "--out", "one"),
        ("render", "--model", "cube.stl", "--count", 10_000, "--out", "cube"),
        ("render", "--model", "cube.stl", "--count", 2000, "--size", 256, "--out", "large"),
        ("render", "--model", "scan.ply", "--count", 10_000, "--out", "scan"),
        ("render", "--model", "scan.ply", "--count", 2000, "--size", 256, "--out", "large-scan"),
        *(("export", "--data", "cube", "--format", form) for form in ("npz", "png", "bop")),
        ("render", "--model", "scan.ply", "--count", 140, "--layers", "depth", "mask", "--out", "layers"),
        ("train-capsnet", "--data", "scan", "--epochs", 0.01),
        ("evaluate", "--run", "runs/scan"),
        ("reconstruct", "--run", "runs/scan"),
        ("export", "--run", "runs/scan", "--format", "onnx"),
    ]
    for line in lines:
        repeats = 3 if str(line[0]).startswith("predict") and "." in str(line[1]) else 1
        seconds = statistics.median(posewright(*line).seconds for _ in range(repeats))
        print_row(f"`{' '.join(map(str, line)).partition(' --out')[0].partition(' --intr')[0]}`", f"{seconds:.2f}")

    started, estimator = time.perf_counter(), PoseEstimator("bracket")
    print_row("`PoseEstimator(run)`", f"{time.perf_counter() - started:.2f}")
    pixels = np.asarray(Image.open("vga.png"))
    box = estimator(pixels, refine=True).box
    print_row("`estimator(pixels, box)`", f"{median_seconds(lambda: estimator(pixels, box), 9):.3f}")
    print_row("The same with `refine=True`", f"{median_seconds(lambda: estimator(pixels, box, refine=True), 9):.3f}")


if __name__ == "__main__":
    os.environ["POSEWRIGHT_TEST_DATA"] = str(outside_data())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
