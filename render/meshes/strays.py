"""Faces that lie far from the rest of a model, as scans and careless exports have them."""

from dataclasses import replace

import numpy as np

from posecore.geometry.rotations import dot
from render.meshes.mesh import Mesh, area_vectors
from render.meshes.polygons import compact
from render.meshes.transparency import PER_FACE

GAP = 4.0
"""A face is far if it is this many times as far from the model's middle as anything nearer reaches."""
STRAY_AREA = 0.01
"""Far faces that are no more than this share of the surface cannot be what the model is about."""
_QUICK_LOOK = 5000


def _reach(corners: np.ndarray, middle: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(corners - middle, corners - middle).max(1))


def far_faces(mesh: Mesh, largest_share: float) -> np.ndarray:
    """The faces beyond the first wide gap that has at most `largest_share` of the area outside it."""
    sample = mesh.faces[:: max(1, len(mesh.faces) // _QUICK_LOOK)]
    corners = mesh.vertices[sample]
    areas = np.linalg.norm(area_vectors(mesh.vertices, sample), axis=1) + np.finfo(float).tiny
    middle = np.quantile(corners.mean(1), 0.5, axis=0, weights=areas, method="inverted_cdf")
    usual = np.quantile(_reach(corners, middle), 0.5, weights=areas, method="inverted_cdf")
    if _reach(mesh.vertices[None], middle)[0] < GAP * usual:
        return np.empty(0, int)

    corners = mesh.vertices[mesh.faces]
    to_box = np.linalg.norm(np.clip(middle, corners.min(1), corners.max(1)) - middle, axis=1)
    order = np.argsort(to_box)
    reached = np.maximum.accumulate(_reach(corners, middle)[order])
    inside = np.cumsum(mesh.face_areas[order])
    gaps = np.flatnonzero((to_box[order[1:]] > GAP * reached[:-1]) & (inside[:-1] >= (1 - largest_share) * inside[-1]))
    return order[gaps[0] + 1 :] if len(gaps) else np.empty(0, int)


def describe_faces(mesh: Mesh, faces: np.ndarray) -> str:
    corner = ", ".join(f"{value:.6g}" for value in mesh.vertices[mesh.faces[faces[-1], 0]])
    count = "1 face" if len(faces) == 1 else f"{len(faces):,} faces"
    return f"{count} far from the rest, as at ({corner})"


def without_faces(mesh: Mesh, faces: np.ndarray) -> Mesh:
    arrays = {name: np.delete(getattr(mesh, name), faces, 0) for name in PER_FACE if getattr(mesh, name) is not None}
    arrays["vertices"], arrays["faces"] = compact(mesh.vertices, arrays["faces"])
    return replace(mesh, **arrays)
