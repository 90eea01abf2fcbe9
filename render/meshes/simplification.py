"""Fewer triangles for the same shape."""

from dataclasses import replace

import numpy as np

from posecore.geometry.rotations import dot, unit
from render.meshes.mesh import area_vectors
from render.meshes.polygons import compact
from render.meshes.surface import Surface
from render.meshes.topology import components, next_corner, sum_by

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


def simplify_textured(surface: Surface, count: int) -> Surface | None:
    """Reduce a solid surface towards `count` faces, and keep its textures.

    A surface has separate vertices on the two sides of a seam or a crease. Those stay where they are, so no crack opens
    and no face spans two parts of a texture.
    """
    import fast_simplification

    faces = surface.faces.astype(np.int64)
    positions = surface.positions.astype(np.float64)
    moved, fewer, collapses = fast_simplification.simplify(
        positions, faces, target_count=count, agg=AGGRESSIVENESS, preserve_border=True, return_collapses=True
    )
    merged = components(len(positions), *collapses.reshape(-1, 2).T)[faces]
    kept = (merged != merged[:, [1, 2, 0]]).all(1)
    if not 0 < kept.sum() == len(fewer):
        return None
    places = np.zeros((merged.max() + 1, 3))
    places[merged[kept]] = moved[fewer]  # The faces that are left keep their order.

    # Each new vertex takes its values from the nearest of the faces that it replaces.
    corners = positions[faces]
    gaps = places[merged] - corners.mean(1, keepdims=True)
    order = np.lexsort((dot(gaps, gaps).ravel(), merged.ravel()))
    nearest = order[np.unique(merged.ravel()[order], return_index=True)[1]] // 3
    weights = _barycentric(places, corners[nearest])

    def carried(values: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nkc->nc", weights, values[faces[nearest]]).astype(np.float32)

    assert surface.colours is not None and surface.uv is not None
    batches = surface.batches.copy()
    batches[:, 1] = np.add.reduceat(kept.astype(int), surface.batches[:, 0])
    batches[:, 0] = np.cumsum(batches[:, 1]) - batches[:, 1]
    return replace(
        surface,
        positions=places.astype(np.float32),
        normals=unit(carried(surface.normals)),
        colours=carried(surface.colours).clip(0, 1),
        uv=carried(surface.uv),
        faces=merged[kept].astype(np.uint32),
        batches=batches[batches[:, 1] > 0],
    )


def _barycentric(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The weights (n, 3) of each point's foot on its triangle's plane, kept near the triangle."""
    offsets = corners - points[:, None]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    weights = dot(np.cross(offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]), normals[:, None])
    first_two = (weights[:, :2] / np.maximum(dot(normals, normals), 1e-60)[:, None]).clip(-1, 2)
    return np.column_stack([first_two, 1 - first_two.sum(1)])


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
