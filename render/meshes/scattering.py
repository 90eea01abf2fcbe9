"""Points spread evenly over a surface."""

import numpy as np

from posecore.data.seeded import even_rows
from render.meshes.mesh import Mesh


def scatter(mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The face (count,) of each point and its barycentric weights (count, 3)."""
    total = np.cumsum(mesh.face_areas)
    faces = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    a, b = even_rows(0, "surface", np.arange(count), 2).T
    return faces, np.column_stack([1 - np.sqrt(a), np.sqrt(a) * (1 - b), np.sqrt(a) * b])
