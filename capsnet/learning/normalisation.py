"""Taking shift, scale and roll out of a picture before the capsules, and putting them back after the decoder.

An object on black is framed by its own moments: a virtual camera aims at its centroid, rolls until its long axis is
level with the tail on the right, and zooms until it has a standard size. The network then has only the direction of
view and the light left to learn, and meets nothing new in a shift, scale or roll that it was never shown.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet.learning.placement import Placement
from capsnet.learning.resampling import pixel_places, resized, warped
from posecore.geometry.camera import Camera

SOURCE_ZOOM = 3
"""Images are first reduced to this many times the network's size."""
KEPT_SHARE = 0.9993
"""Of the object's pixels over a data set, the frames hold this share."""
REACH_LIMITS = 1.5, 4.0


@dataclass(frozen=True)
class Normalisation:
    reach: float = 2.0
    """Half the side of the frame, in radii of gyration."""
    black: float = 0.02
    solid: float = 0.25
    """From the first brightness to the second, a pixel's weight in the moments rises from 0 to 1."""
    roll: bool = True
    """Whether the roll is taken out, besides the shift and the scale."""


class Frames(NamedTuple):
    """A virtual camera for each of n images."""

    turn: Tensor
    """(n, 3, 3), from the virtual camera's axes to the real one's."""
    half: Tensor
    """(n, 1), the tangent of half its field of view."""


def _turn_from_z(rays: Tensor) -> Tensor:
    """The shortest rotation that takes +z to each unit ray (n, 3)."""
    x, y, z = rays.unbind(1)
    k = 1 / (1 + z)
    return torch.stack([1 - k * x * x, -k * x * y, x, -k * x * y, 1 - k * y * y, y, -x, -y, z], 1).view(-1, 3, 3)


def _turn_about_z(cosine: Tensor, sine: Tensor) -> Tensor:
    zero = torch.zeros_like(sine)
    return torch.stack([cosine, -sine, zero, sine, cosine, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)


def _levelling(moments: Tensor) -> Tensor:
    """The turn about z that takes x to the long axis, towards the side where the object trails off."""
    angle = torch.atan2(2 * moments[:, 1, 1], moments[:, 0, 2] - moments[:, 2, 0] + 1e-12) / 2
    cosine, sine = angle.cos(), angle.sin()
    skew = cosine**3 * moments[:, 0, 3] + 3 * cosine**2 * sine * moments[:, 1, 2]
    skew = skew + 3 * cosine * sine**2 * moments[:, 2, 1] + sine**3 * moments[:, 3, 0]
    side = torch.where(skew < 0, -1.0, 1.0)
    return _turn_about_z(side * cosine, side * sine)


def _powers(values: Tensor) -> Tensor:
    return torch.stack([torch.ones_like(values), values, values * values, values * values * values], -1)


def _with_one(points: Tensor) -> Tensor:
    return F.pad(points, (0, 1), value=1.0)


class Normaliser(nn.Module):
    """For images (n, colours, height, width) from one camera. Places in an image run from -1 to 1."""

    to_places: Tensor
    to_rays: Tensor

    def __init__(self, settings: Normalisation, camera: Camera, size: int) -> None:
        super().__init__()
        self.settings = settings
        self._size = size
        self._fitting_distance = camera.fitting_distance
        self._pixel = 1 / max(camera.fx, camera.fy)
        self.source_shape = min(camera.height, SOURCE_ZOOM * size), min(camera.width, SOURCE_ZOOM * size)
        width, height = camera.width, camera.height
        to_places = (
            np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]]) @ camera.matrix
        )
        for name, matrix in (("to_places", to_places), ("to_rays", np.linalg.inv(to_places))):
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.float32), persistent=False)

    def coverage(self, images: Tensor) -> Tensor:
        """How much of each pixel (n, height, width) is the object's."""
        return ((images.amax(1) - self.settings.black) / (self.settings.solid - self.settings.black)).clamp(0, 1)

    def _frames(self, images: Tensor) -> Frames:
        weights = self.coverage(images) + 1e-9  # An empty image is framed whole.
        weights = weights / weights.sum((1, 2), keepdim=True)
        x = pixel_places(images.shape[3], images.device) * self.to_rays[0, 0] + self.to_rays[0, 2]
        y = pixel_places(images.shape[2], images.device) * self.to_rays[1, 1] + self.to_rays[1, 2]
        centroid = torch.stack([weights.sum(1) @ x, weights.sum(2) @ y], 1)
        # moments[:, j, i] is the mean of x^i y^j about the centroid.
        moments = _powers(y - centroid[:, 1:]).mT @ weights @ _powers(x - centroid[:, :1])
        turn = _turn_from_z(F.normalize(_with_one(centroid)))
        if self.settings.roll:
            turn = turn @ _levelling(moments)
        gyration = (moments[:, 0, 2] + moments[:, 2, 0]).sqrt().clamp_min(self._pixel / 2)
        return Frames(turn, self.settings.reach * gyration[:, None])

    def _to_frame(self, frames: Frames) -> Tensor:
        """Homographies from places in the images to places in their frames."""
        return (frames.turn / _with_one(frames.half.expand(-1, 2))[:, None]).mT @ self.to_rays

    def forward(self, images: Tensor) -> tuple[Tensor, Frames]:
        """What each image's virtual camera sees, at the network's size, and those cameras."""
        images = resized(images, self.source_shape)
        frames = self._frames(images)
        to_image = self.to_places @ (frames.turn * _with_one(frames.half.expand(-1, 2))[:, None])
        samples = 1 if max(self.source_shape) < 1.5 * self._size else 2
        seen = warped(images, to_image, samples * self._size)
        return F.avg_pool2d(seen, samples).clamp(0, 1), frames

    def put_back(self, pictures: Tensor, frames: Frames) -> Tensor:
        """Square pictures of the frames, as they lie in their images. They keep their size."""
        return warped(pictures, self._to_frame(frames), pictures.shape[-1])

    def into(self, placement: Placement, frames: Frames) -> Placement:
        """Poses in the images, as the virtual cameras see them."""
        places = (self._to_frame(frames) @ _with_one(2 * placement.offset)[..., None])[..., 0]
        scale = placement.scale / (frames.half[:, 0] * self._fitting_distance)
        return Placement(frames.turn.mT @ placement.rotation, places[:, :2] / places[:, 2:] / 2, scale)

    def out_of(self, placement: Placement, frames: Frames) -> Placement:
        rays = frames.turn @ _with_one(2 * placement.offset * frames.half)[..., None]
        places = (self.to_places @ rays)[..., 0]
        scale = placement.scale * frames.half[:, 0] * self._fitting_distance
        return Placement(frames.turn @ placement.rotation, places[:, :2] / places[:, 2:] / 2, scale)

    def needed_reach(self, images: Tensor) -> float:
        """The reach at which the frames hold nearly all of the object. Tighter frames give it more pixels."""
        images = resized(images, self.source_shape)
        weights = self.coverage(images)
        y, x = torch.meshgrid(*(pixel_places(side, images.device) for side in images.shape[2:]), indexing="ij")
        places = self._to_frame(self._frames(images)) @ _with_one(torch.stack([x, y], -1)).view(-1, 3).T
        reaches = self.settings.reach * (places[:, :2] / places[:, 2:]).abs().amax(1)
        needed = np.quantile(
            reaches.ravel().numpy(), KEPT_SHARE, weights=weights.ravel().numpy() + 1e-12, method="inverted_cdf"
        )
        return round(float(np.clip(needed, *REACH_LIMITS)), 1)
