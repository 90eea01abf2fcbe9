"""The whole estimator: the detector, the stacked PointNets, the fall-back regressor and the pose constraint."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from handpose.config import Architecture, Voting
from handpose.detection.hourglass import Hourglass
from handpose.networks.fields import RADIUS_MM, divergence, proposals, vote
from handpose.networks.mlp import SharedMlp
from handpose.networks.pointnet import PointNet
from handpose.points.clouds import Hierarchy


class Stacks(nn.Module):
    """Each module after the first also gets the features and outputs of the one before."""

    def __init__(self, joints: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        inputs = 6 if a.coordinates else 3
        passed_on = a.propagations[-1][-1] + 4 * joints
        self.stacks = nn.ModuleList([PointNet(inputs, joints, a)])
        self.stacks.extend(PointNet(inputs + passed_on, joints, a) for _ in range(a.modules - 1))

    def forward(self, cloud: Hierarchy, *, last_fields: bool = True) -> tuple[list[Tensor], Tensor]:
        """Every module's fields (clouds, points, joints, 4), and the last one's global feature."""
        inputs = torch.cat([cloud.normals, cloud.points], -1) if self.architecture.coordinates else cloud.normals
        passed_on: tuple[Tensor, ...] = ()
        fields = []
        for stack in self.stacks:
            assert isinstance(stack, PointNet)
            levels = stack.encode(cloud, torch.cat([inputs, *passed_on], -1))
            if self.architecture.method != "regression" and (last_fields or stack is not self.stacks[-1]):
                features, outputs = stack.decode(cloud, levels)
                passed_on = features, outputs.to(features.dtype)
                fields.append(outputs.unflatten(-1, (-1, 4)))
        return fields, levels[-1]


class Regressor(nn.Module):
    """Three fully connected layers from the global feature to the joints."""

    def __init__(self, joints: int, architecture: Architecture) -> None:
        super().__init__()
        self.hidden = SharedMlp(architecture.abstractions[-1][-1:], architecture.regressor)
        self.head = nn.Linear(architecture.regressor[-1], 3 * joints)
        nn.init.zeros_(self.head.weight)

    def forward(self, summary: Tensor) -> Tensor:
        hidden = self.hidden(*self.hidden.begin(summary))
        return self.head(hidden.to(self.head.weight.dtype)).view(len(summary), -1, 3)


class PoseSpace(nn.Module):
    """The principal components of the training poses, the largest first."""

    mean: Tensor
    basis: Tensor

    def __init__(self, joints: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3 * joints))
        self.register_buffer("basis", torch.eye(3 * joints))

    def fit(self, poses: Tensor) -> None:
        flat = poses.flatten(1).double()
        self.mean.copy_(flat.mean(0))
        flat = flat - flat.mean(0)
        self.basis.copy_(torch.linalg.eigh(flat.T @ flat).eigenvectors.T.flip(0))

    def forward(self, poses: Tensor, components: int) -> Tensor:
        basis = self.basis[:components]
        return ((poses.flatten(1) - self.mean) @ basis.T @ basis + self.mean).view_as(poses)


class Answer(NamedTuple):
    joints: Tensor
    """(clouds, joints, 3), in the box."""
    fields: Tensor | None
    heat: Tensor | None
    """(clouds,), the mean heat of the voting points: low when the cloud is not a hand."""


class HandNetwork(nn.Module):
    def __init__(self, joints: int, architecture: Architecture, *, detector: bool, regressor: bool) -> None:
        super().__init__()
        self.architecture = architecture
        self.stacks = Stacks(joints, architecture)
        self.poses = PoseSpace(joints)
        self.regressor = Regressor(joints, architecture) if regressor else None
        self.detector = Hourglass(joints) if detector else None

    def forward(self, cloud: Hierarchy, points: Tensor, edge_mm: Tensor, voting: Voting) -> Answer:
        """`points` are the cloud's in single precision, and `edge_mm` (clouds, 1, 1) is each box's L."""
        fields, summary = self.stacks(cloud)
        if not fields:
            assert self.regressor is not None
            return Answer(self._constrained(self.regressor(summary), voting), None, None)
        places, heat = proposals(fields[-1], points, RADIUS_MM / edge_mm, voting.votes, self.architecture.method)
        joints = vote(places, heat, voting.weighted)
        if self.regressor is not None:
            unsure = divergence(places) * edge_mm > voting.fallback_mm
            if unsure.any():
                joints = torch.where(unsure, self.regressor(summary), joints)
        return Answer(self._constrained(joints, voting), fields[-1], heat.mean((1, 2, 3)))

    def _constrained(self, joints: Tensor, voting: Voting) -> Tensor:
        return self.poses(joints, voting.components) if voting.components else joints
