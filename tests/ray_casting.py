"""A ray caster that shares nothing with the renderer: the reference for masks, depth and normals."""

import numpy as np


def cast(vertices, faces, rotation, translation, intrinsics, width, height):
    """Depth (0 where nothing is hit) and the hit face's normal towards the camera, at the pixel centres."""
    depth, normals = np.full((height, width), np.inf), np.zeros((height, width, 3))
    inverse = np.linalg.inv(intrinsics)
    for triangle in (vertices @ rotation.T + translation)[faces]:
        corners = triangle @ intrinsics.T
        corners = corners[:, :2] / corners[:, 2:]
        left, top = np.maximum(np.ceil(corners.min(0)), 0).astype(int)
        right, bottom = np.minimum(np.floor(corners.max(0)) + 1, (width, height)).astype(int)
        if left >= right or top >= bottom or abs(np.linalg.det(triangle)) < 1e-18:
            continue
        v, u = np.mgrid[top:bottom, left:right]
        weights = np.stack([u, v, np.ones_like(u)], -1) @ inverse.T @ np.linalg.inv(triangle)
        z = np.where((weights >= 0).all(-1), 1 / weights.sum(-1), np.inf)
        nearer = z < depth[top:bottom, left:right]
        normal = np.cross(triangle[1] - triangle[0], triangle[2] - triangle[0])
        depth[top:bottom, left:right][nearer] = z[nearer]
        normals[top:bottom, left:right][nearer] = -np.sign(normal @ triangle[0]) * normal / np.linalg.norm(normal)
    return np.where(np.isfinite(depth), depth, 0), normals


def iou(a, b):
    return (a & b).sum() / (a | b).sum()
