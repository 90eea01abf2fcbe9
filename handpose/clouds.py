"""What the network is given: a cloud in its own box, with the groups of each level (section 3.1 of the paper)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handpose.config import Architecture
from handpose.neighbours import farthest_points, nearest_points
from handpose.skeletons import Skeleton
from posecore.geometry import dot, rotation_about, unit

ARM_MM = (-5.0, 110.0)
"""How much of the arm, beyond the wrist, the arm-length augmentation keeps."""
STRETCH, WOBBLE_DEG = 0.08, 8.0
_FEWEST_KEPT = 100


@dataclass(frozen=True)
class Box:
    """Oriented bounding boxes. In its box a cloud has its centroid at 0 and a longest edge of 1."""

    axes: np.ndarray
    """(clouds, 3, 3), an axis in each row."""
    centre: np.ndarray
    """(clouds, 1, 3)"""
    edge: np.ndarray
    """(clouds, 1, 1), the paper's L."""

    @classmethod
    def around(cls, points: np.ndarray) -> "Box":
        """The principal axes. Their signs are arbitrary, so the first is turned to the side where the cloud trails
        off, and the last to the camera."""
        centre = points.mean(1, keepdims=True)
        offsets = points - centre
        last, _, first = np.linalg.eigh(offsets.mT @ offsets)[1].transpose(2, 0, 1)
        along = offsets @ first[..., None]
        first = np.where((along * along * along).sum(1) < 0, -first, first)
        last = np.where(dot(last, centre[:, 0])[:, None] > 0, -last, last)
        axes = np.stack([first, np.cross(last, first), last], 1)
        return cls(axes, centre, np.maximum(np.ptp(axes @ offsets.mT, axis=2).max(1), 1)[:, None, None])

    def into(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ (self.axes.mT / self.edge)

    def out_of(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.axes * self.edge) + self.centre

    def wobbled(self, random: np.random.Generator) -> "Box":
        """Turned a little, and sometimes end over end, as the axes of nearly the same cloud can be."""
        count = len(self.axes)
        turn = random.normal(0, np.radians(WOBBLE_DEG), (count, 3))
        flip = rotation_about((0, 0, 1), np.pi * (random.random(count) < 0.1))
        axes = flip @ rotation_about(turn, np.linalg.norm(turn, axis=1)) @ self.axes
        return Box(axes.astype(np.float32), self.centre, self.edge)


def pick(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Rows `index` (clouds, ...) of each cloud's `values` (clouds, points, width)."""
    first = np.arange(len(values)).reshape(-1, *[1] * (index.ndim - 1)) * values.shape[1]
    return values.reshape(-1, values.shape[2]).take(index + first, 0)


def shorten_arms(points: np.ndarray, joints: np.ndarray, skeleton: Skeleton, random: np.random.Generator) -> np.ndarray:
    """Indices that leave out the arm beyond a random length, and repeat the other points in its place."""
    count, size, _ = points.shape
    wrist = joints[:, skeleton.wrist].mean(1, keepdims=True)
    back = unit(wrist - joints[:, None, skeleton.knuckle]).mT
    # Without a wrist joint, the palm's centre stands for it, and the hand goes on beyond that.
    start = 45.0 * (skeleton.names[skeleton.wrist[0]] == "palm")
    limit = np.maximum(((joints - wrist) @ back).max(1), start) + random.uniform(*ARM_MM, (count, 1))
    kept = ((points - wrist) @ back)[..., 0] < limit
    kept |= kept.sum(1, keepdims=True) < _FEWEST_KEPT
    position = (np.arange(size) + random.integers(size, size=(count, 1))) % kept.sum(1, keepdims=True)
    return np.take_along_axis(np.argsort(~kept, 1, kind="stable"), position, 1)


def stretch_factors(count: int, random: np.random.Generator) -> np.ndarray:
    return random.uniform(1 - STRETCH, 1 + STRETCH, (count, 1, 3)).astype(np.float32)


class Hierarchy(NamedTuple):
    """Points are in farthest-point order, so the centres of each level are the first points of the one below. All of
    it depends on the points alone, and serves every stacked module."""

    points: Tensor
    normals: Tensor
    groups: tuple[Tensor, ...]
    """For each level (clouds, centres, neighbours): rows of the level below, counted over all clouds."""
    blends: tuple[Tensor, ...]
    """For each level (clouds, points below, centres): the weights that interpolate its features."""


def ball_groups(points: np.ndarray, centres: int, neighbours: int, radius: float) -> np.ndarray:
    """The nearest neighbours of the first points. One beyond the radius is replaced by the centre."""
    index, squared = nearest_points(points, np.ascontiguousarray(points[:, :centres]), neighbours)
    return np.where(squared <= radius**2, index, np.arange(centres)[:, None])


def blend_weights(points: np.ndarray, centres: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Inverse squared distances to the three nearest centres."""
    index, squared = nearest_points(np.ascontiguousarray(points[:, :centres]), points, 3)
    weights = 1 / (squared + np.float32(1e-8))
    weights /= weights @ np.ones((3, 1), np.float32)
    blend = torch.zeros(*points.shape[:2], centres, dtype=dtype, device=device)
    return blend.scatter_(2, torch.from_numpy(index).to(device), torch.from_numpy(weights).to(device, dtype))


def build_hierarchy(
    points: np.ndarray, normals: np.ndarray, architecture: Architecture, device: torch.device, dtype: torch.dtype
) -> Hierarchy:
    groups, blends, level = [], [], points
    for centres, neighbours, radius in zip(
        architecture.centres, architecture.neighbours, architecture.radii, strict=True
    ):
        first_rows = np.arange(len(level))[:, None, None] * level.shape[1]
        groups.append(torch.from_numpy(ball_groups(level, centres, neighbours, radius) + first_rows).to(device))
        blends.append(blend_weights(level, centres, device, dtype))
        level = np.ascontiguousarray(level[:, :centres])
    tensors = (torch.from_numpy(values).to(device, dtype) for values in (points, normals))
    return Hierarchy(next(tensors), next(tensors), tuple(groups), tuple(blends))


class Normalised(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    joints: np.ndarray
    box: Box


def normalise_stored(
    batch: dict[str, np.ndarray], count: int, skeleton: Skeleton, augment: str, random: np.random.Generator | None
) -> Normalised:
    """Stored clouds as `count` points in their boxes. With `random`, they are augmented."""
    points, joints = batch["points_mm"].astype(np.float32) + batch["centre_mm"][:, None], batch["joints_mm"]
    normals = batch["normals"]
    if random is not None and augment != "none":
        kept = shorten_arms(points, joints, skeleton, random)
        points, normals = pick(points, kept), pick(normals, kept)
    order = farthest_points(points, count)
    points, normals = pick(points, order), pick(normals, order).astype(np.float32)
    box, factors = Box.around(points), np.ones(3, np.float32)
    if random is not None and augment == "arm-and-stretch":
        box, factors = box.wobbled(random), stretch_factors(len(points), random)
    return Normalised(
        box.into(points) * factors, unit(normals @ box.axes.mT / factors), box.into(joints) * factors, box
    )
