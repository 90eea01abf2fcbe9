"""From a depth frame and the centre of a hand to the points of that hand."""

from functools import lru_cache

import numpy as np

from handpose.points.neighbours import nearest_points, plane_normals
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import dot

REACH_MM = 135.0
"""The hand is what lies this near to its centre: the largest open hand, and room for the centre to be off."""
STORED_POINTS, NORMAL_NEIGHBOURS = 1024, 30
FINEST_PIXEL_MM = 2.2
"""Finer frames are read with a stride. What is left still has more points than are sampled."""
SCENE_PIXELS = 96


def centre_of(joints: np.ndarray) -> np.ndarray:
    """The middle of the box around joints (..., joints, 2 or 3)."""
    return (joints.min(-2) + joints.max(-2)) / 2


def points_near(
    depth_mm: np.ndarray, camera: Camera, centre: np.ndarray, reach: float = REACH_MM
) -> tuple[np.ndarray, float]:
    """The points (n, 3) within `reach` of the centre, and the area in mm² that each stands for."""
    (u, v), z = camera.project(centre), centre[2]
    stride = max(1, int(FINEST_PIXEL_MM * camera.fx / z + 0.35))
    half = reach * np.linalg.norm(centre) / z / max(z - reach / 2, 1) * np.array([camera.fx, camera.fy])
    left, top = max(0, int(u - half[0])), max(0, int(v - half[1]))
    window = depth_mm[top : max(0, int(v + half[1]) + 2) : stride, left : max(0, int(u + half[0]) + 2) : stride]
    rows, columns = np.nonzero((window > max(z - reach, 0)) & (window < z + reach))
    depth = window[rows, columns]
    x, y = (left + stride * columns - camera.cx) / camera.fx, (top + stride * rows - camera.cy) / camera.fy
    points = np.column_stack([x * depth, y * depth, depth])
    offsets = points - centre
    return points[dot(offsets, offsets) < reach**2], (stride * z) ** 2 / (camera.fx * camera.fy)


@lru_cache(maxsize=8)
def _shuffle(power: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(2**power)


def sample(points: np.ndarray) -> np.ndarray:
    """1024 of the points at random, repeated if there are too few. The same points give the same sample."""
    order = _shuffle(len(points).bit_length())
    return points[np.resize(order[order < len(points)], STORED_POINTS)].astype(np.float32)


def normals_at(queries: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """Normals of a plane fit to the cloud around each query, turned to the camera."""
    normals = plane_normals(cloud, nearest_points(cloud[None], queries[None], NORMAL_NEIGHBOURS)[0][0])
    return np.where(dot(normals, queries)[:, None] > 0, -normals, normals)


def shrink(depth_mm: np.ndarray, camera: Camera) -> tuple[np.ndarray, Camera]:
    """The whole frame in the middle of the detector's square, and the camera of that."""
    step = max(camera.width, camera.height) / SCENE_PIXELS
    grid = (np.arange(SCENE_PIXELS) - (SCENE_PIXELS - 1) / 2) * step
    x, y = (np.rint(grid + middle).astype(np.int64) for middle in camera.middle)
    inside = ((y >= 0) & (y < camera.height))[:, None] & (x >= 0) & (x < camera.width)
    small = depth_mm.take(y, 0, mode="clip").take(x, 1, mode="clip")
    cx, cy = ((camera.cx, camera.cy) - camera.middle) / step + (SCENE_PIXELS - 1) / 2
    return np.where(inside & (small > 0) & np.isfinite(small), small, 0), Camera(
        SCENE_PIXELS, SCENE_PIXELS, camera.fx / step, camera.fy / step, cx, cy
    )
