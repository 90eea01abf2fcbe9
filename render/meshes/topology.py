"""How faces hang together: shared vertices, consistent winding, and closed bodies.

Corner k of face f has the number 3 f + k, and so has the half-edge from it to the next corner.
"""

from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import dot
from render.meshes.mesh import area_vectors

_GRID_BITS = 21


def components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A label for each of `count` nodes, the same for those that the links a-b connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(a), bool), (a, b)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


def sum_by(group: np.ndarray, values: np.ndarray, groups: int) -> np.ndarray:
    return np.stack([np.bincount(group, column, groups) for column in values.T], 1)


def next_corner(corner: np.ndarray) -> np.ndarray:
    return corner + np.where(corner % 3 == 2, -2, 1)


def weld(unit_vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the vertices that lie within about a millionth of the model's size."""
    cells = np.rint((unit_vertices.clip(-2, 2) + 2) / 4 * (2**_GRID_BITS - 1)).astype(np.int64)
    _, first, merged = np.unique(cells @ (1 << _GRID_BITS * np.arange(3)), return_index=True, return_inverse=True)
    return unit_vertices[first], merged[faces]


def first_alike(faces: np.ndarray) -> np.ndarray:
    """For each face, the first one that has the same three vertices in any order."""
    a, b, c = np.sort(faces, 1).astype(np.int64).T
    base = int(faces.max()) + 1
    pair = a * base + b if base < 2**_GRID_BITS else np.unique(a * base + b, return_inverse=True)[1]
    _, first, inverse = np.unique(pair * base + c, return_index=True, return_inverse=True)
    return first[inverse]


@dataclass
class Oriented:
    faces: np.ndarray
    """Wound consistently, and outwards on closed bodies."""
    flipped: np.ndarray
    """The faces whose corners were reversed."""
    closed: np.ndarray
    """Whether each face belongs to a body without a rim, whose back can never be seen."""
    neighbours: tuple[np.ndarray, np.ndarray]
    """Pairs of half-edges that are the two sides of one edge."""
    rim: np.ndarray
    """The half-edges that have no other side."""
    body: np.ndarray
    """A number for each face, the same for those that hang together."""
    by_edge: np.ndarray
    """The half-edges of the faces as they were given, sorted so that those of one edge are together."""


def orient(vertices: np.ndarray, faces: np.ndarray) -> Oriented:
    count = len(faces)
    tail, head = faces.ravel().astype(np.int64), faces[:, [1, 2, 0]].ravel().astype(np.int64)
    edge = np.minimum(tail, head) * len(vertices) + np.maximum(tail, head)
    order = np.argsort(edge, kind="stable")
    starts = np.flatnonzero(np.diff(edge[order], prepend=-1))
    pairs = starts[np.diff(starts, append=len(edge)) == 2]
    a, b = order[pairs], order[pairs + 1]

    # Each face is two nodes, one for each side. Walking over edges reaches one side of every face of a body.
    crossed = (tail[a] == tail[b]) * count
    side = components(2 * count, np.r_[a // 3, a // 3 + count], np.r_[b // 3 + crossed, b // 3 + count - crossed])
    body = np.unique(np.minimum(side[:count], side[count:]), return_inverse=True)[1]
    flipped = side[:count] > side[count:]
    volumes = dot(area_vectors(vertices, faces), vertices[faces[:, 0]]) * np.where(flipped, -1, 1)
    flipped ^= np.bincount(body, volumes)[body] < 0

    forward = (tail < head) ^ np.repeat(flipped, 3)
    opposed = forward[a] != forward[b]
    a, b = a[opposed], b[opposed]
    loose = np.ones(3 * count, bool)
    loose[a] = loose[b] = False
    rest = np.flatnonzero(loose)
    key = np.unique(edge[rest], return_inverse=True)[1] * count + body[rest // 3]
    group = np.unique(key, return_inverse=True)[1]
    rim = rest[np.bincount(group, np.where(forward[rest], 1, -1))[group] != 0]

    def renumbered(half_edge: np.ndarray) -> np.ndarray:
        """Reversing a face's corners swaps its first two half-edges."""
        return half_edge + flipped[half_edge // 3] * np.array([1, -1, 0])[half_edge % 3]

    wound = np.where(flipped[:, None], faces[:, ::-1], faces)
    closed = ~np.isin(body, body[rim // 3])
    return Oriented(wound, flipped, closed, (renumbered(a), renumbered(b)), renumbered(rim), body, order)


def lids(vertices: np.ndarray, oriented: Oriented) -> np.ndarray:
    """Triangles (n, 3, 3) that would close every hole, wound outwards: a fan from the middle of each."""
    corners = oriented.faces.ravel()
    tail, head = corners[oriented.rim], corners[next_corner(oriented.rim)]
    hole = np.unique(components(len(vertices), tail, head)[tail], return_inverse=True)[1]
    middles = sum_by(hole, vertices[tail], 0) / np.bincount(hole)[:, None]
    return np.stack([vertices[head], vertices[tail], middles[hole]], 1)
