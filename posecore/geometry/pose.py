"""The one form in which poses pass between modules.

Unless its name says otherwise, a pose is that of the unit model: the mesh moved and scaled so that the smallest sphere
around it is the unit sphere. Its translation is then the place of the model's centre, in radii, whatever the file's
origin and unit. A `ModelFrame` converts at the edges, where labels and results are in the file's own frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from posecore.geometry.rotations import rotation_about, unit


@dataclass(frozen=True, eq=False)
class RigidPose:
    """x_camera = rotation @ x_model + translation. It is one pose, or a batch with the same leading axes."""

    rotation: np.ndarray
    """(..., 3, 3)"""
    translation: np.ndarray
    """(..., 3)"""

    @staticmethod
    def stack(poses: Sequence["RigidPose"]) -> "RigidPose":
        return RigidPose(np.array([pose.rotation for pose in poses]), np.array([pose.translation for pose in poses]))

    @staticmethod
    def join(batches: Sequence["RigidPose"]) -> "RigidPose":
        rotations, translations = zip(*((each.rotation, each.translation) for each in batches), strict=True)
        return RigidPose(np.concatenate(rotations), np.concatenate(translations))

    def __len__(self) -> int:
        return len(self.rotation)

    def __getitem__(self, index: Any) -> "RigidPose":
        return RigidPose(self.rotation[index], self.translation[index])

    def replaced(self, rows: np.ndarray, others: "RigidPose") -> "RigidPose":
        """A copy of the batch with `others` in the given rows."""
        rotation, translation = self.rotation.copy(), self.translation.copy()
        rotation[rows], translation[rows] = others.rotation, others.translation
        return RigidPose(rotation, translation)

    @property
    def matrix(self) -> np.ndarray:
        """[R | t], of shape (..., 3, 4)."""
        return np.concatenate([self.rotation, self.translation[..., None]], -1)

    @property
    def distance(self) -> np.ndarray:
        return np.linalg.norm(self.translation, axis=-1)

    @property
    def view_direction(self) -> np.ndarray:
        """The unit vector from the model to the camera, in the model's frame."""
        return unit(-np.einsum("...ij,...i->...j", self.rotation, self.translation))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """The model's points (n, 3) in the camera's frame: (..., n, 3)."""
        return points @ self.rotation.mT + self.translation[..., None, :]

    def turned(self, turn: np.ndarray) -> "RigidPose":
        """After the whole scene is turned about the camera by rotations (..., 3, 3)."""
        return RigidPose(turn @ self.rotation, np.einsum("...ij,...j->...i", turn, self.translation))

    def stepped(self, steps: np.ndarray) -> "RigidPose":
        """After `steps` (..., 6): a rotation vector about the model's origin, then a move, along the camera's axes."""
        turn = rotation_about(steps[..., :3], np.linalg.norm(steps[..., :3], axis=-1))
        return RigidPose(turn @ self.rotation, self.translation + steps[..., 3:])


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Another origin and unit for a mesh file's model, on the same axes: x = (x_file - origin) / unit."""

    origin: np.ndarray
    """(3,), or (n, 3) for a batch of poses of different models."""
    unit: float | np.ndarray
    """A number, or (n, 1)."""

    def points(self, file_points: np.ndarray) -> np.ndarray:
        return (file_points - self.origin) / self.unit

    def from_file(self, file_pose: RigidPose) -> RigidPose:
        return RigidPose(file_pose.rotation, (file_pose.translation + self._turned_origin(file_pose)) / self.unit)

    def to_file(self, pose: RigidPose) -> RigidPose:
        return RigidPose(pose.rotation, self.unit * pose.translation - self._turned_origin(pose))

    def _turned_origin(self, pose: RigidPose) -> np.ndarray:
        return (pose.rotation @ self.origin[..., None])[..., 0]
