"""Faces that lie on one another: repeats, decals, and the front and back of a sheet."""

import numpy as np

from posecore.geometry.rotations import dot, unit
from render.meshes.mesh import area_vectors
from render.meshes.topology import first_alike, next_corner

FOLD_DEG = 10.0
"""The two sides of a polygon that is not quite flat part by up to this, if they are cut along different diagonals."""
MOST_FACES_AT_AN_EDGE = 4


def distinct_faces(faces: np.ndarray, looks: np.ndarray, see_through: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces to keep, and which of those are one side of a pair with the same three vertices.

    `looks` (faces, 3, n) is all that decides the colour of each corner. Repeats that would only fight over the same
    pixels are dropped.
    """
    index = np.arange(len(faces))
    first = first_alike(faces)
    repeats = index[first != index]
    originals = first[repeats]
    ascending = (faces < faces[:, [1, 2, 0]]).sum(1)
    reverse = ascending[repeats] != ascending[originals]
    different = (_by_vertex(faces, looks, repeats) != _by_vertex(faces, looks, originals)).any((1, 2))
    backs = repeats[reverse & different]
    decals = repeats[different & (see_through[repeats] | see_through[originals])]
    two_faced = np.isin(index, np.r_[backs, first[backs]])
    wanted = (first == index) | two_faced | np.isin(index, decals)
    kept = index[wanted & (faces != faces[:, [1, 2, 0]]).all(1)]
    return kept, two_faced[kept]


def _by_vertex(faces: np.ndarray, looks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.take_along_axis(looks[chosen], faces[chosen].argsort(1)[..., None], 1)


def folded_faces(
    vertices: np.ndarray, faces: np.ndarray, by_edge: np.ndarray, looks: np.ndarray, see_through: np.ndarray
) -> np.ndarray:
    """Which faces are one side of a sheet whose other side looks different, however each was cut into triangles.

    The outline of such a sheet is a fold: an edge from which two faces, wound against each other, leave in the same
    direction. `by_edge` lists the half-edges so that those of one edge are together.
    """
    corners = faces.ravel()
    tails = corners[by_edge]
    heads = corners[next_corner(by_edge)]
    normals = unit(area_vectors(vertices, faces))
    corner_looks = looks.reshape(len(corners), -1)
    on_fold = np.zeros(len(vertices), bool)
    for apart in range(1, MOST_FACES_AT_AN_EDGE):
        opposed = np.flatnonzero((tails[:-apart] == heads[apart:]) & (heads[:-apart] == tails[apart:]))
        a, b = by_edge[opposed], by_edge[opposed + apart]
        folded = dot(normals[a // 3], normals[b // 3]) < -np.cos(np.radians(FOLD_DEG))
        a, b = a[folded], b[folded]
        # Seen through, a side that is drawn twice shows even if both look the same.
        differs = (corner_looks[a] != corner_looks[next_corner(b)]).any(1) | see_through[a // 3]
        differs |= (corner_looks[next_corner(a)] != corner_looks[b]).any(1)
        on_fold[corners[a[differs]]] = True
        on_fold[corners[b[differs]]] = True
    return on_fold[faces].all(1)
