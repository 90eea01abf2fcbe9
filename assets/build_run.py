"""Bundles a finished hand run: its matrices in half precision, and its description without absolute paths.

Usage: python assets/build_hand_run.py runs/hands
"""

import sys
from pathlib import Path

from posecore.checkpoints import load_tensors, save_tensors
from posecore.files import write_json
from posecore.runs import DESCRIPTION, WEIGHTS, Run

FOLDER = Path(__file__).parent / "hand_run"

if __name__ == "__main__":
    run = Run(sys.argv[1])
    run.require_finished("handpose")
    FOLDER.mkdir(exist_ok=True)
    weights = load_tensors(run.folder / WEIGHTS)[0]
    halved = {name: values.half() for name, values in weights.items() if values.ndim > 1 and name.endswith("weight")}
    save_tensors(FOLDER / WEIGHTS, weights | halved)
    run.description["data"]["places"] = ["../../datasets/hands"]
    write_json(FOLDER / DESCRIPTION, run.description)
