"""From the options of `train-capsnet` and the data set to a run's settings."""

from dataclasses import replace

import numpy as np
import torch

from capsnet.config import MOST_NORMALISED_EPOCHS, MOST_PRESET_EPOCHS, PRESETS, SMALLEST_IMAGE, Preset, TrainConfig
from capsnet.learning.crops import BoxCrop, suits_crops
from capsnet.learning.normalisation import Normalisation, Normaliser
from capsnet.network.model import CAPSULE_WIDTH, Architecture
from capsnet.run_settings import CapsNetRunSettings, FinalFit
from posecore.config import Recipe
from posecore.data.loader import unit_images
from posecore.data.manifest import CLEAN, IdxManifest, ObjectManifest
from posecore.data.seeded import generator
from posecore.data.store import Store
from posecore.errors import require

LARGEST_NATIVE_IMAGE, LARGEST_DEEP_IMAGE = 32, 48
MAX_TRANSFORM_VALUES = 250_000_000
MOST_FITTED_CLASSES = 100
"""The final fit holds every capsule of every image, and their covariance."""
IMAGES_PER_VALUE = 2
"""With fewer images for each value of the capsules, that covariance is unknown, and the fit would follow noise."""
SAMPLE_ROWS, SAMPLE_VALUES = 512, 2**24
DECODER_FIT_IN_CLUTTER = FinalFit(head_steps=0, decoder_steps=0.5)
"""Clutter changes at every step, and a head that is fitted to one draw of it would learn that by heart."""


def sample_rows(store: Store) -> np.ndarray:
    """Training rows from all over the data set: a stepped sweep begins with views that are much alike."""
    rows = store.manifest.splits["train"]
    count = min(rows, SAMPLE_ROWS, 1 + SAMPLE_VALUES // store.manifest.fields["image"].row_bytes)
    return np.sort(generator(0, "sample rows").choice(rows, count, replace=False))


def _preset(config: TrainConfig, store: Store) -> Preset:
    if isinstance(store.manifest, IdxManifest):
        require(
            config.preset in ("auto", "sabour"),
            f"{store.folder} holds IDX files, which have classes but no poses. Use --preset sabour.",
        )
        return PRESETS["sabour"]
    fitting = "deep" if store.manifest_of(ObjectManifest).settings.randomize else "default"
    return PRESETS[fitting if config.preset == "auto" else config.preset]


def _architecture(config: TrainConfig, preset: Preset, manifest: ObjectManifest | IdxManifest) -> Architecture:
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


def _recipe(config: TrainConfig, preset: Preset, rows: int, normalised: bool) -> Recipe:
    samples, most = (
        (preset.normalised_samples, MOST_NORMALISED_EPOCHS) if normalised else (preset.samples, MOST_PRESET_EPOCHS)
    )
    recipe = Recipe(min(max(samples / rows, 1), most), preset.batch_size, preset.learning_rate)
    if not preset.poses:
        recipe = replace(recipe, decay_to=0.05, betas=(0.9, 0.999))
    elif preset.body != "paper":
        recipe = replace(recipe, orthogonal=True, weight_decay=0.05)
    return config.adjust(recipe)


def _normalisation(store: Store, size: int) -> Normalisation:
    data = store.manifest_of(ObjectManifest).settings
    # Between the steps of a sweep, the long axis may jump to where no training image has it. That is a loss where there
    # is no roll to take out.
    ranges = data.sweep.ranges
    in_steps = any(len(ranges[angle]) == 3 for angle in ("yaw", "pitch"))
    settings = Normalisation(roll=len(ranges["roll"]) > 1 or not in_steps)
    images = unit_images(torch.from_numpy(store.split("train")["image"][sample_rows(store)]))
    return replace(settings, reach=Normaliser(settings, data.camera, size).needed_reach(images))


def choose_settings(config: TrainConfig, store: Store) -> CapsNetRunSettings:
    preset = _preset(config, store)
    manifest = store.manifest if isinstance(store.manifest, IdxManifest) else store.manifest_of(ObjectManifest)
    require(manifest.splits["test"], f"{store.folder} has no test images. Render it with a higher --count.")
    architecture = _architecture(config, preset, manifest)
    box_crop = normalisation = final_fit = None
    clean_target = preset.poses and CLEAN in manifest.fields
    if preset.poses and isinstance(manifest, ObjectManifest):
        if manifest.settings.randomize:
            if preset.body != "paper" and suits_crops(manifest.settings.camera):
                box_crop = BoxCrop()
            if clean_target:
                final_fit = DECODER_FIT_IN_CLUTTER
        elif not config.plain:
            normalisation = _normalisation(store, architecture.image_size)
            architecture = replace(architecture, coupling_gradients=False)
            final_fit = FinalFit(*preset.final_steps)
    enough_images = manifest.splits["train"] >= IMAGES_PER_VALUE * CAPSULE_WIDTH * architecture.classes
    if not enough_images or architecture.classes > MOST_FITTED_CLASSES:
        final_fit = None
    return CapsNetRunSettings(
        **vars(_recipe(config, preset, manifest.splits["train"], normalisation is not None)),
        data=manifest.identity,
        seed=config.seed,
        architecture=architecture,
        box_crop=box_crop,
        normalisation=normalisation,
        clean_target=clean_target,
        final_fit=final_fit,
    )


def as_before_version_3(config: TrainConfig, store: Store) -> CapsNetRunSettings:
    """What the same options meant to the releases that wrote older runs, so that those are known and continued."""
    settings = choose_settings(replace(config, plain=True), store)
    return replace(
        settings, architecture=replace(settings.architecture, pose_heads=1), clean_target=False, final_fit=None
    )
