"""A finished run, ready to read poses from images."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from capsnet.model import Architecture, CapsNet
from capsnet.objective import network_input
from posecore.camera import Camera
from posecore.checkpoints import load_weights
from posecore.devices import default_device
from posecore.errors import require
from posecore.geometry import nearest_rotation
from posecore.runs import WEIGHTS, Run
from posecore.store import Store

KIND = "capsnet"
BATCH = 250


@dataclass(frozen=True)
class Estimates:
    """What the network reads from n images. The fields are those of a data set."""

    label: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    scale: np.ndarray
    capsules: np.ndarray
    """(n, classes, 16)"""


class TrainedCapsNet:
    """Reads poses from images like those of the run's data set. It needs neither OpenGL nor the data set."""

    def __init__(self, run: str | os.PathLike[str], device: str | torch.device | None = None) -> None:
        self.run = Run(run)
        self.run.require_finished(KIND)
        self.manifest = self.run.description["data"]["manifest"]
        self.camera = Camera(**self.manifest["settings"]["camera"])
        self.device = default_device() if device is None else torch.device(device)
        self.network = CapsNet(Architecture(**self.run.description["settings"]["architecture"]))
        load_weights(self.network, self.run.folder / WEIGHTS)
        self.network.to(self.device).eval()

    def inputs(self, images: np.ndarray) -> torch.Tensor:
        return network_input(torch.tensor(images.copy(), device=self.device), self.network.architecture.image_size)

    @torch.no_grad()
    def estimate(self, images: np.ndarray) -> Estimates:
        """`images` are bytes (n, height, width), or (n, height, width, 3) for a run on colour."""
        shape = tuple(self.manifest["fields"]["image"]["shape"])
        images = np.asarray(images)
        require(
            len(images) and images.shape[1:] == shape and images.dtype == np.uint8,
            f"This run reads uint8 images of shape (n, {str(shape)[1:]}, not {images.dtype} of shape {images.shape}.",
        )
        outputs = [self.network(self.inputs(images[start : start + BATCH])) for start in range(0, len(images), BATCH)]
        capsules, matrix, log_scale, offset = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
        label, scale = np.linalg.norm(capsules, axis=-1).argmax(1), np.exp(log_scale)
        rotation = nearest_rotation(matrix.astype(np.float64))

        camera, models = self.camera, self.manifest["models"]
        model = label if len(models) > 1 else np.zeros_like(label)
        centre, radius = (np.array([each[key] for each in models])[model] for key in ("centre", "radius"))
        rays = camera.rays(camera.middle + offset * (camera.width, camera.height))
        position = rays * (radius * camera.fitting_distance / scale)[:, None]
        return Estimates(label, rotation, position - np.einsum("nij,nj->ni", rotation, centre), scale, capsules)

    @torch.no_grad()
    def decode(self, capsules: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The decoder's images (n, size, size, colours), from 0 to 1."""
        drawn = self.network.decode(*(torch.tensor(values, device=self.device) for values in (capsules, label)))
        return drawn.permute(0, 2, 3, 1).cpu().numpy()

    def as_seen(self, images: np.ndarray) -> np.ndarray:
        """Images as the network gets them, in the form that `decode` returns."""
        return self.inputs(images).permute(0, 2, 3, 1).cpu().numpy()

    def open_data(self, folder: Path | None) -> Store:
        """The run's own data set, or another whose labels mean the same."""
        if folder is None:
            return self.run.training_data()
        store = Store(folder)
        for key, what in (("models", "other models"), ("camera", "another size or camera"), ("color", "other colours")):
            require(
                store.manifest["settings"].get(key) == self.manifest["settings"][key],
                f"{folder} has {what} than the data that {self.run.folder} was trained on. Render it with the same.",
            )
        require(store.manifest["splits"]["test"], f"{folder} has no test images. Render it with a higher --count.")
        return store
