"""What `inspect` finds in each outside mesh, and how long the whole command takes."""

from benchmarks.measuring import outside_data, posewright, print_row
from render.meshes.loading import find_models


def main() -> None:
    print_row("Mesh", "Faces", "Symmetry", "Seconds", header=True)
    for path in find_models([outside_data() / "meshes"]):
        run = posewright("inspect", path)
        print_row(path.name, f"{run.result['faces']:,}", run.result["symmetry"]["summary"], f"{run.seconds:.1f}")


if __name__ == "__main__":
    main()
