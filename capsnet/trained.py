"""A finished run, ready to read poses from images."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from capsnet.learning.crops import Window
from capsnet.learning.objective import network_input, padded, resized, takes_boxes
from capsnet.network.model import Architecture, Output, build_network
from posecore.compute.devices import default_device
from posecore.data.writer import SOURCE
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import nearest_rotation
from posecore.io.console import say
from posecore.io.files import asset
from posecore.runs import DESCRIPTION, MESHES, WEIGHTS, Run
from posecore.training.checkpoints import load_weights
from render.models.object_model import StoredModel, stored_models

KIND = "capsnet"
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
class Look:
    capsules: np.ndarray
    seen: torch.Tensor
    """What the network was shown."""

    @property
    def label(self) -> np.ndarray:
        return np.linalg.norm(self.capsules, axis=-1).argmax(1)


@dataclass(frozen=True)
class Reading(Look):
    """With the pose, whatever the model. `centre` is that of its enclosing sphere, in radii."""

    rotation: np.ndarray
    centre: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Boxed:
    """Boxes, given as the poses whose outlines they enclose. Nothing else of those reaches the network."""

    label: np.ndarray
    rotation: np.ndarray
    centre: np.ndarray
    slack: float = 0.0


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.split(np.asarray(images), range(BATCH, len(images), BATCH))


class TrainedCapsNet:
    """Reads poses from images like those of the run's data set. It needs neither OpenGL nor the data set."""

    def __init__(self, run: str | os.PathLike[str], device: str | torch.device | None = None) -> None:
        self.run = Run(find_run(run))
        self.run.require_finished(KIND)
        self.manifest = self.run.description["data"]["manifest"]
        self.device = default_device() if device is None else torch.device(device)
        self.network = build_network(Architecture(**self.run.description["settings"]["architecture"]))
        load_weights(self.network, self.run.folder / WEIGHTS)
        self.network.to(self.device).eval()

    @property
    def results_home(self) -> Path:
        """Where scores and pictures go by default. Nothing is written into the installed package."""
        return Path("runs", f"bundled-{BUNDLED_RUN}") if self.run.folder.is_relative_to(asset()) else self.run.folder

    def require_poses(self) -> None:
        require(
            self.network.architecture.poses,
            f"{self.run.folder} is a classifier, and knows no poses. Train on rendered data, without --preset sabour.",
        )

    @cached_property
    def camera(self) -> Camera:
        self.require_poses()
        return Camera(**self.manifest["settings"]["camera"])

    @cached_property
    def models(self) -> list[StoredModel]:
        """The meshes: the run's own copies, or else its data set's."""
        self.require_poses()
        if (self.run.folder / MESHES).is_dir():
            return stored_models(self.run.folder / MESHES, self.manifest)
        data = self.run.training_data("Put it back and run train-capsnet again, which copies the meshes into the run.")
        return stored_models(data.folder / SOURCE, self.manifest)

    @cached_property
    def takes_boxes(self) -> bool:
        return takes_boxes(self.network.architecture, self.manifest)

    @cached_property
    def _outlines(self) -> torch.Tensor:
        return self._tensor(np.array(padded([model.sketch.outline for model in self.models])))

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _bytes(self, images: np.ndarray) -> torch.Tensor:
        shape, images = tuple(self.manifest["fields"]["image"]["shape"]), np.asarray(images)
        require(
            len(images) and images.shape[1:] == shape and images.dtype == np.uint8,
            f"This run reads uint8 images of shape (n, {str(shape)[1:]}, not {images.dtype} of shape {images.shape}.",
        )
        return torch.tensor(images.copy(), device=self.device)

    def inputs(self, images: np.ndarray) -> torch.Tensor:
        return network_input(self._bytes(images), self.network.architecture.image_size)

    @torch.no_grad()
    def outputs(self, inputs: torch.Tensor) -> Output:
        return self.network(inputs)

    def look(self, images: np.ndarray) -> Look:
        """For any run, with poses or without."""
        if self.network.architecture.poses:
            return self.search(images)
        return Look(self.outputs(seen := self.inputs(images)).capsules.cpu().numpy(), seen)

    def classify(self, images: np.ndarray) -> np.ndarray:
        """The length of each class's capsule, (n, classes). The longest is the answer."""
        return np.concatenate([np.linalg.norm(self.look(batch).capsules, axis=-1) for batch in _batches(images)])

    def _window(self, boxed: Boxed) -> Window:
        camera, model = self.camera, boxed.label * (len(self.models) > 1)
        offset = (camera.project(boxed.centre) - camera.middle) / camera.width
        pose = boxed.rotation, offset, camera.fitting_distance / np.linalg.norm(boxed.centre, axis=1)
        rotation, offset, scale = map(self._tensor, pose)
        return Window.around(camera, self._outlines[model], (rotation, offset, scale), boxed.slack)

    def read(self, images: np.ndarray, boxed: Boxed | None = None) -> Reading:
        """One pass over the images as they are, or over the crops around their boxes."""
        camera, size, window = self.camera, self.network.architecture.image_size, boxed and self._window(boxed)
        if window:
            seen = window.paint_outside(
                window.cut(network_input(self._bytes(images), min(camera.width, 2 * size)), size)
            )
        else:
            seen = self.inputs(images)
        output = self.outputs(seen)
        pose = output.matrix, output.offset, output.log_scale.exp()
        matrix, offset, scale = (each.cpu().numpy() for each in (window.undone().labels(*pose) if window else pose))
        rays = camera.rays(camera.middle + offset * (camera.width, camera.height))
        centre, rotation = rays * (camera.fitting_distance / scale)[:, None], nearest_rotation(matrix.astype(float))
        return Reading(output.capsules.cpu().numpy(), seen, rotation, centre, scale)

    def search(self, images: np.ndarray) -> Reading:
        """Without boxes. A network that takes them looks again around each of its own answers."""
        reading = self.read(images)
        for slack in SEARCH_SLACKS * self.takes_boxes:
            reading = self.read(images, Boxed(reading.label, reading.rotation, reading.centre, slack))
        return reading

    def _estimate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        reading, models = self.search(images), self.manifest["models"]
        model = reading.label * (len(models) > 1)
        centre, radius = (np.array([each[key] for each in models])[model] for key in ("centre", "radius"))
        translation = radius[:, None] * reading.centre - np.einsum("nij,nj->ni", reading.rotation, centre)
        return reading.label, reading.rotation, translation, reading.scale, reading.capsules

    def estimate(self, images: np.ndarray) -> Estimates:
        """`images` are bytes (n, height, width), or (n, height, width, 3) for a run on colour."""
        return Estimates(*map(np.concatenate, zip(*map(self._estimate, _batches(images)), strict=True)))

    @torch.no_grad()
    def decode(self, capsules: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The decoder's images (n, size, size, colours), from 0 to 1."""
        drawn = self.network.decode(*(torch.tensor(values, device=self.device) for values in (capsules, label)))
        return drawn.permute(0, 2, 3, 1).cpu().numpy()

    def as_seen(self, images: np.ndarray | torch.Tensor) -> np.ndarray:
        """Images as the network gets them, in the form that `decode` returns."""
        inputs = images if isinstance(images, torch.Tensor) else self.inputs(images)
        return resized(inputs, self.network.architecture.drawn_size).permute(0, 2, 3, 1).cpu().numpy()
