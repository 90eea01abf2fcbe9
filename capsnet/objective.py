"""What the CapsNet is trained on."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet.losses import margin_loss, reconstruction_loss, rotation_loss, soft_norm
from capsnet.model import CapsNet
from posecore.camera import Camera
from posecore.files import Json
from posecore.loader import Batch, unit_images
from posecore.symmetry import Symmetry
from posecore.trainer import Objective

FIELDS = ("image", "label", "rotation", "scale", "centre_px")
WEIGHTS = {"margin": 3.0, "rotation": 1.0, "placement": 2.0, "reconstruction": 0.15}
MARGIN_WEIGHT_FOR_MODELS = 15.0
"""When classes are models, a capsule must stay long through every rotation, and learns that only under more weight."""


def network_input(images: Tensor, size: int) -> Tensor:
    """Stored bytes to what the network sees: floats, square, and of its own size."""
    images = unit_images(images)
    if images.shape[-2:] == (size, size):
        return images
    return F.interpolate(images, (size, size), mode="bilinear", antialias=True).clamp(0, 1)


def model_symmetries(manifest: Json) -> list[Symmetry]:
    return [Symmetry.from_json(model["symmetry"]) for model in manifest["models"]]


class PoseObjective(Objective):
    network: CapsNet
    observable: Tensor
    middle: Tensor
    extent: Tensor

    def __init__(self, network: CapsNet, manifest: Json) -> None:
        super().__init__()
        self.network = network
        self._weights = WEIGHTS | ({"margin": MARGIN_WEIGHT_FOR_MODELS} if len(manifest["models"]) > 1 else {})
        groups = [symmetry.observable for symmetry in model_symmetries(manifest)]
        padded = [np.resize(group, (max(map(len, groups)), 3, 3)) for group in groups]
        camera = Camera(**manifest["settings"]["camera"])
        constants = {"observable": padded, "middle": camera.middle, "extent": (camera.width, camera.height)}
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(np.array(values), dtype=torch.float32), persistent=False)

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        """Adam moves every weight by about the rate, so a layer that sums more inputs gets a lower one."""
        net, a = self.network, self.network.architecture
        return [
            ([net.first, net.first_bias, net.second_bias], 10.0),
            ([net.second], 160 / max(a.channels, 64)),
            ([net.transforms], a.classes / 5 * min(288 / a.primary_capsules, 1) ** 0.5),
            (net.decoder.parameters(), 2.0),
            (net.head.parameters(), 1.0),
        ]

    def forward(self, batch: Batch) -> Batch:
        images, label = network_input(batch["image"], self.network.architecture.image_size), batch["label"]
        output = self.network(images)
        # The true class may choose the decoder's capsule only in training.
        reconstructions = self.network.decode(output.capsules, label if self.training else output.label)
        with torch.autocast(images.device.type, enabled=False):
            observable = self.observable[label] if len(self.observable) > 1 else self.observable
            offset = (batch["centre_px"] - self.middle) / self.extent
            misplaced = torch.column_stack([output.log_scale - batch["scale"].log(), 2 * (output.offset - offset)])
            terms = {
                "margin": margin_loss(output.lengths, label),
                "rotation": rotation_loss(output.matrix, batch["rotation"].float(), observable),
                "placement": soft_norm(misplaced, 0.003),
                # As if the image were 28x28 and grey, which keeps the balance of the terms at any size.
                "reconstruction": reconstruction_loss(reconstructions, images) * (28**2 / images[0].numel()),
            }
        loss = torch.stack([self._weights[name] * term for name, term in terms.items()]).sum(0)
        return {"loss": loss, **terms, "class_accuracy": output.label == label}
