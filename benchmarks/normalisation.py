"""The `quick` preset with and without normalisation, on kinds of data where that might not help.

Usage: python -m benchmarks.normalisation FOLDER [CASE ...]
"""

import sys
from pathlib import Path

from benchmarks.measuring import outside_data, posewright, print_row

CASES = {
    "goblet": ("Goblet, continuous symmetry", ["goblet.stl"], ""),
    "wingnut": ("Wing nut, twofold symmetry", ["wingnut.obj"], ""),
    "colour": ("Cow in colour", ["spot/cow.obj"], "--color"),
    "models": ("Three models", ["bunny.obj", "fish.obj", "featuretype.STL"], ""),
    "sweep": ("Bunny in steps of 10° and 15°", ["bunny.obj"], "--yaw 0 360 10 --pitch 0 60 15 --scale 0.7 1 0.1"),
    "cut": ("Bunny cut by the frame", ["bunny.obj"], "--scale 1 1.8 --shift 5"),
}


def main(folder: Path, names: list[str]) -> None:
    print_row("Data", "Recipe", "Rotation", "Within 15°", "Scale", "Class", "Reconstruction", header=True)
    for name in names or CASES:
        title, meshes, options = CASES[name]
        data, paths = folder / "datasets" / name, [outside_data() / "meshes" / mesh for mesh in meshes]
        posewright("render", "--model", *paths, *options.split(), "--out", data)
        for recipe, flags in (("normalised", ()), ("plain", ("--plain",))):
            run = folder / "runs" / f"{name}-{recipe}"
            scores = posewright("train-capsnet", "--data", data, "--out", run, "--preset", "quick", *flags).result
            print_row(
                title,
                recipe,
                f"{scores['rotation_median_deg']:.2f}°",
                f"{scores['accuracy_15deg']:.1%}",
                f"{scores['scale_error_median']:.2%}",
                f"{scores['class_accuracy']:.1%}",
                f"{scores['reconstruction_psnr_db']:.1f} dB",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
