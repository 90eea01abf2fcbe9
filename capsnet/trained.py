"""A finished run, ready to read poses from images."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from capsnet.learning.crops import Window
from capsnet.learning.objective import network_input, resized
from capsnet.learning.placement import Placement
from capsnet.network.model import build_network
from capsnet.run_settings import RUN_KIND, CapsNetRunSettings
from posecore.compute.devices import choose_device, without_tf32
from posecore.data.manifest import ObjectManifest
from posecore.data.writer import SOURCE
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.io.console import say
from posecore.io.files import asset
from posecore.runs import DESCRIPTION, MESHES, WEIGHTS, Run
from posecore.training.checkpoints import load_weights
from render.models.object_model import StoredModel, stored_models

BATCH = 250
SEARCH_SLACKS = 0.08, 0.04
BUNDLED_RUN = "bracket"


def find_run(name: str | os.PathLike[str]) -> Path:
    """The folder of that name; failing that, the bundled run."""
    if os.fspath(name) != BUNDLED_RUN or Path(name, DESCRIPTION).exists():
        return Path(name)
    say(f"There is no run {BUNDLED_RUN} here, so the bundled one is used.")
    return asset(f"{BUNDLED_RUN}_run")


@dataclass(frozen=True)
class Estimates:
    """What the network reads from n images. The fields are those of a data set."""

    label: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    scale: np.ndarray
    capsules: np.ndarray
    """(n, classes, 16)"""


@dataclass(frozen=True)
class Encoding:
    """What the network makes of n images."""

    inputs: torch.Tensor
    """What it was shown."""
    capsules: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.capsules, axis=-1)

    @property
    def label(self) -> np.ndarray:
        return self.lengths.argmax(1)


@dataclass(frozen=True)
class PoseEncoding(Encoding):
    poses: RigidPose


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.split(np.asarray(images), range(BATCH, len(images), BATCH))


class TrainedCapsNet:
    """Reads poses from images like those of the run's data set. It needs neither OpenGL nor the data set."""

    def __init__(self, run: str | os.PathLike[str], device: str | torch.device | None = None) -> None:
        self.run = Run(find_run(run))
        self.run.require_finished(RUN_KIND)
        self.settings = self.run.settings(CapsNetRunSettings)
        self.device = choose_device(device)
        self.network = build_network(self.settings.architecture)
        load_weights(self.network, self.run.folder / WEIGHTS)
        self.network.to(self.device).eval()

    @property
    def results_home(self) -> Path:
        """Where scores and pictures go by default. Nothing is written into the installed package."""
        return Path("runs", f"bundled-{BUNDLED_RUN}") if self.run.folder.is_relative_to(asset()) else self.run.folder

    @cached_property
    def manifest(self) -> ObjectManifest:
        """That of the data set, for a run that knows poses."""
        require(
            self.settings.architecture.poses,
            f"{self.run.folder} is a classifier, and knows no poses. Train on rendered data, without --preset sabour.",
        )
        return self.run.manifest.of_kind(ObjectManifest, self.run.folder)

    @property
    def class_names(self) -> list[str]:
        manifest = self.run.manifest
        if isinstance(manifest, ObjectManifest) and len(manifest.models) > 1:
            return [model.name for model in manifest.models]
        return [str(label) for label in range(self.settings.architecture.classes)]

    @property
    def camera(self) -> Camera:
        return self.manifest.settings.camera

    @cached_property
    def models(self) -> list[StoredModel]:
        """The meshes: the run's own copies, or else its data set's."""
        facts = self.manifest.models
        if (self.run.folder / MESHES).is_dir():
            return stored_models(self.run.folder / MESHES, facts)
        data = self.run.training_data("Put it back and run train-capsnet again, which copies the meshes into the run.")
        return stored_models(data.folder / SOURCE, facts)

    def _bytes(self, images: np.ndarray) -> torch.Tensor:
        shape, images = self.run.manifest.fields["image"].shape, np.asarray(images)
        require(
            len(images) and images.shape[1:] == shape and images.dtype == np.uint8,
            f"This run reads uint8 images of shape (n, {str(shape)[1:]}, not {images.dtype} of shape {images.shape}.",
        )
        return torch.tensor(images.copy(), device=self.device)

    def inputs(self, images: np.ndarray) -> torch.Tensor:
        return network_input(self._bytes(images), self.network.architecture.image_size)

    @torch.no_grad()
    @without_tf32()
    def encode(self, images: np.ndarray) -> Encoding:
        """For any run, with poses or without."""
        if self.settings.architecture.poses:
            return self.search(images)
        inputs = self.inputs(images)
        return Encoding(inputs, self.network(inputs).capsules.cpu().numpy())

    def classify(self, images: np.ndarray) -> np.ndarray:
        """The length of each class's capsule, (n, classes). The longest is the answer."""
        return np.concatenate([self.encode(batch).lengths for batch in _batches(images)])

    def box_corners(self, labels: np.ndarray, poses: RigidPose) -> np.ndarray:
        """The corners (n, 2, 2) of the boxes that images of these classes and poses have."""
        corners, model_of = np.empty((len(poses), 2, 2)), self.manifest.model_of(labels)
        for index in np.unique(model_of):
            corners[model_of == index] = self.models[index].box_corners(poses[model_of == index], self.camera)
        return corners

    @torch.no_grad()
    @without_tf32()
    def read(
        self, images: np.ndarray, corners: np.ndarray | None = None, *, slack: float = 0.0, model: int | None = None
    ) -> PoseEncoding:
        """One pass over the images as they are, or over crops around the boxes with these `corners` (n, 2, 2).

        With `model`, the poses are that model's, whichever capsule is longest.
        """
        camera, size, window = self.camera, self.settings.architecture.image_size, None
        if corners is None or self.settings.box_crop is None:
            inputs = self.inputs(images)
        else:
            places = torch.tensor(2 * (corners - camera.middle) / camera.width, dtype=torch.float32, device=self.device)
            window = Window.around(camera, self.settings.box_crop, places, slack)
            source = network_input(self._bytes(images), min(camera.width, 2 * size))
            inputs = window.paint_outside(window.cut(source, size))
        output = self.network(inputs, None if model is None else torch.full((len(inputs),), model, device=self.device))
        placement = Placement(output.matrix, output.offset, output.log_scale.exp())
        if window:
            placement = window.undone().labels(placement)
        return PoseEncoding(inputs, output.capsules.cpu().numpy(), placement.to_poses(camera))

    def search(self, images: np.ndarray, model: int | None = None) -> PoseEncoding:
        """Without boxes. A network that takes them looks again around each of its own answers."""
        found = self.read(images, model=model)
        if self.settings.box_crop:
            for slack in SEARCH_SLACKS:
                labels = found.label if model is None else np.full(len(images), model)
                found = self.read(images, self.box_corners(labels, found.poses), slack=slack, model=model)
        return found

    def _estimate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        found = self.search(images)
        facts = [self.manifest.models[index] for index in self.manifest.model_of(found.label)]
        frames = ModelFrame(np.array([each.centre for each in facts]), np.array([[each.radius] for each in facts]))
        in_file, scale = frames.to_file(found.poses), self.camera.fitting_distance / found.poses.distance
        return found.label, in_file.rotation, in_file.translation, scale, found.capsules

    def estimate(self, images: np.ndarray) -> Estimates:
        """`images` are bytes (n, height, width), or (n, height, width, 3) for a run on colour."""
        return Estimates(*map(np.concatenate, zip(*map(self._estimate, _batches(images)), strict=True)))

    @torch.no_grad()
    def decode(self, capsules: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The decoder's images (n, size, size, colours), from 0 to 1."""
        drawn = self.network.decode(*(torch.tensor(values, device=self.device) for values in (capsules, label)))
        return drawn.permute(0, 2, 3, 1).cpu().numpy()

    def as_decoded(self, inputs: torch.Tensor) -> np.ndarray:
        """The network's inputs, in the form that `decode` returns."""
        return resized(inputs, self.network.architecture.drawn_size).permute(0, 2, 3, 1).cpu().numpy()
