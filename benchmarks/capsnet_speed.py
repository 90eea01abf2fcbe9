"""Training speed of the default network, as the command logs it, against the plain implementation."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measuring import baseline, posewright, print_row, training_rate
from posecore.compute.devices import compute_dtype, default_device

BATCH, IMAGES = 128, 1400


def main() -> None:
    device = default_device()
    # A graph is recorded anew after each validation, so a GPU needs a longer run to show its speed.
    steps = 100 if device.type == "cpu" else 3000
    plain = statistics.median(baseline("plain_capsnet.py", device.type) for _ in range(3))
    with tempfile.TemporaryDirectory() as scratch:
        data = posewright("render", "--model", "bunny", "--count", IMAGES, "--out", Path(scratch, "data")).result
        flags = "--epochs", steps * BATCH / data["train"], "--batch-size", BATCH
        posewright("train-capsnet", "--data", data["data"], "--out", Path(scratch, "run"), *flags)
        rate = training_rate(Path(scratch, "run"))
    print_row("Precision", "Images/s", "Plain", "Ratio", header=True)
    print_row(compute_dtype("auto", device), f"{rate:.0f}", f"{plain:.0f}", f"{rate / plain:.1f}")


if __name__ == "__main__":
    main()
