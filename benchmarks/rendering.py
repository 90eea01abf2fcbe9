"""The whole `render` command against the usual pyrender loop, the cost of a scan's layers, and growth with the count.

Name cases to run only those: python -m benchmarks.rendering bunny scan scan-layers
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.measuring import ROOT, Measured, baseline, outside_data, posewright, print_row
from posecore import Store
from posecore.data.manifest import ObjectManifest
from posecore.drawing.mosaics import psnr_db
from render.dataset.samples import Sampler
from render.drawing.fidelity import Plan
from render.meshes.surface import Surface

SCAN = "scan.ply"
"""It is made from the bunny."""


@dataclass(frozen=True)
class Case:
    mesh: str
    size: int = 28
    count: int = 70_000
    options: str = ""
    compared: int = 200
    """The test images that are drawn again exactly."""


CASES = {
    "bunny": Case("bunny.obj"),
    "many-bunnies": Case("bunny.obj", count=350_000),
    "cow": Case("spot/cow.obj", options="--color"),
    "randomized": Case("spot/cow.obj", options="--color --randomize"),
    "colour": Case("spot/cow.obj", 128, 20_000, "--color"),
    "layers": Case("spot/cow.obj", 128, 7_000, "--color --layers depth mask normals"),
    "cad": Case("featuretype.STL"),
    "benchy": Case("3DBenchy.3mf"),
    "scan": Case(SCAN, compared=60),
    "scan-layers": Case(SCAN, options="--layers depth mask", compared=60),
}


@cache
def pyrender_python() -> Path:
    """pyrender pins an old PyOpenGL, so it gets an environment of its own."""
    python = ROOT / ".venv/pyrender/bin/python"
    if not python.exists():
        subprocess.check_call([sys.executable, "-m", "venv", python.parents[1]])
    subprocess.check_call([python, "-m", "pip", "install", "--quiet", "pyrender==0.1.45", "scipy", "lxml"])
    return python


@cache
def pyrender_rate(mesh: Path, size: int) -> float:
    return baseline("pyrender_loop.py", mesh, size, python=pyrender_python())


def write_scan(path: Path) -> None:
    """The bunny with 1.1 million faces, and a scanner's noise of a tenth of an edge."""
    scan = trimesh.load(outside_data() / "meshes/bunny.obj", force="mesh").subdivide().subdivide()
    edge = np.sqrt(2 * scan.area / len(scan.faces))
    scan.vertices += np.random.default_rng(0).normal(0, edge / 10, scan.vertices.shape)
    scan.export(path)


def against_exact(store: Store, count: int) -> float:
    """The last test images against the same poses drawn as --exact draws them."""
    total = store.manifest.rows
    sampler = Sampler(store.folder, store.manifest_of(ObjectManifest))
    sampler.painters[0].plan = Plan()
    exact = sampler.samples(range(total - count, total))["image"]
    return psnr_db(np.square(exact / 255 - store.split("test")["image"][-count:] / 255).mean())


def run_case(name: str, scratch: Path) -> Measured:
    case = CASES[name]
    mesh = scratch / SCAN if case.mesh == SCAN else outside_data() / "meshes" / case.mesh
    if case.mesh == SCAN and not mesh.exists():
        write_scan(mesh)
    options = "--size", case.size, "--count", case.count, *case.options.split()
    return posewright("render", "--model", mesh, *options, "--out", scratch / name)


def print_case(name: str, run: Measured, scratch: Path) -> None:
    case = CASES[name]
    rate = case.count / run.seconds
    against_peer = "", ""
    if case.mesh != SCAN:  # pyrender would take a minute over it.
        peer = pyrender_rate(outside_data() / "meshes" / case.mesh, case.size)
        against_peer = f"{peer:.0f}", f"{rate / peer:.1f}"
    level = against_exact(Store(scratch / name), case.compared)
    times = f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{rate:,.0f}"
    what = name, case.mesh, case.size, f"{case.count:,}", case.options
    print_row(*what, *times, *against_peer, f"{level:.1f} dB", f"{run.peak_mb:.0f}")


def print_comparisons(runs: dict[str, Measured], scratch: Path) -> None:
    print()
    for more, fewer in (("scan-layers", "scan"), ("many-bunnies", "bunny")):
        if more in runs and fewer in runs:
            wall, cpu = runs[more].seconds / runs[fewer].seconds, runs[more].cpu_seconds / runs[fewer].cpu_seconds
            print(f"{more} takes {wall:.2f} times as long as {fewer}, and {cpu:.2f} times the CPU time.")
    if "bunny" in runs:
        simplified = Surface.load(scratch / "bunny/source/0.simplified.npz")
        trimesh.Trimesh(simplified.positions, simplified.faces).export(scratch / "simplified.ply")
        peer = pyrender_rate(scratch / "simplified.ply", CASES["bunny"].size)
        ratio = CASES["bunny"].count / runs["bunny"].seconds / peer
        print(f"pyrender on the simplified bunny: {peer:.0f} images/s, a ratio of {ratio:.1f}.")


def main() -> None:
    wanted = sys.argv[1:] or list(CASES)
    if not set(wanted) <= set(CASES):
        raise SystemExit(f"The cases are {', '.join(CASES)}.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # A child's peak memory includes its parent's at the fork, so all run before anything is drawn here.
        runs = {name: run_case(name, scratch) for name in CASES if name in wanted}
        figures = "Seconds", "CPU seconds", "Images/s", "pyrender", "Ratio", "PSNR", "Peak MB"
        print_row("Case", "Mesh", "Size", "Count", "Options", *figures, header=True)
        for name, run in runs.items():
            print_case(name, run, scratch)
        print_comparisons(runs, scratch)


if __name__ == "__main__":
    main()
