"""Crops around an object's box. A network that is trained on them need not search for the object, spends its pixels
on it, and learns from the box how far it reaches. Places here run from -1 to 1 across an image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from capsnet.learning.placement import Placement
from capsnet.learning.resampling import pixel_places
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import rotation_about

WHOLE_SHARE, ROUGH_SHARE = 0.06, 0.25
"""Of the training samples, some stay whole, for images that come without a box, and some get a careless box."""


@dataclass(frozen=True)
class BoxCrop:
    fill: float = 0.94
    """The share of the crop's side that the box's longer side takes."""
    grey: int = 128
    """What lies outside the box is painted with this."""


def suits_crops(camera: Camera) -> bool:
    """Crops are turned about the middle of the image, so they need a square, centred camera."""
    return np.allclose((camera.width, camera.cx, camera.cy, camera.fx), (camera.height, *camera.middle, camera.fy))


def draw_boxes(random: np.random.Generator, count: int, *, any_roll: bool) -> dict[str, np.ndarray]:
    """The random part of training crops. `slack` is how far out each side of a box is, as a share of its size."""
    rough = random.random((count, 1, 1)) < ROUGH_SHARE
    slack = np.where(rough, random.normal(0.04, 0.05, (count, 1, 1)), 0.005)
    slack = slack + np.where(rough, 0.06, 0.025) * random.normal(0, 1, (count, 2, 2))
    angles = random.uniform(0, 2 * np.pi, count)
    roll = rotation_about((0, 0, 1), angles if any_roll else np.zeros(count))
    whole = random.random(count) < WHOLE_SHARE
    return {"roll": roll.astype(np.float32), "slack": slack.clip(-0.3).astype(np.float32), "whole": whole}


def outside(half: Tensor, size: int) -> Tensor:
    """The pixels (n, size, size) that lie outside boxes of half the width and height `half` (n, 2)."""
    across, down = (pixel_places(size, half.device).abs() > half[..., None]).unbind(1)
    return across[:, None] | down[:, :, None]


def outline_boxes(camera: Camera, outline: Tensor, placement: Placement) -> Tensor:
    """The corners (n, 2, 2) of the boxes around a model with this `outline` (n or 1, points, 3)."""
    focal = 2 * camera.fx / camera.width
    rays = F.normalize(F.pad(2 * placement.offset, (0, 1), value=focal))
    centre = rays * (camera.fitting_distance / placement.scale)[:, None]
    points = placement.rotation @ outline.mT + centre[..., None]
    return torch.stack((focal * points[:, :2] / points[:, 2:]).aminmax(dim=2), 1)


class Window(NamedTuple):
    """Square parts of images from a centred, square camera whose focal length is `focal` half widths."""

    focal: float
    middle: Tensor
    zoom: Tensor
    """(n, 1)"""
    half: Tensor
    """Half the box's width and height in the crop."""
    grey: int

    @classmethod
    def around(
        cls, camera: Camera, crop: BoxCrop, corners: Tensor, slack: Tensor | float = 0.0, whole: Tensor | None = None
    ) -> "Window":
        """For boxes with these corners (n, 2, 2), widened by `slack`. Images that are `whole` stay as they are."""
        low, high = corners.unbind(1)
        before, after = (slack * (high - low)[:, None].expand(-1, 2, -1)).unbind(1)
        middle, half = (high + after + low - before) / 2, (high + after - low + before) / 2
        zoom = crop.fill / half.amax(1, keepdim=True)
        half = half * zoom
        if whole is not None:
            middle = middle.masked_fill(whole[:, None], 0)
            zoom = zoom.masked_fill(whole[:, None], 1)
            half = half.masked_fill(whole[:, None], 1)
        return cls(2 * camera.fx / camera.width, middle, zoom, half, crop.grey)

    def cut(self, images: Tensor, size: int, roll: Tensor | None = None, beyond: str = "reflection") -> Tensor:
        """With `roll` (n, 3, 3), the window is in the image that the camera takes of the scene turned by it. `beyond`
        is what lies outside the image: its "reflection", or "zeros"."""
        roll = torch.eye(3, device=images.device)[None] if roll is None else roll
        steps = pixel_places(size, images.device) / self.zoom[..., None] + self.middle[..., None]
        across, down = (steps[:, axis, :, None] * roll[:, None, axis, :2] for axis in (0, 1))
        return F.grid_sample(images, across[:, None] + down[:, :, None], "bilinear", beyond, align_corners=False)

    def paint_outside(self, crops: Tensor) -> Tensor:
        return crops.masked_fill(outside(self.half, crops.shape[-1])[:, None], self.grey / 255)

    def undone(self) -> "Window":
        return self._replace(middle=-self.middle * self.zoom, zoom=1 / self.zoom)

    def labels(self, placement: Placement) -> Placement:
        """As if the camera had been turned and zoomed to the window."""
        rotation, offset, scale = placement
        moved = (offset - self.middle / 2) * self.zoom
        # The model shows the same side from its new place. The angle is small, so two terms of its series suffice.
        tilt = F.pad(2 * (moved - offset)[..., None] / self.focal, (2, 0, 0, 1))
        tilt = tilt - tilt.mT
        return Placement(rotation + tilt @ (rotation + tilt @ rotation / 2), moved, scale * self.zoom[:, 0])
