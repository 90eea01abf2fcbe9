"""What each training stage minimises."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.clouds import Hierarchy, Normalised, build_hierarchy, normalise_stored
from handpose.fields import RADIUS_MM, proposals, target_fields, vote
from handpose.hourglass import Hourglass, target_maps
from handpose.network import HandNetwork
from handpose.skeletons import Skeleton
from posecore.loader import Batch
from posecore.trainer import Objective

JOINT_LOSS_PER_MM = 20.0
"""At a `vote_weight` of 1. It is about what makes the joints count as much as the fields."""


class _CloudObjective(Objective):
    """Its batches stay on the CPU, where clouds are sampled and grouped."""

    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str) -> None:
        super().__init__()
        self._skeleton, self._augment, self._architecture = skeleton, augment, whole.architecture

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(next(self.parameters()).device)

    def _clouds(self, batch: Batch) -> tuple[Normalised, Hierarchy]:
        arrays, random = (
            {name: values.numpy() for name, values in batch.items()},
            self.random if self.training else None,
        )
        clouds = normalise_stored(arrays, self._architecture.points, self._skeleton, self._augment, random)
        device = next(self.parameters()).device
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
        return clouds, build_hierarchy(clouds.points, clouds.normals, self._architecture, device, dtype)

    def _error_mm(self, joints: Tensor, clouds: Normalised) -> Tensor:
        squared = ((joints - self._tensor(clouds.joints)) * self._tensor(clouds.box.edge)).square().sum(-1)
        return (squared + 1e-4).sqrt().mean(1)


class FieldObjective(_CloudObjective):
    """Equation 3: the squared error of heats and vectors, summed over points, joints and modules."""

    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str, votes: int, vote_weight: float) -> None:
        super().__init__(whole, skeleton, augment)
        self.network, self._votes, self._vote_weight = whole.stacks, votes, vote_weight

    def forward(self, batch: Batch) -> Batch:
        (clouds, hierarchy), method = self._clouds(batch), self._architecture.method
        radius = RADIUS_MM / clouds.box.edge
        target = self._tensor(target_fields(clouds.points, clouds.joints, radius, self._architecture))
        with torch.autocast(target.device.type, enabled=False):
            fields, _ = self.network(hierarchy)
            squared = torch.stack(
                [F.mse_loss(each.float(), target, reduction="none").flatten(1).sum(1) for each in fields]
            ).sum(0)
            with torch.set_grad_enabled(torch.is_grad_enabled() and self._vote_weight > 0):
                voted = vote(
                    *proposals(fields[-1], self._tensor(clouds.points), self._tensor(radius), self._votes, method)
                )
                error = self._error_mm(voted, clouds)
        return {"loss": squared + self._vote_weight * JOINT_LOSS_PER_MM * error, "fields": squared, "error_mm": error}


class RegressionObjective(_CloudObjective):
    """The joints from the global feature. The stacks are frozen unless regression is the whole method."""

    def __init__(self, whole: HandNetwork, skeleton: Skeleton, augment: str) -> None:
        super().__init__(whole, skeleton, augment)
        assert whole.regressor is not None
        self._alone = whole.architecture.method == "regression"
        self.stacks, self.regressor = whole.stacks.requires_grad_(self._alone), whole.regressor
        self.network = (
            nn.ModuleDict({"stacks": self.stacks, "regressor": self.regressor}) if self._alone else self.regressor
        )

    def forward(self, batch: Batch) -> Batch:
        if self.stacks.training and not self._alone:
            self.stacks.eval()
        clouds, hierarchy = self._clouds(batch)
        with torch.autocast(hierarchy.points.device.type, enabled=False):
            joints = self.regressor(self.stacks(hierarchy, last_fields=False)[1])
        error = self._error_mm(joints, clouds)
        return {"loss": error, "error_mm": error}


class DetectorObjective(Objective):
    def __init__(self, detector: Hourglass) -> None:
        super().__init__()
        self.network = detector

    def forward(self, batch: Batch) -> Batch:
        scenes, joints = batch["scene_mm"].float(), batch["scene_joints_px"]
        if self.training:
            # Mirrored, it learns to find either hand; nearer or farther, hands of any size.
            mirrored, factor = scenes.new_tensor(
                self.random.uniform((0, 0.85), (1, 1.15), (len(scenes), 1, 1, 2))
            ).unbind(-1)
            scenes = torch.where(mirrored < 0.5, scenes.flip(2), scenes) * factor
            joints = torch.where(
                mirrored < 0.5,
                joints * joints.new_tensor((-1, 1)) + joints.new_tensor((scenes.shape[2] - 1, 0)),
                joints,
            )
        logits = self.network(scenes)
        with torch.autocast(logits.device.type, enabled=False):
            target = target_maps(joints, logits.shape[-1])
            loss = F.binary_cross_entropy_with_logits(logits, target, reduction="none").sum((2, 3)).mean(1)
        return {"loss": loss}
