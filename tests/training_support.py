"""What the tests of training share."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from capsnet import TrainConfig
from capsnet.choosing import choose_settings
from capsnet.commands.train import build_objective
from posecore.drawing.mosaics import GUTTER_GREY
from posecore.runs import Run
from posecore.training.checkpoints import load_tensors
from posecore.training.trainer import Trainer

TINY = {"channels": 8, "batch_size": 33, "precision": "fp32"}
TINY_FLAGS = [word for key, value in TINY.items() for word in (f"--{key.replace('_', '-')}", value)]
BRIEF_HAND_FLAGS = ["--batch-size", 4, "--epochs", 0.01, "--modules", 1]


def objective_for(store, **options):
    return build_objective(choose_settings(TrainConfig(**options), store), store)


def table_in(path):
    """The tiles of a picture that `reconstruct` drew, without the labels around them."""
    with Image.open(path) as picture:
        pixels = np.asarray(picture.convert("RGB"), float)
    gutter = (pixels == GUTTER_GREY).all(-1)
    rows, columns = np.flatnonzero(gutter.mean(1) > 0.5), np.flatnonzero(gutter.mean(0) > 0.5)
    return pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def weights(folder):
    return load_tensors(folder / "weights.safetensors")[0]


def log_of(folder):
    return [{k: v for k, v in row.items() if "second" not in k and k != "parts"} for row in Run(folder).metrics()]


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@contextmanager
def interrupting(owner, name):
    """Ctrl-C comes just after the first call of that function."""
    function = getattr(owner, name)

    def interrupted(*arguments):
        function(*arguments)
        raise KeyboardInterrupt

    with patch.object(owner, name, interrupted):
        yield


@contextmanager
def steps_taken():
    """Gives a list that gets the rate of each step."""
    rates, step = [], Trainer.step

    def noted(trainer, batch, rate):
        rates.append(rate)
        return step(trainer, batch, rate)

    with patch.object(Trainer, "step", noted):
        yield rates
