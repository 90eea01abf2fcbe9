"""Whole depth frames to joints, one at a time, and training speed, against the plain implementation."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.hand_accuracy import KINECT
from benchmarks.measuring import baseline, outside_data, posewright, print_row, training_rate
from handpose import HandEstimator, read_depth
from posecore.compute.devices import default_device
from posecore.compute.memory import keep_freed_memory

CLOUDS = 400


def main() -> None:
    keep_freed_memory()
    frames = [read_depth(path).depth for path in sorted((outside_data() / "hands/kinect2").glob("*.png"))]
    device = default_device().type
    plain = {
        mode: statistics.median(baseline("plain_p2p.py", mode, device) for _ in range(3)) for mode in ("infer", "train")
    }
    print_row("Preset", "Frame to joints", "Ratio", "Training", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = posewright("render-hands", "--count", CLOUDS, "--out", Path(scratch, "data")).result
        for preset, clouds in (("paper", 35 * 32), ("compact", 100 * 64)):
            run = Path(scratch, preset)
            flags = (
                "--epochs",
                clouds * (1 if device == "cpu" else 24) / data["train"],
                "--regressor-epochs",
                0.01,
                "--detector-epochs",
                0.01,
            )
            posewright("train-handpose", "--data", data["data"], "--out", run, "--preset", preset, *flags)
            rate = training_rate(run / "stages/stacks")

            # The bundled detector cuts out real hands, so that the clouds are those of real use.
            estimator, seconds = HandEstimator(), []
            if preset == "paper":
                detector, estimator = estimator.detector, HandEstimator(run)
                estimator.detector = detector
            for depth in 3 * frames:
                started = time.perf_counter()
                estimator(depth, KINECT, left=True, insist=True)
                seconds.append(time.perf_counter() - started)
            latency = statistics.median(seconds)
            ratios = f"{1 / latency / plain['infer']:.1f}", f"{rate / plain['train']:.1f}"
            print_row(preset, f"{1000 * latency:.1f} ms", ratios[0], f"{rate:.1f} clouds/s", ratios[1])
    print_row("plain", f"{1000 / plain['infer']:.0f} ms", "", f"{plain['train']:.1f} clouds/s", "")


if __name__ == "__main__":
    main()
