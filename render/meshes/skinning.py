"""Vertices that follow joints."""

import numpy as np

from render.meshes.polygons import take


def skinned(
    vertices: np.ndarray, joint_transforms: np.ndarray, vertex_of: np.ndarray, joint_of: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each vertex as the weighted mean of where its joints (joints, 4, 4) put it; NaN if it has none.

    The last three arguments have an entry for each pair of a vertex and a joint.
    """
    counts = weights > 0  # Unused slots may name any joint.
    vertex_of, joint_of, weights = vertex_of[counts], joint_of[counts], weights[counts]
    points = take(vertices, vertex_of, "vertex")
    moved = np.empty((len(vertices), 3))
    for axis in range(3):
        rows = take(joint_transforms[:, axis], joint_of, "joint")
        coordinates = np.einsum("ni,ni->n", rows[:, :3], points) + rows[:, 3]
        moved[:, axis] = np.bincount(vertex_of, weights * coordinates, len(vertices))
    return moved / np.bincount(vertex_of, weights, len(vertices))[:, None]
