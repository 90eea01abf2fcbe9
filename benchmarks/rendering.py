"""The whole `render` command against the usual pyrender loop, and how it grows with the count."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.measuring import ROOT, baseline, outside_data, posewright, print_row
from posecore import Store
from posecore.data.manifest import ObjectManifest
from posecore.drawing.mosaics import psnr_db
from render.dataset.samples import Sampler
from render.drawing.fidelity import Plan
from render.meshes.surface import Surface

CASES = [
    ("bunny.obj", 28, 70_000, ()),
    ("spot/cow.obj", 28, 70_000, ("--color",)),
    ("spot/cow.obj", 128, 20_000, ("--color",)),
    ("featuretype.STL", 28, 70_000, ()),
    ("3DBenchy.3mf", 28, 70_000, ()),
    ("spot/cow.obj", 28, 70_000, ("--color", "--randomize")),
    ("spot/cow.obj", 128, 7_000, ("--color", "--layers", "depth", "mask", "normals")),
]
COMPARED = 200


def pyrender_python() -> Path:
    """pyrender pins an old PyOpenGL, so it gets an environment of its own."""
    python = ROOT / ".venv/pyrender/bin/python"
    if not python.exists():
        subprocess.check_call([sys.executable, "-m", "venv", python.parents[1]])
    subprocess.check_call([python, "-m", "pip", "install", "--quiet", "pyrender==0.1.45", "scipy", "lxml"])
    return python


def against_exact(store: Store) -> float:
    """The last test images against the same poses drawn as --exact draws them."""
    total = store.manifest.rows
    sampler = Sampler(store.folder, store.manifest_of(ObjectManifest))
    sampler.painters[0].plan = Plan()
    exact = sampler.samples(range(total - COMPARED, total))["image"]
    return psnr_db(np.square(exact / 255 - store.split("test")["image"][-COMPARED:] / 255).mean())


def main() -> None:
    meshes, python = outside_data() / "meshes", pyrender_python()
    rows, peers = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        for index, (name, size, count, flags) in enumerate(CASES):
            if (name, size) not in peers:
                peers[name, size] = baseline("pyrender_loop.py", meshes / name, size, python=python)
            out = Path(scratch, str(index))
            rows.append(
                posewright("render", "--model", meshes / name, "--size", size, "--count", count, *flags, "--out", out)
            )
        # A child's peak memory includes its parent's at the fork, so this comes before anything is drawn here.
        large = posewright(
            "render", "--model", meshes / CASES[0][0], "--count", 700_000, "--out", Path(scratch, "large")
        )

        simplified = Surface.load(Path(scratch, "0/source/0.simplified.npz"))
        trimesh.Trimesh(simplified.positions, simplified.faces).export(Path(scratch, "simplified.ply"))
        same_mesh = baseline("pyrender_loop.py", Path(scratch, "simplified.ply"), python=python)
        ratio = 70_000 / rows[0].seconds / same_mesh
        print(f"pyrender on the simplified bunny: {same_mesh:.0f} images/s, a ratio of {ratio:.1f}")

        print_row("Mesh", "Size", "Count", "Options", "Images/s", "pyrender", "Ratio", "PSNR", "Peak MB", header=True)
        for index, ((name, size, count, flags), run) in enumerate(zip(CASES, rows, strict=True)):
            rate, peer, level = count / run.seconds, peers[name, size], against_exact(Store(Path(scratch, str(index))))
            figures = f"{rate:,.0f}", f"{peer:.0f}", f"{rate / peer:.1f}", f"{level:.1f} dB", f"{run.peak_mb:.0f}"
            print_row(name, size, f"{count:,}", " ".join(flags), *figures)
    print(
        f"\n70,000 bunnies: {rows[0].seconds:.1f} s, {rows[0].peak_mb:.0f} MB. 700,000: {large.seconds:.1f} s "
        f"({large.seconds / rows[0].seconds:.1f} times), {large.peak_mb:.0f} MB."
    )


if __name__ == "__main__":
    main()
