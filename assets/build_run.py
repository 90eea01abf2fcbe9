"""Bundles a finished run: its matrices in half precision, its meshes, and its description without absolute paths.

Usage: python assets/build_run.py runs/hands hand_run
"""

import shutil
import sys
from pathlib import Path

from posecore.io.files import read_json, remove, write_json
from posecore.runs import DESCRIPTION, MESHES, WEIGHTS, Run
from posecore.training.checkpoints import load_tensors, save_tensors

if __name__ == "__main__":
    run, folder = Run(sys.argv[1]), Path(__file__).parent / sys.argv[2]
    weights = load_tensors(run.folder / WEIGHTS)[0]
    remove(folder)
    folder.mkdir()
    halved = {name: values.half() for name, values in weights.items() if values.ndim > 1 and name.endswith("weight")}
    save_tensors(folder / WEIGHTS, weights | halved)
    if (run.folder / MESHES).exists():
        shutil.copytree(run.folder / MESHES, folder / MESHES)
    description = read_json(run.folder / DESCRIPTION)
    description["data"]["places"] = [f"../../datasets/{run.folder.name}"]
    write_json(folder / DESCRIPTION, description)
