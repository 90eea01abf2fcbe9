"""Your own `nn.Module`, trained and scored as the capsule network is. examples/own_network.py shows it."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from capsnet.learning.losses import rotation_loss
from capsnet.learning.objective import padded
from objectpose.scores import Scores
from posecore.baselines import rotation_verdict
from posecore.compute.devices import choose_device, without_autocast, without_tf32
from posecore.config import Recipe, TrainingOptions
from posecore.data.loader import Batch, Loader, unit_images
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.errors import PosewrightError, explained_os_errors, require
from posecore.geometry.rotations import nearest_rotation
from posecore.io.files import Json, write_json
from posecore.runs import SCORES, WEIGHTS, Run, RunSettings, find_data_set
from posecore.training.checkpoints import load_weights
from posecore.training.claims import Request
from posecore.training.fine_tuning import open_origin, weights_digest
from posecore.training.launch import World, chosen_devices, launch, under_torchrun
from posecore.training.session import Session, train_run
from posecore.training.trainer import Objective

RUN_KIND = "module"
RECIPE = Recipe(epochs=5, batch_size=128, learning_rate=3e-3)
FIELDS = ("image", "label", "rotation")
VALIDATION_SAMPLES, SCORING_BATCH = 1024, 250
Transform = Callable[[Batch], Batch]


@dataclass(frozen=True, kw_only=True)
class ModuleRunSettings(Recipe, RunSettings):
    network: str
    """Its class."""
    layers: str
    """The digest of its layers' classes, and of its tensors' shapes."""


def _matrices(network: nn.Module, images: Tensor) -> Tensor:
    answers = network(images)
    shape = tuple(answers.shape) if isinstance(answers, Tensor) else type(answers).__name__
    require(
        shape in ((len(images), 3, 3), (len(images), 9)),
        f"The network must map images (n, colours, height, width) to matrices (n, 3, 3) or (n, 9), and gave {shape}.",
    )
    return answers.reshape(-1, 3, 3).float()


class _RotationObjective(Objective):
    recordable = False  # Nothing is known of what the network does in Python.
    observable: Tensor

    def __init__(self, network: nn.Module, manifest: ObjectManifest, transform: Transform | None) -> None:
        super().__init__()
        self.network = network
        self._transform = transform
        observable = padded([model.symmetry.observable for model in manifest.models])
        of_class = observable[manifest.model_of(np.arange(manifest.settings.classes))]
        self.register_buffer("observable", torch.tensor(of_class, dtype=torch.float32), persistent=False)

    def forward(self, batch: Batch) -> Batch:
        batch = batch | {"image": unit_images(batch["image"]), "rotation": batch["rotation"].float()}
        device = batch["image"].device
        if self.training and self._transform is not None:
            with without_autocast(device):
                batch = self._transform(batch)
        matrices = _matrices(self.network, batch["image"])
        with without_autocast(device):
            return {"loss": rotation_loss(matrices, batch["rotation"], self.observable[batch["label"]])}


def _loader(store: Store, split: str, device: torch.device, most: int | None = None) -> Loader:
    rows = np.arange(store.manifest.splits[split])[:most]
    return Loader({name: store.split(split)[name] for name in FIELDS}, device, rows)


@explained_os_errors()
@torch.no_grad()
@without_tf32()
def score_module(network: nn.Module, data: str | Path, device: str | torch.device | None = None) -> Json:
    """The network's rotation errors on a data set's test split, where poses that look alike count as equal."""
    store, where = Store(data), choose_device(device)
    manifest, test = store.manifest_of(ObjectManifest), store.split("test")
    require(manifest.splits["test"], f"{store.folder} has no test images. Render it with a higher --count.")
    network = copy.deepcopy(network).to(where).eval()
    batches = _loader(store, "test", where).in_order(SCORING_BATCH)
    matrices = torch.cat([_matrices(network, unit_images(batch["image"])).cpu() for batch in batches])
    require(matrices.isfinite().all(), "Some of the network's answers are not finite.")
    truths, labels = test["rotation"][:], test["label"][:]
    errors_deg = manifest.rotation_errors_deg(nearest_rotation(matrices.double().numpy()), truths, labels)
    scores = {name: value for name, value in asdict(Scores.of_poses(errors_deg)).items() if value is not None}
    return scores | rotation_verdict(manifest, errors_deg, truths, labels)


@explained_os_errors()
def train_module(network: nn.Module, options: TrainingOptions, transform: Transform | None = None) -> Json:
    """Train a network that maps images (n, colours, height, width), from 0 to 1, to rotation matrices (n, 3, 3).

    The matrices need not be orthonormal. The network is left with the run's weights, and the scores are returned.
    `transform` may change each training batch, a dictionary of `image`, `rotation` and `label`.
    """
    require(
        not any(map(nn.parameter.is_lazy, network.parameters())),
        "The network has lazy layers, whose shapes are unknown. Call it once on a batch of images first.",
    )
    if len(chosen_devices(options)) > 1 and not under_torchrun():
        parts = [type(module) for module in network.modules()]
        require(
            all(getattr(each, "__module__", "") != "__main__" for each in (*parts, transform)),
            "Other processes cannot import what your script defines. Move the network and the transform into a module "
            "of their own, or start the script with torchrun.",
        )
    scores = launch(partial(_train, network, options, transform), options)
    if scores:  # Under torchrun, only the first process has them.
        load_weights(network, Path(scores["run"], WEIGHTS))
    return scores


def _settings(network: nn.Module, options: TrainingOptions, store: Store, origin: Run | None) -> ModuleRunSettings:
    kinds = [type(module).__name__ for module in network.modules()]
    shapes = {name: tuple(values.shape) for name, values in network.state_dict().items()}
    return ModuleRunSettings(
        **vars(options.adjust(RECIPE)),
        data=store.manifest.identity,
        seed=options.seed,
        init=weights_digest(origin) if origin else None,
        network=type(network).__name__,
        layers=hashlib.sha256(repr((kinds, shapes)).encode()).hexdigest()[:16],
    )


def _train(network: nn.Module, options: TrainingOptions, transform: Transform | None, world: World) -> Json:
    data = options.data or find_data_set(ObjectManifest)
    if data is None:
        raise PosewrightError("There is no data set under datasets/. Run `render`, or give the options' `data`.")
    store = Store(data)
    manifest = store.manifest_of(ObjectManifest)
    origin = open_origin(Path(options.init), RUN_KIND) if options.init else None
    settings = _settings(network, options, store, origin)
    folder = Path(options.out or Path("runs", f"{store.folder.resolve().name}-{settings.network}"))

    def fit(session: Session) -> nn.Module:
        trained = copy.deepcopy(network).to(world.device).train()  # A rehearsal must leave no trace in the user's.
        world.follow_leader(trained.state_dict().values())  # Under torchrun, each process has made its own.
        session.start(trained)
        training, validation = (
            _loader(store, "train", world.device),
            _loader(store, "test", world.device, VALIDATION_SAMPLES),
        )
        session.train(_RotationObjective(trained, manifest, transform), settings, training, validation)
        return trained

    def score(run: Run) -> None:
        load_weights(network, run.folder / WEIGHTS)
        write_json(run.folder / SCORES, score_module(network, store.folder, world.device))

    return train_run(Request(folder, RUN_KIND, settings, store, origin), options, world, fit, score)
