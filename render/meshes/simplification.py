"""Fewer triangles for the same shape."""

import numpy as np

from posecore.geometry.rotations import unit
from render.meshes.mesh import area_vectors
from render.meshes.polygons import compact
from render.meshes.topology import next_corner, sum_by

CELL_PER_FACE_WIDTH = 0.3
AGGRESSIVENESS = 5.0


def simplify(
    unit_vertices: np.ndarray, faces: np.ndarray, count: int, *, keep_rims: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Reduce to about `count` faces by quadric edge collapses.

    Vertices that are far closer together than the result's are merged first. That is much faster on large meshes,
    and it removes the slivers of CAD exports, on which the collapses get stuck.
    """
    import fast_simplification

    area = np.linalg.norm(area_vectors(unit_vertices, faces), axis=1).sum()
    cell = max(CELL_PER_FACE_WIDTH * np.sqrt(area / count), 2.0**-18)
    cells = np.rint((unit_vertices + 2) / cell).astype(np.int64) @ (1, 2**21, 2**42)
    _, merged, members = np.unique(cells, return_inverse=True, return_counts=True)
    vertices, faces = sum_by(merged, unit_vertices, len(members)) / members[:, None], merged[faces]
    vertices, faces = compact(vertices, faces[(faces != faces[:, [1, 2, 0]]).all(1)])
    if len(faces) <= count:
        return vertices, faces
    if keep_rims:
        vertices, faces = _with_fins(vertices, faces)
    return fast_simplification.simplify(vertices, faces, target_count=count, agg=AGGRESSIVENESS)


def _with_fins(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stand a small triangle on each edge of a hole. Shrinking a hole in a flat wall costs a quadric nothing, so holes
    would close. A fin is among the first faces to collapse, but its plane stays in the quadrics and holds the rim."""
    tails = faces.ravel().astype(np.int64)
    heads = tails[next_corner(np.arange(len(tails)))]
    edges = np.minimum(tails, heads) * len(vertices) + np.maximum(tails, heads)
    order = np.argsort(edges)
    changes = np.diff(edges[order], prepend=-1, append=-1) != 0
    rim = np.sort(order[changes[:-1] & changes[1:]])
    tails, heads = tails[rim], heads[rim]
    lengths = np.linalg.norm(vertices[heads] - vertices[tails], axis=1, keepdims=True)
    tips = (vertices[tails] + vertices[heads] - lengths * unit(area_vectors(vertices, faces[rim // 3]))) / 2
    fins = np.column_stack([heads, tails, len(vertices) + np.arange(len(rim))])
    return np.vstack([vertices, tips]), np.vstack([faces, fins])
