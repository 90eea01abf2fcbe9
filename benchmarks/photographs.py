"""The default recipe from mesh to poses in LINEMOD-Occluded. Usage: python -m benchmarks.photographs FOLDER"""

import csv
import statistics
import sys
from pathlib import Path

from benchmarks.measuring import outside_data, posewright, print_row, training_minutes

OBJECTS = {"duck": 9, "can": 5}


def main(folder: Path) -> None:
    photographs = outside_data() / "lmo"
    columns = "Instances", "Within 15°", "Median", "ADD", "MSSD", "MSPD", "Time"
    print_row("Object", "Training", "Visible", "Refined", *columns, header=True)
    for name, number in OBJECTS.items():
        mesh = photographs / f"models/obj_{number:06d}.ply"
        data, run = folder / "datasets" / mesh.stem, folder / "runs" / mesh.stem
        posewright("render", "--model", mesh, "--color", "--randomize", "--out", data)
        posewright("train-capsnet", "--data", data, "--out", run)
        for least, flags in ((0.9, ()), (0.9, ("--refine",)), (0.1, ()), (0.1, ("--refine",))):
            scores = posewright("evaluate", "--run", run, "--data", photographs, "--min-visible", least, *flags).result
            with Path(scores["results"]).open() as table:
                seconds = statistics.median(float(row["time"]) for row in csv.DictReader(table))
            print_row(
                *(name, f"{training_minutes(run):.0f} min", f"{least:.0%}", "yes" if flags else "no", scores["count"]),
                *(f"{scores['accuracy_15deg']:.0%}", f"{scores['rotation_median_deg']:.1f}°"),
                *(f"{scores[key]:.0%}" for key in ("add_recall", "mssd_average_recall", "mspd_average_recall")),
                f"{1000 * seconds:.0f} ms",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
