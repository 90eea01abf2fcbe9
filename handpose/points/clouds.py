"""What the network is given: a cloud in its own box, with the groups of each level (section 3.1 of the paper)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from handpose.config import Architecture
from handpose.points.grouping import farthest, nearest, pick
from handpose.skeletons import Skeleton
from posecore.data.loader import Batch
from posecore.geometry.eigen import leading_vector
from posecore.geometry.rotations import rotation_about

ARM_MM = (-5.0, 110.0)
"""How much of the arm, beyond the wrist, the arm-length augmentation keeps."""
STRETCH, WOBBLE_DEG = 0.08, 8.0
_FEWEST_KEPT = 100


def axes_without_waiting(scatter: Tensor) -> tuple[Tensor, Tensor]:
    """The longest and the shortest principal axis."""
    identity = torch.eye(3, device=scatter.device)
    scatter = scatter + 1e-6 * identity
    first = leading_vector(scatter)
    across = identity - first[:, :, None] * first[:, None]
    middle = leading_vector(across @ scatter @ across)
    return first, F.normalize(torch.linalg.cross(first, middle))


class Box(NamedTuple):
    """Oriented bounding boxes. In its box a cloud has its centroid at 0 and a longest edge of 1."""

    axes: Tensor
    """(clouds, 3, 3), an axis in each row."""
    centre: Tensor
    """(clouds, 1, 3)"""
    edge: Tensor
    """(clouds, 1, 1), the paper's L."""

    @classmethod
    def around(cls, points: Tensor) -> "Box":
        """The principal axes. Their signs are arbitrary, so the first is turned to the side where the cloud trails
        off, and the last to the camera."""
        centre = points.mean(1, keepdim=True)
        offsets = points - centre
        if points.is_cpu:
            last, _, first = torch.linalg.eigh(offsets.mT @ offsets).eigenvectors.unbind(2)
        else:
            first, last = axes_without_waiting(offsets.mT @ offsets)
        first = torch.where((offsets @ first[..., None]).pow(3).sum(1) < 0, -first, first)
        last = torch.where((last * centre[:, 0]).sum(1, keepdim=True) > 0, -last, last)
        axes = torch.stack([first, torch.linalg.cross(last, first), last], 1)
        low, high = (axes @ offsets.mT).aminmax(dim=2)
        return cls(axes, centre, (high - low).amax(1).clamp_min(1)[:, None, None])

    def into(self, points: Tensor) -> Tensor:
        return (points - self.centre) @ (self.axes.mT / self.edge)

    def out_of(self, points: Tensor) -> Tensor:
        return points @ (self.axes * self.edge) + self.centre


def draw_changes(random: np.random.Generator, count: int, augment: str) -> dict[str, np.ndarray]:
    """The random part of `normalise_stored`."""
    if augment == "none":
        return {}
    changes = {"arm_mm": random.uniform(*ARM_MM, (count, 1)), "first_point": random.random((count, 1))}
    if augment == "arm-and-stretch":
        # Turned a little, and sometimes end over end, as the axes of nearly the same cloud can be.
        turn = random.normal(0, np.radians(WOBBLE_DEG), (count, 3))
        flip = rotation_about((0, 0, 1), np.where(random.random(count) < 0.1, np.pi, 0))
        changes["wobble"] = flip @ rotation_about(turn, np.linalg.norm(turn, axis=1))
        changes["stretch"] = random.uniform(1 - STRETCH, 1 + STRETCH, (count, 1, 3))
    return {name: values.astype(np.float32) for name, values in changes.items()}


