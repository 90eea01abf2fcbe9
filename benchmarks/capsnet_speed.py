"""Training speed of the default network, as the command logs it, against the plain implementation."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measuring import baseline, posewright, print_row
from posecore.devices import default_device
from posecore.runs import Run

BATCH, IMAGES = 128, 1400


def main() -> None:
    plain = statistics.median(baseline("plain_capsnet.py", default_device().type) for _ in range(3))
    print_row("Precision", "Images/s", "Plain", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = posewright("render", "--model", "bunny", "--count", IMAGES, "--out", Path(scratch, "data")).result
        for precision, steps in (("auto", 100), ("fp32", 50)):
            out, epochs = Path(scratch, precision), steps * BATCH / data["train"]
            flags = "--epochs", epochs, "--batch-size", BATCH, "--precision", precision
            posewright("train-capsnet", "--data", data["data"], "--out", out, *flags)
            # The first entry includes warming up.
            rates = [row["samples_per_second"] for row in Run(out).metrics() if row["split"] == "train"][1:]
            rate = statistics.median(rates)
            print_row(precision, f"{rate:.0f}", f"{plain:.0f}", f"{rate / plain:.1f}")


if __name__ == "__main__":
    main()
