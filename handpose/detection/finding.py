"""Where the hand is in a whole frame. Both methods work on the frame as `shrink` leaves it."""

import numpy as np
import torch

from handpose.detection.hourglass import Hourglass, read_maps
from handpose.points.segmentation import centre_of, points_near
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import dot, unit

HAND_LENGTH_MM, ARM_REACH_MM = 175.0, 230.0


def centre_from_joints(scene_mm: np.ndarray, camera: Camera, joints_px: np.ndarray) -> np.ndarray | None:
    """The depth under the 2D joints places the hand. Some of them miss a thin finger, so the nearer ones count."""
    x, y = np.rint(joints_px).astype(np.int64).clip(0, len(scene_mm) - 1).T
    depths = np.sort(scene_mm[y, x]).astype(float)
    depths = depths[depths > 0]
    if not len(depths):
        return None
    on_hand = depths[np.abs(depths - depths[len(depths) // 4]) < 100]
    ray = camera.rays(centre_of(joints_px))
    return ray * ((on_hand[len(on_hand) // 2] + 5) / ray[2])


def detect(detector: Hourglass, scene_mm: np.ndarray, camera: Camera) -> tuple[np.ndarray | None, float]:
    """The centre of the likeliest hand, and the detector's confidence from 0 to 1."""
    device = next(detector.parameters()).device
    joints, confidence = read_maps(detector(torch.from_numpy(scene_mm.astype(np.float32))[None].to(device)))
    return centre_from_joints(scene_mm, camera, joints[0].cpu().numpy()), confidence.item()


def nearest_hand(scene_mm: np.ndarray, camera: Camera) -> np.ndarray | None:
    """The centre of the nearest object's free end: the last hand's length of it, seen from where its arm goes."""
    depth = np.where(scene_mm > 0, scene_mm, np.inf)
    solid = np.maximum(np.maximum(depth[1:, 1:], depth[:-1, :-1]), np.maximum(depth[1:, :-1], depth[:-1, 1:]))
    y, x = np.unravel_index(solid.argmin(), solid.shape)  # A lone speck is no object.
    if not np.isfinite(solid[y, x]):
        return None
    ray = camera.rays(np.array([x + 0.5, y + 0.5]))
    seed = ray * solid[y, x] / ray[2]
    points, _ = points_near(scene_mm, camera, seed, ARM_REACH_MM)
    close = dot(points - seed, points - seed) < HAND_LENGTH_MM**2
    if not close.any():
        return None
    if not close.all():
        away = unit(seed - points[~close].mean(0))
        tip = points[close][(points[close] @ away).argmax()]
        close = dot(points - tip, points - tip) < HAND_LENGTH_MM**2
    return (centre_of(points[close]) + points[close].mean(0)) / 2
