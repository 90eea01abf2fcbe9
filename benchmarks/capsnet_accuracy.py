"""A preset from mesh to scores. Usage: python -m benchmarks.capsnet_accuracy FOLDER PRESET MESH [MESH ...]"""

import sys
from pathlib import Path

from benchmarks.measuring import outside_data, posewright, print_row


def main(folder: Path, preset: str, names: list[str]) -> None:
    print_row(
        "Mesh",
        "Training",
        "Rotation",
        "Within 15°",
        "Scale",
        "Class",
        "Reconstruction",
        "Refined",
        "Refining",
        header=True,
    )
    for name in names:
        data, run = folder / "datasets" / Path(name).stem, folder / "runs" / f"{Path(name).stem}-{preset}"
        posewright("render", "--model", outside_data() / "meshes" / name, "--out", data)
        trained = posewright("train-capsnet", "--data", data, "--out", run, "--preset", preset)
        plain, refined = (posewright("evaluate", "--run", run, *flags) for flags in ((), ("--refine",)))
        scores = trained.result
        print_row(
            name,
            f"{trained.seconds / 60:.1f} min",
            f"{scores['rotation_median_deg']:.2f}°",
            f"{scores['accuracy_15deg']:.1%}",
            f"{scores['scale_error_median']:.2%}",
            f"{scores['class_accuracy']:.1%}",
            f"{scores['reconstruction_psnr_db']:.1f} dB",
            f"{refined.result['rotation_median_deg']:.2f}°",
            f"{1000 * (refined.seconds - plain.seconds) / scores['count']:.1f} ms",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