def shorten_arms(points: Tensor, joints: Tensor, skeleton: Skeleton, changes: Batch) -> Tensor:
    """Indices that leave out the arm beyond a random length, and repeat the other points in its place."""
    size = points.shape[1]
    wrist = torch.stack([joints[:, index] for index in skeleton.wrist], 1).mean(1, keepdim=True)
    back = F.normalize(wrist - joints[:, None, skeleton.knuckle], dim=2).mT
    # Without a wrist joint, the palm's centre stands for it, and the hand goes on beyond that.
    start = 45.0 if skeleton.names[skeleton.wrist[0]] == "palm" else 0.0
    kept = ((points - wrist) @ back)[..., 0] < ((joints - wrist) @ back).amax(1).clamp_min(start) + changes["arm_mm"]
    kept |= kept.sum(1, keepdim=True) < _FEWEST_KEPT
    position = torch.arange(size, device=points.device) + (size * changes["first_point"]).long()
    return (~kept).byte().argsort(dim=1, stable=True).gather(1, position % kept.sum(1, keepdim=True))


class Blend(NamedTuple):
    """How each point's features are interpolated from its three nearest centres."""

    rows: Tensor
    """(3, clouds * points), counted over all clouds."""
    weights: Tensor
    """(3, clouds, points, 1)"""


class Hierarchy(NamedTuple):
    """Points are in farthest-point order, so the centres of each level are the first points of the one below. All of
    it depends on the points alone, and serves every stacked module."""

    points: Tensor
    normals: Tensor
    groups: tuple[Tensor, ...]
    """For each level (clouds, centres, neighbours): rows of the level below, counted over all clouds."""
    blends: tuple[Blend, ...]


def ball_groups(points: Tensor, centres: int, neighbours: int, radius: float) -> Tensor:
    """The nearest neighbours of the first points. One beyond the radius is replaced by the centre."""
    index, squared = nearest(points, points[:, :centres], neighbours)
    return torch.where(squared <= radius**2, index, torch.arange(centres, device=points.device)[:, None])


def _over_all_clouds(index: Tensor, rows: int) -> Tensor:
    return index + rows * torch.arange(len(index), device=index.device)[:, None, None]


def blend_of(points: Tensor, centres: int, device: torch.device, dtype: torch.dtype) -> Blend:
    """By inverse squared distance."""
    index, squared = nearest(points[:, :centres], points, 3)
    weights = (squared.permute(2, 0, 1)[..., None].contiguous() + 1e-8).reciprocal_()
    weights = weights / weights.sum(0)
    return Blend(_over_all_clouds(index, centres).view(-1, 3).T.contiguous().to(device), weights.to(device, dtype))


def build_hierarchy(
    points: Tensor, normals: Tensor, architecture: Architecture, device: torch.device, dtype: torch.dtype
) -> Hierarchy:
    """Neighbours are found where the points are, and the result is on `device`."""
    groups = []
    blends = []
    level = points
    for centres, neighbours, radius in zip(
        architecture.centres, architecture.neighbours, architecture.radii, strict=True
    ):
        groups.append(_over_all_clouds(ball_groups(level, centres, neighbours, radius), level.shape[1]).to(device))
        blends.append(blend_of(level, centres, device, dtype))
        level = level[:, :centres]
    return Hierarchy(points.to(device, dtype), normals.to(device, dtype), tuple(groups), tuple(blends))


class Normalised(NamedTuple):
    points: Tensor
    normals: Tensor
    joints: Tensor
    box: Box


def normalise_stored(batch: Batch, count: int, skeleton: Skeleton) -> Normalised:
    """Stored clouds as `count` points in their boxes, with those of `draw_changes` that the batch has."""
    points, joints = batch["points_mm"].float() + batch["centre_mm"][:, None], batch["joints_mm"]
    normals = batch["normals"].float()
    if "arm_mm" in batch:
        kept = shorten_arms(points, joints, skeleton, batch)
        points, normals = pick(points, kept), pick(normals, kept)
    order = farthest(points, count)
    points, normals = pick(points, order), pick(normals, order)
    box = Box.around(points)
    factors = batch.get("stretch", 1.0)
    if "wobble" in batch:
        box = box._replace(axes=batch["wobble"] @ box.axes)
    normals = F.normalize(normals @ box.axes.mT / factors, dim=2)
    return Normalised(box.into(points) * factors, normals, box.into(joints) * factors, box)
