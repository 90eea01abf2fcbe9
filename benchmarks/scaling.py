"""Throughput, loss and accuracy against the number of devices. Usage: python -m benchmarks.scaling PICTURE.png

The devices are the GPUs. Without any, they are CPU processes of one core each.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
from matplotlib.ticker import MaxNLocator

from benchmarks.measuring import posewright, print_row, training_rate
from posecore.compute.workers import usable_cores
from posecore.drawing.charts import chart
from posecore.runs import Run


def main(picture: Path) -> None:
    gpus, rows = torch.cuda.device_count(), []
    most = gpus or usable_cores()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    print_row("Devices", "Images/s", "Test loss", "Class accuracy", "Rotation", header=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = posewright("render", "--model", "bunny", "--count", 14_000, "--out", Path(scratch, "data")).result[
            "data"
        ]
        for count in counts:
            run, flags = Path(scratch, str(count)), ("--processes", str(count))
            if gpus:
                flags = "--gpus", ",".join(map(str, range(count)))
            elif hasattr(os, "sched_setaffinity"):
                cores = os.sched_getaffinity(0)
                os.sched_setaffinity(0, sorted(cores)[:count])
            scores = posewright(
                "train-capsnet", "--data", data, "--out", run, "--preset", "quick", "--epochs", 3, *flags
            )
            if not gpus and hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(0, cores)
            accuracy, angle = scores.result["class_accuracy"], scores.result["rotation_median_deg"]
            rows.append((training_rate(run), Run(run).metrics()[-1]["loss"], accuracy))
            print_row(count, f"{rows[-1][0]:,.0f}", f"{rows[-1][1]:.3f}", f"{accuracy:.1%}", f"{angle:.1f}°")
    titles = "Images a second", "Test loss", "Class accuracy"
    with chart(picture, 9, 2.8) as figure:
        for axes, title, values in zip(figure.subplots(1, 3), titles, zip(*rows, strict=True), strict=True):
            axes.plot(counts, values, "o-")
            axes.set(title=title, xlabel="GPUs" if gpus else "CPU processes", ylim=(0, 1.1 * max(values)))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
