"""A finished run, ready to read poses from images."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from capsnet.encoding import Encoding, Estimates, PoseEncoding, Routing
from capsnet.learning.crops import Window
from capsnet.learning.normalisation import Frames, Normaliser
from capsnet.learning.placement import Placement
from capsnet.learning.resampling import resized
from capsnet.network.model import RoutedNetwork, build_network
from capsnet.network.routing import route_passes
from capsnet.run_settings import RUN_KIND, CapsNetRunSettings
from posecore.compute.devices import choose_device, without_tf32
from posecore.data.loader import unit_images
from posecore.data.manifest import ObjectManifest
from posecore.data.writer import SOURCE
from posecore.errors import PosewrightError, require
from posecore.geometry.camera import Camera
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.io.console import say
from posecore.io.files import asset
from posecore.runs import DESCRIPTION, MESHES, WEIGHTS, Run
from posecore.training.checkpoints import load_weights
from render.dataset.class_names import class_names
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


Images = np.ndarray | torch.Tensor
"""Bytes (n, height, width[, 3]) as a `Store` has them, or floats (n, colours, height, width) as `PoseDataset` has."""


def _batches(images: Images) -> list[Images]:
    return [images[start : start + BATCH] for start in range(0, max(len(images), 1), BATCH)]


def _channels_last(images: torch.Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).cpu().numpy()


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

    @cached_property
    def class_names(self) -> list[str]:
        manifest = self.run.manifest
        if not isinstance(manifest, ObjectManifest):
            return [str(label) for label in range(self.settings.architecture.classes)]
        return class_names(manifest)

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

    @cached_property
    def normaliser(self) -> Normaliser | None:
        if self.settings.normalisation is None:
            return None
        return Normaliser(self.settings.normalisation, self.camera, self.settings.architecture.image_size).to(
            self.device
        )

    def _checked(self, images: Images) -> torch.Tensor:
        """As floats (n, colours, height, width) on the device."""
        shape = self.run.manifest.fields["image"].shape
        float_shape = (self.settings.architecture.colours, *shape[:2])
        values = images.detach() if isinstance(images, torch.Tensor) else torch.from_numpy(np.array(images))
        if values.dtype == torch.uint8 and values.shape[1:] == shape and len(values):
            return unit_images(values.to(self.device))
        require(
            values.is_floating_point() and values.shape[1:] == float_shape and len(values),
            f"This run reads uint8 images of shape (n, {str(shape)[1:]}, or floats from 0 to 1 of shape "
            f"(n, {str(float_shape)[1:]}, not {values.dtype} of shape {tuple(values.shape)}.",
        )
        require(0 <= values.min() <= values.max() <= 1, "Images that are floats must lie between 0 and 1.")
        return values.to(self.device, torch.float32)

    @torch.no_grad()
    @without_tf32()
    def encode(self, images: Images) -> Encoding:
        """For any run, with poses or without."""
        if self.settings.architecture.poses:
            return self.search(images)
        floats = self._checked(images)
        inputs = resized(floats, self.settings.architecture.image_size)
        return Encoding(floats, inputs, self.network(inputs).capsules.cpu().numpy())

    def classify(self, images: Images) -> np.ndarray:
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
        self, images: Images, corners: np.ndarray | None = None, *, slack: float = 0.0, model: int | None = None
    ) -> PoseEncoding:
        """One pass over the images as they are, or over crops around the boxes with these `corners` (n, 2, 2).

        With `model`, the poses are that model's, whichever capsule is longest.
        """
        camera, size = self.camera, self.settings.architecture.image_size
        floats, frames, window = self._checked(images), None, None
        if self.normaliser:
            inputs, frames = self.normaliser(floats)
        elif self.settings.box_crop and corners is not None:
            places = torch.tensor(2 * (corners - camera.middle) / camera.width, dtype=torch.float32, device=self.device)
            window = Window.around(camera, self.settings.box_crop, places, slack)
            inputs = window.paint_outside(window.cut(resized(floats, min(camera.width, 2 * size)), size))
        else:
            inputs = resized(floats, size)
        output = self.network(inputs, None if model is None else torch.full((len(inputs),), model, device=self.device))
        placement = Placement(output.matrix, output.offset, output.log_scale.exp())
        if self.normaliser and frames:
            placement = self.normaliser.out_of(placement, frames)
        if window:
            placement = window.undone().labels(placement)
        return PoseEncoding(
            floats, inputs, output.capsules.cpu().numpy(), frames, window, poses=placement.to_poses(camera)
        )

    def search(self, images: Images, model: int | None = None) -> PoseEncoding:
        """Without boxes. A network that takes them looks again around each of its own answers."""
        found = self.read(images, model=model)
        if self.settings.box_crop:
            for slack in SEARCH_SLACKS:
                labels = found.label if model is None else np.full(len(images), model)
                found = self.read(images, self.box_corners(labels, found.poses), slack=slack, model=model)
        return found

    def _estimate(self, images: Images) -> tuple[np.ndarray, ...]:
        found = self.search(images)
        facts = [self.manifest.models[index] for index in self.manifest.model_of(found.label)]
        frames = ModelFrame(np.array([each.centre for each in facts]), np.array([[each.radius] for each in facts]))
        in_file, scale = frames.to_file(found.poses), self.camera.fitting_distance / found.poses.distance
        return found.label, in_file.rotation, in_file.translation, scale, found.capsules

    def estimate(self, images: Images) -> Estimates:
        return Estimates(*map(np.concatenate, zip(*map(self._estimate, _batches(images)), strict=True)))

    @torch.no_grad()
    def decode(self, capsules: np.ndarray, label: np.ndarray, frames: Frames | None = None) -> np.ndarray:
        """The decoder's images (n, size, size, colours), from 0 to 1. With an encoding's `frames`, they get its shift,
        scale and roll back."""
        drawn = self.network.decode(*(torch.tensor(values, device=self.device) for values in (capsules, label)))
        if self.normaliser and frames:
            drawn = self.normaliser.put_back(drawn, frames).clamp(0, 1)
        return _channels_last(drawn)

    def redraw(self, encoding: Encoding) -> np.ndarray:
        return self.decode(encoding.capsules, encoding.label, encoding.frames)

    def reconstruct(self, images: Images) -> np.ndarray:
        """Each image as the decoder draws it from its longest capsule: (n, size, size, colours), from 0 to 1."""
        return np.concatenate([self.redraw(self.encode(batch)) for batch in _batches(images)])

    def originals(self, encoding: Encoding, clean: np.ndarray | None = None) -> np.ndarray:
        """What `redraw` is compared with, in the same form: the images, or else their `clean` field."""
        size = self.settings.architecture.drawn_size
        if clean is None:
            return _channels_last(resized(encoding.inputs if encoding.window else encoding.images, size))
        pictures = unit_images(torch.from_numpy(clean).to(self.device))
        return _channels_last(
            encoding.window.cut(pictures, size, beyond="zeros") if encoding.window else resized(pictures, size)
        )

    @torch.no_grad()
    @without_tf32()
    def routing(self, images: Images | Encoding) -> Routing:
        """The primary capsules of each image, and where each pass of the routing sends them."""
        network, passes = self.network, self.settings.architecture.routing_passes
        if not isinstance(network, RoutedNetwork):
            raise PosewrightError(f"{self.run.folder} is a plain CNN, which has no primary capsules and no routing.")
        inputs = (images if isinstance(images, Encoding) else self.encode(images)).inputs
        primary = network.primary_capsules(inputs, torch.float32)
        routed = route_passes(primary, network.transforms, passes)
        classes = len(routed.capsules)
        even = primary.new_full((classes, 1, *primary.shape[1:]), 1 / classes)
        couplings = torch.stack([even, *routed.couplings])[:, :, 0].movedim(-1, 0)
        return Routing(
            inputs=_channels_last(inputs),
            primary=network.on_grid(primary.movedim(-1, 0)).movedim(1, -1).cpu().numpy(),
            couplings=network.on_grid(couplings).cpu().numpy(),
            capsules=routed.capsules.movedim(-1, 0).cpu().numpy(),
            centres=np.array(network.architecture.grid_centres) / network.architecture.image_size,
        )
