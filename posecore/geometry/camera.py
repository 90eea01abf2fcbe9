"""The pinhole camera, as OpenCV has it: x right, y down, z forward, pixel centres at integers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from posecore.config import Intrinsics, checked_intrinsics
from posecore.errors import require

DEFAULT_FIELD_OF_VIEW_DEG = 30.0
SHORTEST_FOCAL_LENGTH = 1 / 8
"""In shorter sides of the image: a field of view of 152 degrees. Less is a focal length in millimetres."""
USUAL_OFF_CENTRE = 0.1


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        require(self.width >= 1 and self.height >= 1, "An image is at least one pixel wide and high.")
        checked_intrinsics(self.intrinsics)

    @classmethod
    def from_intrinsics(cls, width: int, height: int, intrinsics: ArrayLike) -> "Camera":
        """A user's camera, from FX FY CX CY or a 3x3 matrix."""
        camera = cls(width, height, *checked_intrinsics(intrinsics))
        focal = min(camera.fx, camera.fy)
        require(
            focal > SHORTEST_FOCAL_LENGTH * min(width, height),
            f"A focal length of {focal:g} is too short for a {width}x{height} image. FX and FY are in pixels, not "
            "millimetres.",
        )
        return camera

    @classmethod
    def with_focal(cls, width: int, height: int, focal: float) -> "Camera":
        """Square pixels, and the principal point in the middle."""
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def centred(cls, width: int, height: int, field_of_view_deg: float = DEFAULT_FIELD_OF_VIEW_DEG) -> "Camera":
        """Square pixels, and the given field of view across the shorter side."""
        focal = min(width, height) / 2 / math.tan(math.radians(field_of_view_deg) / 2)
        return cls.with_focal(width, height, focal)

    def enlarged(self, factor: int) -> "Camera":
        """The same view with `factor` times as many pixels in each direction."""
        return self.resized(factor * self.width, factor * self.height)

    def resized(self, width: int, height: int) -> "Camera":
        """The same view in an image of another size."""
        x, y = width / self.width, height / self.height
        return Camera(width, height, x * self.fx, y * self.fy, x * (self.cx + 0.5) - 0.5, y * (self.cy + 0.5) - 0.5)

    @property
    def intrinsics(self) -> Intrinsics:
        return self.fx, self.fy, self.cx, self.cy

    @property
    def doubt(self) -> str | None:
        """Why the intrinsics may not be this image's. The principal point of a cropped image may be anywhere, so
        this cannot be an error."""
        if max(abs(self.cx / self.width - 0.5), abs(self.cy / self.height - 0.5)) < USUAL_OFF_CENTRE:
            return None
        return (
            f"These intrinsics look like those of a {2 * self.cx:.0f}x{2 * self.cy:.0f} image, and this is "
            f"{self.width}x{self.height} when upright. Unless it was cropped, scale or turn them to match."
        )

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Camera coordinates (..., 3) to pixels (..., 2)."""
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) at depths (..., 1) to camera coordinates (..., 3)."""
        return np.concatenate([(pixels - (self.cx, self.cy)) / (self.fx, self.fy) * depth, depth], -1)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) to unit directions (..., 3)."""
        rays = self.unproject(pixels, np.ones((*np.shape(pixels)[:-1], 1)))
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    @property
    def middle(self) -> np.ndarray:
        """The pixel coordinates of the middle of the image."""
        return np.array([self.width - 1, self.height - 1]) / 2

    def sine_to_edge(self, rays: np.ndarray) -> np.ndarray:
        """Sine of the angle from each unit ray (..., 3) to the nearest side of the view; negative outside."""
        inward = np.array(
            [
                [self.fx, 0, self.cx + 0.5],
                [-self.fx, 0, self.width - 0.5 - self.cx],
                [0, self.fy, self.cy + 0.5],
                [0, -self.fy, self.height - 0.5 - self.cy],
            ]
        )
        return (rays @ (inward / np.linalg.norm(inward, axis=1, keepdims=True)).T).min(-1)

    @property
    def fitting_distance(self) -> float:
        """How far away a sphere of radius 1, in the middle of the image, just fits. This defines scale 1."""
        return 1 / float(self.sine_to_edge(self.rays(self.middle)))
