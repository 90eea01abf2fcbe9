"""What the tests of training share."""

from capsnet import TrainConfig
from capsnet.choosing import choose_settings
from capsnet.commands.train import build_objective
from posecore.runs import Run
from posecore.training.checkpoints import load_tensors

TINY = {"channels": 8, "batch_size": 33, "precision": "fp32"}
TINY_FLAGS = [word for key, value in TINY.items() for word in (f"--{key.replace('_', '-')}", value)]


def objective_for(store, **options):
    return build_objective(choose_settings(TrainConfig(**options), store), store)


def weights(folder):
    return load_tensors(folder / "weights.safetensors")[0]


def log_of(folder):
    return [{k: v for k, v in row.items() if "second" not in k and k != "parts"} for row in Run(folder).metrics()]
