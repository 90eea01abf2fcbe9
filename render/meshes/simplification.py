"""Fewer triangles for the same shape."""

import fast_simplification
import numpy as np

from render.meshes.mesh import area_vectors
from render.meshes.polygons import compact
from render.meshes.topology import sum_by

CELL_PER_FACE_WIDTH = 0.2
AGGRESSIVENESS = 5.0


def simplify(unit_vertices: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Reduce to about `count` faces by quadric edge collapses.

    Vertices that are far closer together than the result's are merged first. That is much faster on large meshes,
    and it removes the slivers of CAD exports, on which the collapses get stuck.
    """
    area = np.linalg.norm(area_vectors(unit_vertices, faces), axis=1).sum()
    cell = max(CELL_PER_FACE_WIDTH * np.sqrt(area / count), 2.0**-18)
    cells = np.rint((unit_vertices + 2) / cell).astype(np.int64) @ (1, 2**21, 2**42)
    _, merged, members = np.unique(cells, return_inverse=True, return_counts=True)
    vertices, faces = sum_by(merged, unit_vertices, len(members)) / members[:, None], merged[faces]
    vertices, faces = compact(vertices, faces[(faces != faces[:, [1, 2, 0]]).all(1)])
    if len(faces) <= count:
        return vertices, faces
    return fast_simplification.simplify(vertices, faces, target_count=count, agg=AGGRESSIVENESS)
