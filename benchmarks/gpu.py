"""Every figure that needs a card. `make gpu` runs this after the tests that do."""

import os
import tempfile
from pathlib import Path

import torch

from benchmarks import capsnet_speed, hand_speed, scaling
from benchmarks.measuring import outside_data, posewright
from render.gl.context import shared_context


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU. `python cli.py doctor` says why.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; OpenGL on {shared_context().renderer}")
    mesh = outside_data() / "meshes/bunny.obj" if os.environ.get("POSEWRIGHT_TEST_DATA") else "bunny"
    with tempfile.TemporaryDirectory() as scratch:
        start_up, whole = (
            posewright("render", "--model", mesh, "--count", count, "--out", Path(scratch, str(count))).seconds
            for count in (7, 70_000)
        )
    print(f"70,000 images: {whole - start_up:.2f} s, after {start_up:.1f} s of start-up")
    Path("runs").mkdir(exist_ok=True)
    scaling.main(Path("runs/scaling.png"))
    capsnet_speed.main()
    hand_speed.main()


if __name__ == "__main__":
    main()
