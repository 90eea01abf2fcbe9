"""The paper's ablations on rendered hands. Usage: python -m benchmarks.hand_ablations DATA FOLDER [EPOCHS]

Variants of the network are trained briefly and equally. Variants of the voting use the bundled weights.
"""

import sys
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

from benchmarks.measuring import posewright, print_row
from handpose import HandEstimator
from handpose.commands.evaluate import stored_estimates
from handpose.config import Voting
from posecore import Store

NETWORKS = {
    "Direct regression alone": ("--method", "regression"),
    "One module, offsets": ("--modules", 1, "--method", "offsets"),
    "One module, unit vectors": ("--modules", 1),
    "Two modules, unit vectors": (),
}
VOTES = (5, 15, 25, 35, 45, 55)


def main(data: Path, folder: Path, epochs: str = "0.3") -> None:
    store = Store(data)

    def error(estimator: HandEstimator, voting: Voting) -> str:
        estimator.voting = voting
        estimates, truth = stored_estimates(estimator, store)
        return f"{np.linalg.norm(estimates - truth, axis=-1).mean():.2f}"

    bundled = HandEstimator()
    bare = replace(bundled.voting, fallback_mm=inf, components=0)
    print_row("Network", "Mean error (mm)", header=True)
    for index, (name, flags) in enumerate(NETWORKS.items()):
        others = "--regressor-epochs", 0, "--detector-epochs", 0
        posewright("train-handpose", "--data", data, "--out", folder / str(index), "--epochs", epochs, *others, *flags)
        print_row(name, error(HandEstimator(folder / str(index)), bare))

    paper = Voting()
    print_row("After voting", "Mean error (mm)", header=True)
    for name, voting in {
        "As bundled": bundled.voting,
        "Votes alone": bare,
        "With the paper's fall-back": replace(bare, fallback_mm=paper.fallback_mm),
        "With the paper's constraint": replace(bare, components=paper.components),
        "With both": replace(paper, votes=bare.votes),
        "The regressor alone": replace(bare, fallback_mm=0),
    }.items():
        print_row(name, error(bundled, voting))
    print_row("Votes", *VOTES, header=True)
    for weighted in (True, False):
        errors = [error(bundled, replace(bare, votes=votes, weighted=weighted)) for votes in VOTES]
        print_row("Weighted" if weighted else "Unweighted", *errors)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
