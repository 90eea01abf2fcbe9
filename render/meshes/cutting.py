"""A mesh without what is cut out of it, for formats that know no transparency."""

import numpy as np

from render.meshes.mesh import Mesh
from render.meshes.transparency import FAINTEST, Coverage, face_coverage

FINEST_EDGE = 0.01
"""In radii: how closely the outline of a cut-out is followed."""
MOST_FACES = 500_000
_POINTS = np.array([[2, 0, 0], [0, 2, 0], [0, 0, 2], [1, 1, 0], [0, 1, 1], [1, 0, 1]]) / 2
_QUARTERS = _POINTS[[[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]]
"""The corners of a triangle's four quarters, as weights of its own."""


def solid_parts(mesh: Mesh) -> Mesh:
    """An opaque mesh that covers what the labels do. Faces that can be seen through are cut into small pieces, and the
    clear pieces are dropped."""
    if mesh.alpha_cutoff is None:
        return mesh
    face = np.arange(len(mesh.faces))
    weights = np.tile(np.eye(3), (len(face), 1, 1))
    uneven = face_coverage(mesh) != Coverage.SOLID
    while True:
        corners = weights @ mesh.vertices[mesh.faces[face]]
        longest = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(1)
        split = uneven[face] & (longest > FINEST_EDGE * mesh.ball[1])
        if not split.any() or len(face) + 3 * split.sum() > MOST_FACES:
            break
        weights = np.vstack([weights[~split], (_QUARTERS @ weights[split, None]).reshape(-1, 3, 3)])
        face = np.r_[face[~split], face[split].repeat(4)]

    there = mesh.opacity_at(face, weights.mean(1)) >= FAINTEST
    if there.any():
        face, weights, corners = face[there], weights[there], corners[there]
    return Mesh(
        corners.reshape(-1, 3),
        np.arange(3 * len(face)).reshape(-1, 3),
        None if mesh.colours is None else np.rint(weights @ mesh.colours[face]).astype(np.uint8),
        None if mesh.uv is None else (weights @ mesh.uv[face]).astype(np.float32),
        None if mesh.texture_of is None else mesh.texture_of[face],
        [np.ascontiguousarray(texture[..., :3]) for texture in mesh.textures],
        texture_wraps=mesh.texture_wraps,
    )
