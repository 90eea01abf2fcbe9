"""The `train-handpose` command: three stages, each through the shared trainer."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from handpose.commands import evaluate as evaluation
from handpose.config import PRESETS, TrainHandConfig
from handpose.data.preparation import prepare
from handpose.data.records import CLOUD_FIELDS, SCENE_FIELDS, fold_rows
from handpose.estimator import BUNDLED_RUN, HandEstimator, build_network
from handpose.networks.model import HandNetwork
from handpose.networks.objectives import DetectorObjective, FieldObjective, RegressionObjective
from handpose.points.clouds import normalise_stored
from handpose.run_settings import RUN_KIND, HandRunSettings
from handpose.skeletons import SKELETONS, Skeleton
from posecore.config import Recipe
from posecore.data.loader import Loader
from posecore.data.manifest import MANIFEST, HandManifest
from posecore.data.seeded import generator
from posecore.data.store import Store
from posecore.errors import PosewrightError, explained_os_errors, require
from posecore.io.files import Json
from posecore.runs import DESCRIPTION, Run, find_data_set
from posecore.training.claims import Request
from posecore.training.fine_tuning import open_origin, weights_digest, with_options_of
from posecore.training.launch import World, launch
from posecore.training.session import Session, train_run
from posecore.training.trainer import Objective

VALIDATION_SAMPLES, POSE_SAMPLES = 512, 8192
PAPER_AUGMENTATION = {"nyu": "arm", "icvl": "arm-and-stretch", "msra": "none", "rendered": "arm-and-stretch"}
BUNDLED_NAME = "hand"
CPU = torch.device("cpu")


@explained_os_errors()
def train_handpose(config: TrainHandConfig) -> Json:
    """Train, or continue, the run that `config` describes, and score it on the test split."""
    return launch(partial(_train, config), config)


def _find_store(config: TrainHandConfig) -> Path:
    data = config.data or find_data_set(HandManifest)
    if data is None:
        raise PosewrightError("There is no hand data set under datasets/. Run `render-hands`, or give --data.")
    return Path(data) if (Path(data) / MANIFEST).exists() else prepare(Path(data))


def choose_stages(config: TrainHandConfig) -> dict[str, Recipe]:
    preset = PRESETS[config.preset]
    main = config.adjust(preset.stacks)

    def lesser(recipe: Recipe, epochs: float | None) -> Recipe:
        scaled = recipe.epochs * main.epochs / preset.stacks.epochs
        return replace(
            recipe,
            epochs=scaled if epochs is None else epochs,
            batch_size=config.batch_size or recipe.batch_size,
            learning_rate=config.preset_rate(recipe),
        )

    stages = {"stacks": main, "regressor": lesser(preset.regressor, config.regressor_epochs)}
    if config.method == "regression":
        stages = {"regressor": main}
    stages["detector"] = lesser(preset.detector, config.detector_epochs)
    return {name: recipe for name, recipe in stages.items() if recipe.epochs}


def choose_settings(config: TrainHandConfig, manifest: HandManifest) -> HandRunSettings:
    source = manifest.settings.skeleton
    require(config.fold is None or source == "msra", "--fold is only for MSRA. Leave it out.")
    require(config.fold is not None or source != "msra", "MSRA has nine folds. Choose one with --fold 0 to --fold 8.")
    preset = PRESETS[config.preset]
    modules = 1 if config.method == "regression" else config.modules
    return HandRunSettings(
        data=manifest.identity,
        seed=config.seed,
        skeleton=source,
        architecture=replace(preset.architecture, modules=modules, method=config.method),
        voting=preset.voting,
        stages=choose_stages(config),
        vote_weight=preset.vote_weight,
        augment=PAPER_AUGMENTATION[source] if config.augment == "auto" else config.augment,
        fold=config.fold,
    )


def make_objective(stage: str, network: HandNetwork, settings: HandRunSettings) -> Objective:
    skeleton = SKELETONS[settings.skeleton]
    augment = settings.augment
    if stage == "stacks":
        return FieldObjective(network, skeleton, augment, settings.voting.votes, settings.vote_weight)
    if stage == "regressor":
        return RegressionObjective(network, skeleton, augment)
    assert network.detector is not None
    return DetectorObjective(network.detector)


def _loader(
    store: Store, split: str, fold: int | None, fields: tuple[str, ...], device: torch.device, most: int = 0
) -> Loader:
    """With `most`, that many rows of the split at random."""
    stored, rows = fold_rows(store.manifest, split, fold)
    if 0 < most < len(rows):
        rows = np.sort(generator(0, "subset").choice(rows, most, replace=False))
    return Loader({name: store.split(stored)[name] for name in fields}, device, rows)


def _fit_poses(network: HandNetwork, loader: Loader, skeleton: Skeleton) -> None:
    poses = [normalise_stored(batch, network.architecture.points, skeleton).joints for batch in loader.in_order(256)]
    network.poses.fit(torch.cat(poses))


def _fit(store: Store, settings: HandRunSettings, world: World, session: Session) -> HandNetwork:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)  # `torch.manual_seed` would reseed the user's GPUs too.
        network = build_network(settings)
    session.start(network)
    for name, recipe in settings.stages.items():
        fields = SCENE_FIELDS if name == "detector" else CLOUD_FIELDS
        training = _loader(store, "train", settings.fold, fields, world.device)
        validation = _loader(store, "test", settings.fold, fields, world.device, VALIDATION_SAMPLES)
        objective = make_objective(name, network, settings)
        session.train(objective, recipe, training, validation, stage=name, independent=name == "detector")
    if world.leads and not session.rehearsing:
        poses = _loader(store, "train", settings.fold, CLOUD_FIELDS, CPU, POSE_SAMPLES)
        _fit_poses(network, poses, SKELETONS[settings.skeleton])
    return network


def _open_origin(init: Path) -> Run:
    bundled = str(init) == BUNDLED_NAME and not Path(init, DESCRIPTION).exists()
    return open_origin(BUNDLED_RUN if bundled else init, RUN_KIND)


def fine_tuning_settings(config: TrainHandConfig, manifest: HandManifest, origin: Run) -> HandRunSettings:
    """The origin's network, with the recipes of the preset that it was made by."""
    network = origin.settings(HandRunSettings).architecture
    preset = min(PRESETS, key=lambda name: abs(PRESETS[name].architecture.points - network.points))
    config = with_options_of(origin, config, preset=preset, modules=network.modules, method=network.method)
    return replace(choose_settings(config, manifest), architecture=network, init=weights_digest(origin))


def _train(config: TrainHandConfig, world: World) -> Json:
    origin = _open_origin(config.init) if config.init else None
    store = Store(world.on_leader(partial(_find_store, config)))
    manifest = store.manifest_of(HandManifest)
    settings = fine_tuning_settings(config, manifest, origin) if origin else choose_settings(config, manifest)
    require(
        all(recipe.batch_size >= 2 * world.size for recipe in settings.stages.values()),
        f"Batch norm needs two samples in each process. Raise --batch-size to at least {2 * world.size}.",
    )
    name = store.folder.resolve().name + ("" if config.fold is None else f"-fold-{config.fold}")
    folder = Path(config.out or Path("runs", name))
    return train_run(
        Request(folder, RUN_KIND, settings, store, origin),
        config,
        world,
        partial(_fit, store, settings, world),
        lambda _: evaluation.report_on_store(HandEstimator(folder, device=world.device), store, folder),
    )
