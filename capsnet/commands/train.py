"""The `train-capsnet` command."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from capsnet.choosing import as_before_version_3, choose_settings, sample_rows
from capsnet.commands import evaluate as evaluation
from capsnet.config import TrainConfig
from capsnet.fine_tuning import fine_tuning_settings
from capsnet.learning.final_fit import FinalFitter
from capsnet.learning.objective import ClassObjective, PoseObjective
from capsnet.network.model import Network, build_network
from capsnet.run_settings import RUN_KIND, CapsNetRunSettings
from capsnet.trained import TrainedCapsNet, find_run
from posecore.data.idx import open_data_set
from posecore.data.loader import Loader
from posecore.data.manifest import MANIFEST, ObjectManifest, read_manifest, refuse_scenes
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.errors import explained_os_errors
from posecore.io.console import say
from posecore.io.files import Json
from posecore.runs import DESCRIPTION, Run, find_data_set
from posecore.training.claims import Request
from posecore.training.fine_tuning import open_origin
from posecore.training.launch import World, launch
from posecore.training.session import Session, train_run
from render.config import RenderConfig
from render.models.object_model import copy_models

VALIDATION_SAMPLES = 1024


@explained_os_errors()
def train(config: TrainConfig) -> Json:
    """Train, or continue, the run that `config` describes, and score it on the test split."""
    return launch(partial(_train, config), config)


def find_data(config: TrainConfig) -> Path:
    if found := config.data or find_data_set(ObjectManifest):
        return Path(found)
    for path in sorted(Path("datasets").glob(f"*/{MANIFEST}")):  # Whoever rendered scenes does not want the bunny.
        refuse_scenes(read_manifest(path.parent), path.parent)
    from render.commands.render import render_dataset
    from render.meshes.loading import bundled_models

    say("There is no data set under datasets/, so the bundled bunny is rendered first.")
    return Path(render_dataset(RenderConfig((str(bundled_models()["bunny"]),), shard="0/1"))["data"])


def build_objective(settings: CapsNetRunSettings, store: Store) -> ClassObjective | PoseObjective:
    architecture = settings.architecture
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)  # `torch.manual_seed` would reseed the user's GPUs too.
        network = build_network(architecture)
    objective = PoseObjective(network, store, settings) if architecture.poses else ClassObjective(network)
    some = Loader({name: store.split("train")[name] for name in objective.fields}, torch.device("cpu")).take(
        sample_rows(store)
    )
    network.start_decoder_at(objective.decoder_targets(some).mean(0))
    return objective


def _settings_for(folder: Path, config: TrainConfig, store: Store, origin: Run | None) -> CapsNetRunSettings:
    if origin is not None:
        return fine_tuning_settings(config, store, origin)
    older = not config.overwrite and (folder / DESCRIPTION).exists() and Run(folder).first_version < 3
    return as_before_version_3(config, store) if older else choose_settings(config, store)


def _train(config: TrainConfig, world: World) -> Json:
    origin = open_origin(find_run(config.init), RUN_KIND) if config.init else None
    store = open_data_set(world.on_leader(partial(find_data, config)))
    folder = Path(config.out or Path("runs", store.folder.resolve().name))
    settings, splits = world.on_leader(partial(_settings_for, folder, config, store, origin)), store.manifest.splits

    def fit(session: Session) -> Network:
        objective = build_objective(settings, store)
        session.start(objective.network)
        training, validation = (
            Loader({name: store.split(split)[name] for name in objective.fields}, world.device, rows)
            for split, rows in (("train", None), ("test", np.arange(min(splits["test"], VALIDATION_SAMPLES))))
        )
        session.train(objective, settings, training, validation)
        if settings.final_fit and isinstance(objective, PoseObjective) and world.leads and not session.rehearsing:
            FinalFitter(objective, settings, config, world.device)(training)
        return objective.network

    def copy_meshes(target: Path) -> None:
        if settings.architecture.poses:
            copy_models(store.folder / SOURCE, store.manifest_of(ObjectManifest).models, target)

    request = Request(folder, RUN_KIND, settings, store, origin, copy_meshes)
    return train_run(
        request, config, world, fit, lambda _: evaluation.report_on(TrainedCapsNet(folder, world.device), store, folder)
    )
