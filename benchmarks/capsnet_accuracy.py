"""The default recipe from mesh to scores. Usage: python -m benchmarks.capsnet_accuracy FOLDER [MESH ...]"""

import sys
from pathlib import Path

from benchmarks.measuring import outside_data, posewright, print_row


def main(folder: Path, names: list[str]) -> None:
    print_row("Mesh", "Training", "Rotation", "Within 15°", "Scale", "Class", "Reconstruction", header=True)
    for name in names:
        data, run = folder / "datasets" / Path(name).stem, folder / "runs" / Path(name).stem
        posewright("render", "--model", outside_data() / "meshes" / name, "--out", data)
        trained = posewright("train-capsnet", "--data", data, "--out", run)
        scores = trained.result
        print_row(
            name,
            f"{trained.seconds / 60:.1f} min",
            f"{scores['rotation_median_deg']:.2f}°",
            f"{scores['accuracy_15deg']:.1%}",
            f"{scores['scale_error_median']:.2%}",
            f"{scores['class_accuracy']:.1%}",
            f"{scores['reconstruction_psnr_db']:.1f} dB",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["bunny.obj", "spot/cow.obj"])
