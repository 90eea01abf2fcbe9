"""Training speed of the default network, as the command logs it, against the plain implementation."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measuring import baseline, posewright, print_row, training_rate
from posecore.compute.devices import default_device

BATCH, IMAGES = 128, 1400


def main() -> None:
    # A graph is recorded anew after each validation, so a GPU needs a longer run to show its speed.
    longer = 1 if default_device().type == "cpu" else 30
    plain = statistics.median(baseline("plain_capsnet.py", default_device().type) for _ in range(3))
    print_row("Precision", "Images/s", "Plain", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = posewright("render", "--model", "bunny", "--count", IMAGES, "--out", Path(scratch, "data")).result
        for precision, steps in (("auto", 100), ("fp32", 50)):
            out, epochs = Path(scratch, precision), longer * steps * BATCH / data["train"]
            flags = "--epochs", epochs, "--batch-size", BATCH, "--precision", precision
            posewright("train-capsnet", "--data", data["data"], "--out", out, *flags)
            rate = training_rate(out)
            print_row(precision, f"{rate:.0f}", f"{plain:.0f}", f"{rate / plain:.1f}")


if __name__ == "__main__":
    main()
