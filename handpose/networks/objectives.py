"""What each training stage minimises."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.detection.hourglass import Hourglass, target_maps
from handpose.networks.fields import RADIUS_MM, proposals, target_fields, vote
from handpose.networks.model import HandNetwork
from handpose.points.clouds import Hierarchy, Normalised, build_hierarchy, draw_changes, normalise_stored
from handpose.skeletons import Skeleton
from posecore.compute.devices import without_autocast
from posecore.data.loader import Batch
from posecore.training.trainer import Objective

JOINT_LOSS_PER_MM = 20.0
"""At a `vote_weight` of 1. It is about what makes the joints count as much as the fields."""


class _CloudObjective(Objective):
    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str) -> None:
        super().__init__()
        self._skeleton = skeleton
        self._augment = augment
        self._architecture = whole.architecture

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        return draw_changes(random, count, self._augment)

    def _values(self, clouds: Normalised, hierarchy: Hierarchy) -> Batch:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Batch:
        device = batch["points_mm"].device
        with without_autocast(device) as dtype:
            clouds = normalise_stored(batch, self._architecture.points, self._skeleton)
            return self._values(
                clouds, build_hierarchy(clouds.points, clouds.normals, self._architecture, device, dtype)
            )


def _error_mm(joints: Tensor, clouds: Normalised) -> Tensor:
    return (((joints - clouds.joints) * clouds.box.edge).square().sum(-1) + 1e-4).sqrt().mean(1)


class FieldObjective(_CloudObjective):
    """Equation 3: the squared error of heats and vectors, summed over points, joints and modules."""

    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str, votes: int, vote_weight: float) -> None:
        super().__init__(whole, skeleton, augment)
        self.network = whole.stacks
        self._votes = votes
        self._vote_weight = vote_weight

    def _values(self, clouds: Normalised, hierarchy: Hierarchy) -> Batch:
        radius = RADIUS_MM / clouds.box.edge
        method = self._architecture.method
        target = target_fields(clouds.points, clouds.joints, radius, self._architecture)
        fields, _ = self.network(hierarchy)
        errors = [F.mse_loss(each.float(), target, reduction="none").flatten(1).sum(1) for each in fields]
        squared = torch.stack(errors).sum(0)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self._vote_weight > 0):
            error = _error_mm(vote(*proposals(fields[-1], clouds.points, radius, self._votes, method)), clouds)
        return {"loss": squared + self._vote_weight * JOINT_LOSS_PER_MM * error, "fields": squared, "error_mm": error}


class RegressionObjective(_CloudObjective):
    """The joints from the global feature. The stacks are frozen unless regression is the whole method."""

    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str) -> None:
        super().__init__(whole, skeleton, augment)
        assert whole.regressor is not None
        self._alone = whole.architecture.method == "regression"
        self.stacks = whole.stacks.requires_grad_(self._alone)
        self.regressor = whole.regressor
        self.network = (
            nn.ModuleDict({"stacks": self.stacks, "regressor": self.regressor}) if self._alone else self.regressor
        )

    def _values(self, clouds: Normalised, hierarchy: Hierarchy) -> Batch:
        if self.stacks.training and not self._alone:
            self.stacks.eval()
        error = _error_mm(self.regressor(self.stacks(hierarchy, last_fields=False)[1]), clouds)
        return {"loss": error, "error_mm": error}


class DetectorObjective(Objective):
    def __init__(self, detector: Hourglass) -> None:
        super().__init__()
        self.network = detector

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Mirrored, it learns to find either hand; nearer or farther, hands of any size."""
        factor = random.uniform(0.85, 1.15, (count, 1, 1)).astype(np.float32)
        return {"mirrored": random.random((count, 1, 1)) < 0.5, "factor": factor}

    def forward(self, batch: Batch) -> Batch:
        scenes, joints = batch["scene_mm"].float(), batch["scene_joints_px"]
        if "mirrored" in batch:
            mirrored, (x, y) = batch["mirrored"], joints.split(1, -1)
            scenes = torch.where(mirrored, scenes.flip(2), scenes) * batch["factor"]
            joints = torch.cat([torch.where(mirrored, scenes.shape[2] - 1 - x, x), y], -1)
        logits = self.network(scenes)
        with without_autocast(logits.device):
            target = target_maps(joints, logits.shape[-1])
            loss = F.binary_cross_entropy_with_logits(logits, target, reduction="none").sum((2, 3)).mean(1)
        return {"loss": loss}
