"""The `demo` command: the whole path, small enough for a few minutes."""

from pathlib import Path

from capsnet.commands.reconstruct import reconstruct
from capsnet.commands.train import train
from capsnet.config import DemoConfig, ReconstructConfig, TrainConfig
from posecore.compute.devices import choose_device
from posecore.io.files import Json
from render.commands.render import render_dataset
from render.config import RenderConfig
from render.meshes.loading import bundled_models

# Not under datasets/, where it would make a second candidate for `train-capsnet` without --data.
FOLDER = Path("runs", "demo")


def demo(config: DemoConfig) -> Json:
    choose_device(config.device)  # A wrong one is refused before the rendering.
    data = render_dataset(RenderConfig((str(bundled_models()["bunny"]),), out=FOLDER / "data", shard="0/1"))
    scores = train(TrainConfig(data=FOLDER / "data", out=FOLDER / "run", preset="quick", device=config.device))
    pictures = reconstruct(ReconstructConfig(FOLDER / "run", device=config.device))
    return scores | {"contact_sheet": data["contact_sheet"]} | pictures
