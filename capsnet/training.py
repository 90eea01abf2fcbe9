"""The `train-capsnet` command."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from capsnet import evaluation, reconstruction
from capsnet.config import MOST_PRESET_EPOCHS, PRESETS, SMALLEST_IMAGE, TrainConfig
from capsnet.model import Architecture, CapsNet
from capsnet.objective import FIELDS, PoseObjective, network_input
from capsnet.trained import KIND, TrainedCapsNet
from posecore.config import Recipe
from posecore.console import say
from posecore.errors import explained_os_errors, require
from posecore.files import Json
from posecore.launch import World, finish_run, launch
from posecore.loader import Loader
from posecore.runs import Run, claim_run, find_data_set
from posecore.store import Store
from posecore.trainer import Trainer
from render.config import RenderConfig

VALIDATION_SAMPLES = 1024
LARGEST_NATIVE_IMAGE = 32
MAX_TRANSFORM_VALUES = 250_000_000


@explained_os_errors()
def train(config: TrainConfig) -> Json:
    """Train, or continue, the run that `config` describes, and score it on the test split."""
    return launch(partial(_train, config), config)


def find_data(config: TrainConfig) -> Path:
    if found := config.data or find_data_set("objects"):
        return Path(found)
    from render.generate import render_dataset
    from render.meshes.loading import bundled_models

    say("There is no data set under datasets/, so the bundled bunny is rendered first.")
    return Path(render_dataset(RenderConfig((str(bundled_models()["bunny"]),), shard="0/1"))["data"])


def choose_architecture(config: TrainConfig, manifest: Json) -> Architecture:
    height, width, *colours = manifest["fields"]["image"]["shape"]
    native = height == width and SMALLEST_IMAGE <= width <= LARGEST_NATIVE_IMAGE
    architecture = Architecture(
        image_size=config.image_size or (width if native else Architecture.image_size),
        colours=colours[0] if colours else 1,
        classes=manifest["settings"]["classes"],
        channels=config.channels or PRESETS[config.preset].channels,
        routing_passes=config.routing_passes,
    )
    require(
        architecture.transform_values <= MAX_TRANSFORM_VALUES,
        f"Routing would need {architecture.transform_values:,} weights, and the limit is {MAX_TRANSFORM_VALUES:,}. "
        "Lower --image-size or --channels, or use fewer classes.",
    )
    return architecture


def choose_recipe(config: TrainConfig, samples: int) -> Recipe:
    preset = PRESETS[config.preset]
    epochs = min(max(preset.samples / samples, 1), MOST_PRESET_EPOCHS)
    return config.adjust(Recipe(epochs, preset.batch_size, preset.learning_rate))


def build_objective(architecture: Architecture, store: Store, seed: int) -> PoseObjective:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = CapsNet(architecture)
    images = store.split("train")["image"]
    some = images[np.arange(min(len(images), 256, 1 + 2**24 // int(np.prod(images.shape[1:]))))]
    network.start_decoder_at(network_input(torch.from_numpy(some), architecture.image_size).mean(0))
    return PoseObjective(network, store.manifest)


def _train(config: TrainConfig, world: World) -> Json:
    store = Store(world.on_leader(partial(find_data, config)))
    splits = store.manifest["splits"]
    store.require_kind("objects")
    require(splits["test"], f"{store.folder} has no test images. Render it with a higher --count.")
    architecture, recipe = choose_architecture(config, store.manifest), choose_recipe(config, splits["train"])
    folder = Path(config.out or Path("runs", store.folder.resolve().name))
    settings = {"architecture": asdict(architecture), **asdict(recipe), "seed": config.seed}
    pictures = [*evaluation.PICTURES, *reconstruction.PICTURES]

    def fit(run: Run) -> None:
        training, validation = (
            Loader({name: store.split(split)[name] for name in FIELDS}, world.device, rows)
            for split, rows in (("train", None), ("test", np.arange(min(splits["test"], VALIDATION_SAMPLES))))
        )
        Trainer(build_objective(architecture, store, config.seed), recipe, config, world).fit(run, training, validation)

    claim = claim_run(folder, KIND, settings, store, pictures, overwrite=config.overwrite)
    return finish_run(
        world, claim, fit, lambda _: evaluation.report_on(TrainedCapsNet(folder, world.device), store, folder)
    )
