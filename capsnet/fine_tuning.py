"""The settings of a run that starts from another's weights."""

from dataclasses import fields, replace

from capsnet.choosing import choose_settings
from capsnet.config import PRESETS, TrainConfig
from capsnet.learning.crops import suits_crops
from capsnet.network.model import Architecture
from capsnet.run_settings import CapsNetRunSettings
from posecore.config import Recipe
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.errors import require
from posecore.runs import Run
from posecore.training.fine_tuning import weights_digest, with_options_of


def _preset_for(origin: Run, architecture: Architecture, given: str) -> str:
    """The one whose recipe suits the network."""
    body = architecture.body, architecture.poses
    fitting = [name for name, preset in PRESETS.items() if (preset.body, preset.poses) == body]
    if given == "auto":
        return min(fitting, key=lambda name: abs(PRESETS[name].channels - architecture.channels))
    require(given in fitting, f"--preset {given} is another network than that of {origin.folder}. Leave --preset out.")
    return given


def fine_tuning_settings(config: TrainConfig, store: Store, origin: Run) -> CapsNetRunSettings:
    """The origin's network and framing, with the classes and the recipe that a new run would get."""
    theirs, data = origin.settings(CapsNetRunSettings), store.manifest
    network = theirs.architecture
    require(
        isinstance(data, ObjectManifest) or not network.poses,
        f"{origin.folder} reads poses, and {store.folder} has none. Start from a run of --preset sabour.",
    )
    config = replace(config, preset=_preset_for(origin, network, config.preset))  # type: ignore[arg-type]
    shape = {name: getattr(network, name) for name in ("channels", "routing_passes", "image_size")}
    fresh = choose_settings(with_options_of(origin, config, plain=theirs.normalisation is None, **shape), store)
    colours, remedy = ("colour", "with") if network.colours > 1 else ("grey", "without")
    require(
        fresh.architecture.colours == network.colours,
        f"{origin.folder} reads {colours} images, and {store.folder} has others. Render it {remedy} --color.",
    )
    require(
        theirs.box_crop is None or (isinstance(data, ObjectManifest) and suits_crops(data.settings.camera)),
        f"{origin.folder} reads crops, which need a square and centred camera. Render {store.folder} with one.",
    )
    require(
        theirs.normalisation is None or fresh.normalisation is not None,
        f"{origin.folder} frames an image by its outline on black, which {store.folder} does not show. Start from a "
        "run that was trained with --plain or on randomised data.",
    )
    return replace(
        theirs,
        **{field.name: getattr(fresh, field.name) for field in fields(Recipe)},
        data=fresh.data,
        seed=fresh.seed,
        clean_target=fresh.clean_target,
        final_fit=fresh.final_fit,
        init=weights_digest(origin),
        architecture=replace(network, classes=fresh.architecture.classes, pose_heads=fresh.architecture.pose_heads),
    )
