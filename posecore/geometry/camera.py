"""The pinhole camera, as OpenCV has it: x right, y down, z forward, pixel centres at integers."""

import math
from dataclasses import dataclass

import numpy as np

from posecore.errors import require

DEFAULT_FIELD_OF_VIEW_DEG = 30.0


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
        require(
            all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy))) and self.fx > 0 and self.fy > 0,
            "Intrinsics are FX FY CX CY in pixels, with FX and FY above zero.",
        )

    @classmethod
    def centred(cls, width: int, height: int, field_of_view_deg: float = DEFAULT_FIELD_OF_VIEW_DEG) -> "Camera":
        """Square pixels, and the given field of view across the shorter side."""
        focal = min(width, height) / 2 / math.tan(math.radians(field_of_view_deg) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    def enlarged(self, factor: int) -> "Camera":
        """The same view with `factor` times as many pixels in each direction."""
        cx, cy = (factor * (each + 0.5) - 0.5 for each in (self.cx, self.cy))
        return Camera(factor * self.width, factor * self.height, factor * self.fx, factor * self.fy, cx, cy)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Camera coordinates (..., 3) to pixels (..., 2)."""
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) to unit directions (..., 3)."""
        xy = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        rays = np.concatenate([xy, np.ones_like(xy[..., :1])], -1)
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
