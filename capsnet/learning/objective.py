"""What the CapsNet is trained on."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from capsnet.learning import augmentation, crops
from capsnet.learning.losses import margin_loss, reconstruction_loss, rotation_loss, soft_norm
from capsnet.learning.placement import Placement
from capsnet.network.model import Network, ParameterGroups
from posecore.compute.devices import without_autocast
from posecore.data.loader import Batch, unit_images
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.training.trainer import Objective
from render.models.object_model import stored_models

WEIGHTS = {"margin": 3.0, "rotation": 1.0, "placement": 2.0, "reconstruction": 0.15}
MARGIN_WEIGHT_FOR_MODELS = 15.0
"""When classes are models, a capsule must stay long through every rotation, and learns that only under more weight."""
PAPER_RECONSTRUCTION_WEIGHT, RECONSTRUCTION_WEIGHT_IN_CLUTTER = 0.0005, 0.0005


def network_input(images: Tensor, size: int) -> Tensor:
    """Stored bytes to what the network sees: floats, square, and of its own size."""
    return resized(unit_images(images), size)


def resized(images: Tensor, size: int) -> Tensor:
    if images.shape[-2:] == (size, size):
        return images
    return F.interpolate(images, (size, size), mode="bilinear", antialias=True).clamp(0, 1)


class ClassObjective(Objective):
    """The classifier of Sabour et al.: margin loss, a little reconstruction, and shifts of up to two pixels."""

    fields = ("image", "label")
    network: Network

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        return {"steps": random.integers(0, 2 * augmentation.PAPER_SHIFT + 1, (count, 2))}

    def forward(self, batch: Batch) -> Batch:
        images, label = network_input(batch["image"], self.network.architecture.image_size), batch["label"]
        if "steps" in batch:
            images = augmentation.shift(images, batch["steps"])
        output = self.network(images)
        drawn = self.network.decode(output.capsules, label if self.training else output.label)
        margin, reconstruction = margin_loss(output.lengths, label), reconstruction_loss(drawn, images)
        loss = margin + PAPER_RECONSTRUCTION_WEIGHT * reconstruction
        return {
            "loss": loss,
            "margin": margin,
            "reconstruction": reconstruction,
            "class_accuracy": output.label == label,
        }


def padded(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return [np.resize(each, (max(map(len, arrays)), *each.shape[1:])) for each in arrays]


def _of_each(per_model: Tensor, label: Tensor) -> Tensor:
    return per_model[label] if len(per_model) > 1 else per_model


class PoseObjective(Objective):
    fields = ("image", "label", "rotation", "scale", "centre_px")
    network: Network
    observable: Tensor
    outline: Tensor
    middle: Tensor
    extent: Tensor

    def __init__(self, network: Network, store: Store, box_crop: crops.BoxCrop | None) -> None:
        super().__init__()
        manifest = store.manifest_of(ObjectManifest)
        self.network = network
        self._box_crop = box_crop
        self._camera = camera = manifest.settings.camera
        self._rolls = manifest.settings.covers_every_roll
        self._varied = manifest.settings.randomize and network.architecture.body != "paper"
        self._weights = dict(WEIGHTS)
        if len(manifest.models) > 1:
            self._weights["margin"] = MARGIN_WEIGHT_FOR_MODELS
        if self._varied:  # A background cannot be drawn from a pose, and trying takes the capsules' room.
            self._weights["reconstruction"] = RECONSTRUCTION_WEIGHT_IN_CLUTTER
        models = stored_models(store.folder / SOURCE, manifest.models)
        constants = {
            "observable": padded([model.symmetry.observable for model in models]),
            "outline": padded([model.sketch.outline for model in models]) if box_crop else [],
            "middle": camera.middle,
            "extent": (camera.width, camera.height),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(np.array(values), dtype=torch.float32), persistent=False)

    def parameter_groups(self) -> ParameterGroups:
        return self.network.parameter_groups()

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        lighting = augmentation.draw_lighting(random, count) if self._varied else {}
        return lighting | (crops.draw_boxes(random, count, any_roll=self._rolls) if self._box_crop else {})

    def _examples(self, batch: Batch) -> tuple[Tensor, Placement]:
        """Images and their labels, with the step's changes."""
        images, size, camera = unit_images(batch["image"]), self.network.architecture.image_size, self._camera
        rotation, offset = batch["rotation"].float(), (batch["centre_px"] - self.middle) / self.extent
        if (roll := batch.get("roll")) is not None:
            rotation, offset = roll @ rotation, (roll[:, :2, :2] * offset[:, None]).sum(-1)
        pose, window = Placement(rotation, offset, batch["scale"]), None
        if self._box_crop:
            corners = crops.outline_boxes(camera, _of_each(self.outline, batch["label"]), pose)
            window = crops.Window.around(camera, self._box_crop, corners, batch.get("slack", 0.0), batch.get("whole"))
            images, pose = window.cut(resized(images, min(camera.width, 2 * size)), size, roll), window.labels(pose)
        images = resized(images, size)
        if "colour" in batch:
            images = augmentation.relight(images, batch["colour"], batch["shade"])
        return window.paint_outside(images) if window else images, pose

    def forward(self, batch: Batch) -> Batch:
        label = batch["label"]
        with without_autocast(label.device):
            images, (rotation, offset, scale) = self._examples(batch)
        # The true class may choose the pose head and the decoder's capsule only in training.
        output = self.network(images, label if self.training else None)
        drawn = self.network.decode(output.capsules, label if self.training else output.label)
        with without_autocast(label.device):
            misplaced = torch.column_stack([output.log_scale - scale.log(), 2 * (output.offset - offset)])
            squares = reconstruction_loss(drawn, resized(images, drawn.shape[-1]))
            terms = {
                "margin": margin_loss(output.lengths, label),
                "rotation": rotation_loss(output.matrix, rotation, _of_each(self.observable, label)),
                "placement": soft_norm(misplaced, 0.003),
                # As if the image were 28x28 and grey, which keeps the balance of the terms at any size.
                "reconstruction": squares * (28**2 / math.prod(drawn.shape[1:])),
            }
        loss = torch.stack([self._weights[name] * term for name, term in terms.items()]).sum(0)
        return {"loss": loss, **terms, "class_accuracy": output.label == label}
