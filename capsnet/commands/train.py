"""The `train-capsnet` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from capsnet.commands import evaluate as evaluation
from capsnet.commands import reconstruct as reconstruction
from capsnet.config import MOST_PRESET_EPOCHS, PRESETS, SMALLEST_IMAGE, Preset, TrainConfig
from capsnet.learning.crops import BoxCrop, suits_crops
from capsnet.learning.objective import ClassObjective, PoseObjective, network_input
from capsnet.network.model import Architecture, build_network
from capsnet.run_settings import RUN_KIND, CapsNetRunSettings
from capsnet.trained import TrainedCapsNet
from posecore.config import Recipe
from posecore.data.idx import open_data_set
from posecore.data.loader import Loader
from posecore.data.manifest import IdxManifest, ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.errors import explained_os_errors, require
from posecore.io.console import say
from posecore.io.files import Json
from posecore.runs import MESHES, Run, claim_run, find_data_set
from posecore.training.launch import World, finish_run, launch
from posecore.training.trainer import Trainer
from render.config import RenderConfig
from render.models.object_model import copy_models

VALIDATION_SAMPLES = 1024
LARGEST_NATIVE_IMAGE, LARGEST_DEEP_IMAGE = 32, 48
MAX_TRANSFORM_VALUES = 250_000_000


@explained_os_errors()
def train(config: TrainConfig) -> Json:
    """Train, or continue, the run that `config` describes, and score it on the test split."""
    return launch(partial(_train, config), config)


def find_data(config: TrainConfig) -> Path:
    if found := config.data or find_data_set(ObjectManifest):
        return Path(found)
    from render.commands.render import render_dataset
    from render.meshes.loading import bundled_models

    say("There is no data set under datasets/, so the bundled bunny is rendered first.")
    return Path(render_dataset(RenderConfig((str(bundled_models()["bunny"]),), shard="0/1"))["data"])


def choose_preset(config: TrainConfig, store: Store) -> Preset:
    if isinstance(store.manifest, IdxManifest):
        require(
            config.preset in ("auto", "sabour"),
            f"{store.folder} holds IDX files, which have classes but no poses. Use --preset sabour.",
        )
        return PRESETS["sabour"]
    fitting = "deep" if store.manifest_of(ObjectManifest).settings.randomize else "default"
    return PRESETS[fitting if config.preset == "auto" else config.preset]


def choose_architecture(config: TrainConfig, preset: Preset, manifest: ObjectManifest | IdxManifest) -> Architecture:
    height, width, *colours = manifest.fields["image"].shape
    if preset.body == "paper":
        native = height == width and SMALLEST_IMAGE <= width <= LARGEST_NATIVE_IMAGE
        size = width if native else Architecture.image_size
    else:
        size = min(max(height, width, SMALLEST_IMAGE), LARGEST_DEEP_IMAGE)
    architecture = Architecture(
        image_size=config.image_size or size,
        colours=colours[0] if colours else 1,
        classes=manifest.settings.classes,
        channels=config.channels or preset.channels,
        routing_passes=config.routing_passes,
        body=preset.body,
        poses=preset.poses,
        pose_heads=len(manifest.models) if preset.poses and isinstance(manifest, ObjectManifest) else 1,
    )
    require(
        architecture.transform_values <= MAX_TRANSFORM_VALUES,
        f"Routing would need {architecture.transform_values:,} weights, and the limit is {MAX_TRANSFORM_VALUES:,}. "
        "Lower --image-size or --channels, or use fewer classes.",
    )
    return architecture


def choose_recipe(config: TrainConfig, preset: Preset, samples: int) -> Recipe:
    epochs = min(max(preset.samples / samples, 1), MOST_PRESET_EPOCHS)
    recipe = Recipe(epochs, preset.batch_size, preset.learning_rate)
    if not preset.poses:
        recipe = replace(recipe, decay_to=0.05, betas=(0.9, 0.999))
    elif preset.body != "paper":
        recipe = replace(recipe, orthogonal=True, weight_decay=0.05)
    return config.adjust(recipe)


def choose_settings(config: TrainConfig, store: Store) -> CapsNetRunSettings:
    preset = choose_preset(config, store)
    manifest = store.manifest if isinstance(store.manifest, IdxManifest) else store.manifest_of(ObjectManifest)
    require(manifest.splits["test"], f"{store.folder} has no test images. Render it with a higher --count.")
    in_clutter = (
        isinstance(manifest, ObjectManifest) and manifest.settings.randomize and suits_crops(manifest.settings.camera)
    )
    return CapsNetRunSettings(
        **vars(choose_recipe(config, preset, manifest.splits["train"])),
        data=manifest.identity,
        seed=config.seed,
        architecture=choose_architecture(config, preset, manifest),
        box_crop=BoxCrop() if in_clutter and preset.body != "paper" else None,
    )


def build_objective(settings: CapsNetRunSettings, store: Store) -> ClassObjective | PoseObjective:
    architecture = settings.architecture
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        network = build_network(architecture)
    images = store.split("train")["image"]
    some = images[np.arange(min(len(images), 256, 1 + 2**24 // int(np.prod(images.shape[1:]))))]
    network.start_decoder_at(network_input(torch.from_numpy(some), architecture.drawn_size).mean(0))
    return PoseObjective(network, store, settings.box_crop) if architecture.poses else ClassObjective(network)


def _train(config: TrainConfig, world: World) -> Json:
    store = open_data_set(world.on_leader(partial(find_data, config)))
    settings, splits = choose_settings(config, store), store.manifest.splits
    folder = Path(config.out or Path("runs", store.folder.resolve().name))
    outputs = [MESHES, *evaluation.PICTURES, *reconstruction.PICTURES]

    def fit(run: Run) -> None:
        objective = build_objective(settings, store)
        training, validation = (
            Loader({name: store.split(split)[name] for name in objective.fields}, world.device, rows)
            for split, rows in (("train", None), ("test", np.arange(min(splits["test"], VALIDATION_SAMPLES))))
        )
        Trainer(objective, settings, config, world).fit(run, training, validation)

    @contextmanager
    def claim() -> Iterator[Run]:
        with claim_run(folder, RUN_KIND, settings, store, outputs, overwrite=config.overwrite) as run:
            if settings.architecture.poses:
                copy_models(store.folder / SOURCE, store.manifest_of(ObjectManifest).models, folder / MESHES)
            yield run

    return finish_run(
        world, claim(), fit, lambda _: evaluation.report_on(TrainedCapsNet(folder, world.device), store, folder)
    )
