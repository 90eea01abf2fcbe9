"""The errors of the BOP benchmark (Hodaň et al. 2020), as bop_toolkit's pose_error.py computes them."""

import math

import numpy as np
from scipy.spatial import KDTree

from objectpose.bop.dataset import ObjectInfo
from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import rotation_about

CONTINUOUS_STEPS = math.ceil(math.pi / 0.01)
BOUNDING_POINTS = 64
MSSD_THRESHOLDS, MSPD_THRESHOLDS = 0.05 * np.arange(1, 11), 5.0 * np.arange(1, 11)
"""In diameters, and in pixels of an image that is 640 wide."""
ADD_THRESHOLD = 0.1


def _about(rotation: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.block([[rotation, (point - rotation @ point)[:, None]], [np.eye(4)[3]]])


def symmetry_transforms(info: ObjectInfo) -> np.ndarray:
    """Matrices (n, 4, 4) from an entry of models_info.json, the identity first."""
    discrete = np.reshape([np.eye(4).ravel(), *info.symmetries_discrete], (-1, 4, 4))
    continuous = [
        _about(turn, np.array(entry.offset))
        for entry in info.symmetries_continuous
        for turn in rotation_about(entry.axis, 2 * np.pi * np.arange(CONTINUOUS_STEPS) / CONTINUOUS_STEPS)
    ]
    return (np.array(continuous or [np.eye(4)]) @ discrete[:, None]).reshape(-1, 4, 4)


class PoseErrors:
    """For one model, with points and poses in millimetres."""

    def __init__(self, points: np.ndarray, info: ObjectInfo) -> None:
        self._points = points
        self._symmetries = symmetry_transforms(info)
        self._tree = KDTree(points)

    @property
    def symmetric(self) -> bool:
        return len(self._symmetries) > 1

    def add(self, estimate: RigidPose, truth: RigidPose) -> float:
        return float(np.linalg.norm(estimate.apply(self._points) - truth.apply(self._points), axis=1).mean())

    def add_s(self, estimate: RigidPose, truth: RigidPose) -> float:
        """The mean distance from each point in its true place to the nearest point of the estimate."""
        return float(self._tree.query((truth.apply(self._points) - estimate.translation) @ estimate.rotation)[0].mean())

    def largest(self, estimate: RigidPose, truth: RigidPose, camera: Camera | None = None) -> float:
        """MSSD, or with a camera MSPD: the largest distance of any point, under the symmetry that makes it least."""

        def distance(points: np.ndarray, truths: RigidPose) -> np.ndarray:
            a, b = estimate.apply(points), truths.apply(points)
            return np.linalg.norm(camera.project(a) - camera.project(b) if camera else a - b, axis=-1).max(-1)

        alike = truth.matrix @ self._symmetries
        truths, best = RigidPose(alike[..., :3], alike[..., 3]), math.inf
        # A few points give a lower bound for each symmetry, and that rules most of them out.
        bounds = distance(self._points[:: max(1, len(self._points) // BOUNDING_POINTS)], truths)
        for index in np.argsort(bounds):
            if bounds[index] < best:
                best = min(best, float(distance(self._points, truths[index])))
        return best


def average_recall(errors: np.ndarray, thresholds: np.ndarray) -> float:
    return float(np.mean(errors[:, None] < thresholds))
