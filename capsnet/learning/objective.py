"""What the CapsNet is trained on."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from capsnet.learning import augmentation, crops
from capsnet.learning.losses import margin_loss, placement_loss, reconstruction_loss, rotation_loss
from capsnet.learning.normalisation import Frames, Normaliser
from capsnet.learning.placement import Placement
from capsnet.learning.resampling import resized
from capsnet.network.model import Network, Output, ParameterGroups
from capsnet.run_settings import CapsNetRunSettings
from posecore.compute.devices import without_autocast
from posecore.data.loader import Batch, unit_images
from posecore.data.manifest import CLEAN, ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.training.trainer import Objective
from render.models.object_model import stored_models

WEIGHTS = {"margin": 3.0, "rotation": 1.0, "placement": 2.0, "reconstruction": 0.15}
MARGIN_WEIGHT_FOR_MODELS = 15.0
"""When classes are models, a capsule must stay long through every rotation, and learns that only under more weight."""
PAPER_RECONSTRUCTION_WEIGHT = 0.0005


class ClassObjective(Objective):
    """The classifier of Sabour et al.: margin loss, a little reconstruction, and shifts of up to two pixels."""

    fields = ("image", "label")
    network: Network

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        return {"steps": random.integers(0, 2 * augmentation.PAPER_SHIFT + 1, (count, 2))}

    def decoder_targets(self, batch: Batch) -> Tensor:
        return resized(unit_images(batch["image"]), self.network.architecture.image_size)

    def forward(self, batch: Batch) -> Batch:
        images, label = self.decoder_targets(batch), batch["label"]
        if "steps" in batch:
            images = augmentation.shift(images, batch["steps"])
        output = self.network(images)
        drawn = self.network.decode(output.capsules, label if self.training else output.label)
        margin, reconstruction = margin_loss(output.lengths, label), reconstruction_loss(drawn, images)
        return {
            "loss": margin + PAPER_RECONSTRUCTION_WEIGHT * reconstruction,
            "margin": margin,
            "reconstruction": reconstruction,
            "class_accuracy": output.label == label,
        }


class Examples(NamedTuple):
    inputs: Tensor
    """What the network is shown."""
    placement: Placement
    """The poses in that."""
    targets: Tensor
    """What the decoder's pictures should be, once they are put back from `frames`."""
    frames: Frames | None


def padded(arrays: list[np.ndarray]) -> np.ndarray:
    """Shorter arrays repeat their rows."""
    return np.array([np.resize(each, (max(map(len, arrays)), *each.shape[1:])) for each in arrays])


def _of_each(per_model: Tensor, label: Tensor) -> Tensor:
    return per_model[label] if len(per_model) > 1 else per_model


