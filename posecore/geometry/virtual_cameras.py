"""Cutting an object out of a photograph, as a camera would see it that is turned towards it and zoomed."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import rotation_about, rotation_from_z, unit

SAMPLES = 2
_TO_PILLOW = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
"""Pillow has pixel centres at halves."""


@dataclass(frozen=True)
class Views:
    """Several views through `camera`, each from the place of the photograph's own."""

    camera: Camera
    turn: np.ndarray
    """(n, 3, 3), from a frame whose z axis goes through the middle of the view to the photograph's camera."""
    zoom: np.ndarray
    """(n,), how much larger things look than they would to `camera` itself."""

    @classmethod
    def towards(cls, camera: Camera, rays: np.ndarray, zoom: np.ndarray, roll: np.ndarray) -> "Views":
        """The arguments are broadcast against each other: unit rays (..., 3), and zooms and radians (...)."""
        turn = rotation_from_z(rays) @ rotation_about((0, 0, 1), roll)
        shape = np.broadcast_shapes(turn.shape[:-2], np.shape(zoom))
        return cls(
            camera, np.broadcast_to(turn, (*shape, 3, 3)).reshape(-1, 3, 3), np.broadcast_to(zoom, shape).ravel()
        )

    @property
    def _to_middle(self) -> np.ndarray:
        return rotation_from_z(self.camera.rays(self.camera.middle)).T

    @property
    def _narrowing(self) -> np.ndarray:
        return np.column_stack([1 / self.zoom, 1 / self.zoom, np.ones_like(self.zoom)])

    def cut(self, photograph: Image.Image, camera: Camera) -> np.ndarray:
        """Bytes (n, height, width[, 3]). What lies outside the photograph is black."""
        size = np.array([self.camera.width, self.camera.height])
        rays = self._to_middle @ np.linalg.inv(_TO_PILLOW @ self.camera.matrix)
        maps = _TO_PILLOW @ camera.matrix @ self.turn @ (self._narrowing[..., None] * rays)

        # Only the part that the views show is read, and it is first reduced so that no pixel is skipped.
        corners = maps @ np.array([[0, 0, 1], [size[0], 0, 1], [0, size[1], 1], [*size, 1]]).T
        pixels = corners[:, :2] / np.maximum(corners[:, 2:], 1e-6)
        low = np.clip(pixels.min((0, 2)) - 2, 0, np.array(photograph.size) - 1).astype(int)
        high = np.clip(pixels.max((0, 2)) + 2, low + 1, photograph.size).astype(int)
        step = min(camera.fx / self.camera.fx, camera.fy / self.camera.fy) / self.zoom.max()
        factor = int(np.clip(step / SAMPLES + 0.3, 1, max(photograph.size)))
        part = photograph.reduce(factor, (*low.tolist(), *high.tolist()))

        to_part = np.array([[1, 0, -low[0]], [0, 1, -low[1]], [0, 0, factor]])
        maps = to_part @ maps / (SAMPLES, SAMPLES, 1)
        extent, kind = (SAMPLES * self.camera.width, SAMPLES * self.camera.height), Image.Transform.PERSPECTIVE
        coefficients = (maps / maps[:, 2:, 2:]).reshape(-1, 9)[:, :8].tolist()
        views = (part.transform(extent, kind, each, Image.Resampling.BILINEAR) for each in coefficients)
        return np.array([np.asarray(view.reduce(SAMPLES)) for view in views])

    def to_photograph(self, poses: RigidPose) -> RigidPose:
        """Poses as seen in the views, to the photograph's camera. An object keeps the side that it shows."""
        seen = unit(poses.translation) @ self._to_middle.T
        rays = unit(seen * self._narrowing)
        rotation = rotation_from_z(rays) @ rotation_from_z(seen).mT @ self._to_middle @ poses.rotation
        return RigidPose(rotation, rays * (poses.distance * self.zoom)[:, None]).turned(self.turn)
