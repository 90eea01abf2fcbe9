"""The errors of the BOP benchmark (Hodaň et al. 2020), as bop_toolkit's pose_error.py computes them."""

import math

import numpy as np
from scipy.spatial import KDTree

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import rotation_about
from posecore.io.files import Json

CONTINUOUS_STEPS = math.ceil(math.pi / 0.01)
BOUNDING_POINTS = 64
MSSD_THRESHOLDS, MSPD_THRESHOLDS = 0.05 * np.arange(1, 11), 5.0 * np.arange(1, 11)
"""In diameters, and in pixels of an image that is 640 wide."""
ADD_THRESHOLD = 0.1


def _about(rotation: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.block([[rotation, (point - rotation @ point)[:, None]], [np.eye(4)[3]]])


def symmetry_transforms(info: Json) -> np.ndarray:
    """Matrices (n, 4, 4) from an entry of models_info.json, the identity first."""
    discrete = np.reshape([np.eye(4).ravel(), *info.get("symmetries_discrete", [])], (-1, 4, 4))
    continuous = [
        _about(turn, np.array(entry["offset"]))
        for entry in info.get("symmetries_continuous", [])
        for turn in rotation_about(entry["axis"], 2 * np.pi * np.arange(CONTINUOUS_STEPS) / CONTINUOUS_STEPS)
    ]
    return (np.array(continuous or [np.eye(4)]) @ discrete[:, None]).reshape(-1, 4, 4)


def _moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return points @ poses[..., :3].mT + poses[..., None, :, 3]


class PoseErrors:
    """For one model. Poses are (3, 4) matrices [R | t]."""

    def __init__(self, points: np.ndarray, info: Json) -> None:
        self._points, self._symmetries, self._tree = points, symmetry_transforms(info), KDTree(points)

    @property
    def symmetric(self) -> bool:
        return len(self._symmetries) > 1

    def add(self, estimate: np.ndarray, truth: np.ndarray) -> float:
        return float(np.linalg.norm(_moved(self._points, estimate - truth), axis=1).mean())

    def add_s(self, estimate: np.ndarray, truth: np.ndarray) -> float:
        """The mean distance from each point in its true place to the nearest point of the estimate."""
        return float(self._tree.query((_moved(self._points, truth) - estimate[:, 3]) @ estimate[:, :3])[0].mean())

    def largest(self, estimate: np.ndarray, truth: np.ndarray, camera: Camera | None = None) -> float:
        """MSSD, or with a camera MSPD: the largest distance of any point, under the symmetry that makes it least."""

        def distance(points: np.ndarray, truths: np.ndarray) -> np.ndarray:
            a, b = _moved(points, estimate), _moved(points, truths)
            return np.linalg.norm(camera.project(a) - camera.project(b) if camera else a - b, axis=-1).max(-1)

        # A few points give a lower bound for each symmetry, and that rules most of them out.
        truths, best = truth @ self._symmetries, math.inf
        bounds = distance(self._points[:: max(1, len(self._points) // BOUNDING_POINTS)], truths)
        for index in np.argsort(bounds):
            if bounds[index] < best:
                best = min(best, float(distance(self._points, truths[index])))
        return best


def average_recall(errors: np.ndarray, thresholds: np.ndarray) -> float:
    return float(np.mean(errors[:, None] < thresholds))