class PoseObjective(Objective):
    network: Network
    observable: Tensor
    outline: Tensor
    middle: Tensor
    extent: Tensor

    def __init__(self, network: Network, store: Store, settings: CapsNetRunSettings) -> None:
        super().__init__()
        manifest = store.manifest_of(ObjectManifest)
        self.network = network
        self.fields: tuple[str, ...] = ("image", "label", "rotation", "scale", "centre_px")
        if settings.clean_target:
            self.fields += (CLEAN,)
        self._box_crop = settings.box_crop
        self._camera = camera = manifest.settings.camera
        self._rolls = manifest.settings.covers_every_roll
        self._varied = manifest.settings.randomize and network.architecture.body != "paper"
        self.normaliser = None
        if settings.normalisation:
            self.normaliser = Normaliser(settings.normalisation, camera, network.architecture.image_size)
        self._weights = dict(WEIGHTS)
        if len(manifest.models) > 1:
            self._weights["margin"] = MARGIN_WEIGHT_FOR_MODELS
        if self._varied:  # In clutter, the capsules need all their room for the pose.
            self._weights["reconstruction"] = PAPER_RECONSTRUCTION_WEIGHT
        models = stored_models(store.folder / SOURCE, manifest.models)
        constants: dict[str, ArrayLike] = {
            "observable": padded([model.symmetry.observable for model in models]),
            "outline": padded([model.sketch.outline for model in models]) if settings.box_crop else [],
            "middle": camera.middle,
            "extent": (camera.width, camera.height),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def parameter_groups(self) -> ParameterGroups:
        return self.network.parameter_groups()

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        lighting = augmentation.draw_lighting(random, count) if self._varied else {}
        return lighting | (crops.draw_boxes(random, count, any_roll=self._rolls) if self._box_crop else {})

    def examples(self, batch: Batch) -> Examples:
        """With the step's changes, if the batch has them."""
        architecture, images = self.network.architecture, unit_images(batch["image"])
        offset = (batch["centre_px"] - self.middle) / self.extent
        placement = Placement(batch["rotation"].float(), offset, batch["scale"])
        if self.normaliser:
            inputs, frames = self.normaliser(images)
            targets = resized(images, architecture.drawn_size)
            return Examples(inputs, self.normaliser.into(placement, frames), targets, frames)

        clean, window = unit_images(batch[CLEAN]) if CLEAN in batch else None, None
        if self._box_crop:
            if (roll := batch.get("roll")) is not None:
                placement = Placement(
                    roll @ placement.rotation, (roll[:, :2, :2] * offset[:, None]).sum(-1), placement.scale
                )
            corners = crops.outline_boxes(self._camera, _of_each(self.outline, batch["label"]), placement)
            window = crops.Window.around(
                self._camera, self._box_crop, corners, batch.get("slack", 0.0), batch.get("whole")
            )
            images = window.cut(
                resized(images, min(self._camera.width, 2 * architecture.image_size)), architecture.image_size, roll
            )
            placement = window.labels(placement)
            if clean is not None:
                clean = window.cut(clean, architecture.drawn_size, roll, "zeros")
        images = resized(images, architecture.image_size)
        if "colour" in batch:
            images = augmentation.relight(images, batch["colour"], batch["shade"])
        if window:
            images = window.paint_outside(images)
        return Examples(images, placement, resized(images if clean is None else clean, architecture.drawn_size), None)

    def decoder_targets(self, batch: Batch) -> Tensor:
        """About what the decoder itself has to draw."""
        examples = self.examples(batch)
        return resized(examples.inputs, examples.targets.shape[-1]) if self.normaliser else examples.targets

    def pose_terms(self, output: Output, truth: Placement, label: Tensor) -> Batch:
        return {
            "rotation": rotation_loss(output.matrix, truth.rotation, _of_each(self.observable, label)),
            "placement": placement_loss(output.log_scale, output.offset, truth.scale, truth.offset),
        }

    def reconstruction_term(self, drawn: Tensor, targets: Tensor, frames: Frames | None) -> Tensor:
        if self.normaliser and frames:
            drawn = self.normaliser.put_back(drawn, frames)
        # As if the image were 28x28 and grey, which keeps the balance of the terms at any size.
        return reconstruction_loss(drawn, targets) * (28**2 / math.prod(drawn.shape[1:]))

    def total(self, terms: Batch) -> Tensor:
        return torch.stack([self._weights[name] * term for name, term in terms.items()]).sum(0)

    def forward(self, batch: Batch) -> Batch:
        label = batch["label"]
        with without_autocast(label.device):
            examples = self.examples(batch)
        # The true class may choose the pose head and the decoder's capsule only in training.
        output = self.network(examples.inputs, label if self.training else None)
        drawn = self.network.decode(output.capsules, label if self.training else output.label)
        with without_autocast(label.device):
            terms = {
                "margin": margin_loss(output.lengths, label),
                **self.pose_terms(output, examples.placement, label),
                "reconstruction": self.reconstruction_term(drawn, examples.targets, examples.frames),
            }
        return {"loss": self.total(terms), **terms, "class_accuracy": output.label == label}
