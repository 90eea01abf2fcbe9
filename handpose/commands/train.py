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
from handpose.estimator import HandEstimator, build_network
from handpose.networks.model import HandNetwork
from handpose.networks.objectives import DetectorObjective, FieldObjective, RegressionObjective
from handpose.points.clouds import normalise_stored
from handpose.run_settings import RUN_KIND, HandRunSettings
from handpose.skeletons import SKELETONS, Skeleton
from posecore.config import Recipe
from posecore.data.loader import Loader
from posecore.data.manifest import MANIFEST, SPLITS, HandManifest
from posecore.data.seeded import generator
from posecore.data.store import Store
from posecore.errors import PosewrightError, explained_os_errors, require
from posecore.io.files import Json, remove
from posecore.runs import STAGES, WEIGHTS, Run, Stage, claim_run, find_data_set
from posecore.training.checkpoints import load_tensors, save_tensors
from posecore.training.launch import World, finish_run, launch
from posecore.training.trainer import Objective, Trainer

VALIDATION_SAMPLES, POSE_SAMPLES = 512, 8192
PAPER_AUGMENTATION = {"nyu": "arm", "icvl": "arm-and-stretch", "msra": "none", "rendered": "arm-and-stretch"}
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
            recipe, epochs=scaled if epochs is None else epochs, batch_size=config.batch_size or recipe.batch_size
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
    skeleton, augment = SKELETONS[settings.skeleton], settings.augment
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


def _train_stages(config: TrainHandConfig, world: World, run: Run, store: Store, settings: HandRunSettings) -> None:
    skeleton = SKELETONS[settings.skeleton]
    with torch.random.fork_rng([]):
        torch.manual_seed(config.seed)
        network = build_network(settings)
    for name, recipe in settings.stages.items():
        require(
            recipe.batch_size >= 2 * world.size, "Batch norm needs two samples in each process. Raise --batch-size."
        )
        stage, objective = (
            Stage(run.folder / STAGES / name, f"Training the {name}"),
            make_objective(name, network, settings),
        )
        if (weights := world.on_leader(partial(_finished_weights, stage))) is not None:
            objective.network.load_state_dict(weights)
            continue
        fields = SCENE_FIELDS if name == "detector" else CLOUD_FIELDS
        training, validation = (
            _loader(store, split, config.fold, fields, world.device, most)
            for split, most in zip(SPLITS, (0, VALIDATION_SAMPLES), strict=True)
        )
        Trainer(objective, recipe, config, world).fit(stage, training, validation)
    if world.leads:
        _fit_poses(network, _loader(store, "train", config.fold, CLOUD_FIELDS, CPU, POSE_SAMPLES), skeleton)
        save_tensors(run.folder / WEIGHTS, network.state_dict())
        for path in run.folder.glob(f"{STAGES}/*/{WEIGHTS}"):
            remove(path)


def _finished_weights(stage: Stage) -> dict[str, torch.Tensor] | None:
    stage.folder.mkdir(parents=True, exist_ok=True)
    return load_tensors(stage.folder / WEIGHTS)[0] if stage.finished else None


def _train(config: TrainHandConfig, world: World) -> Json:
    store = Store(world.on_leader(partial(_find_store, config)))
    settings = choose_settings(config, store.manifest_of(HandManifest))
    name = store.folder.resolve().name + ("" if config.fold is None else f"-fold-{config.fold}")
    folder = Path(config.out or Path("runs", name))
    return finish_run(
        world,
        claim_run(folder, RUN_KIND, settings, store, evaluation.OUTPUTS, overwrite=config.overwrite),
        lambda run: _train_stages(config, world, run, store, settings),
        lambda _: evaluation.report_on_store(HandEstimator(folder, device=world.device), store, folder),
    )
