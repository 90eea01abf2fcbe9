"""A mesh made ready to draw: inside the unit sphere, with normals, and sorted into draw calls."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from posecore.geometry.rotations import dot, unit
from posecore.io.files import read_arrays
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Mesh, Wrap, area_vectors
from render.meshes.topology import components, lids, next_corner, orient, sum_by, weld
from render.meshes.transparency import Coverage, face_coverage
from render.meshes.twins import distinct_faces, folded_faces

CREASE_DEG = 35.0
MOST_RIM_EDGES = 1000
LARGEST_BULGE = 0.08
"""An edge is also sharp if angle times face width (in radii) exceeds this: two wide faces at a slight angle are a
roof, not a piece of a curve."""


class Sides(IntEnum):
    BOTH = 0
    CLOSED = 1
    """Part of a closed body: back faces may be skipped."""
    FRONT = 2
    """The back is another face with its own colour: back faces must be skipped."""


@dataclass
class Surface:
    positions: np.ndarray
    normals: np.ndarray
    faces: np.ndarray
    batches: np.ndarray
    """A row for each draw call: first face, number of faces, texture, `Sides`."""
    colours: np.ndarray | None = None
    uv: np.ndarray | None = None
    textures: list[np.ndarray] = field(default_factory=list)
    averaged: bool = False
    """The normals are averages over a finer mesh. Their length darkens rough places, as it should."""
    openings: np.ndarray | None = None
    """Planes (n, 4) over the holes, each scaled by the area that it closes. A camera that is behind them all sees no
    back face."""
    open_views: np.ndarray | None = None
    """In place of `openings`: for each of as many `sphere_directions`, whether a camera there sees back faces."""
    wraps: list[tuple[Wrap, Wrap]] = field(default_factory=list)
    """For each texture."""
    coverages: np.ndarray | None = None
    """The `Coverage` of each draw call. None if all are solid."""
    alpha: np.ndarray | None = None
    """(vertices, 2): the opacity and the cut-off, with `coverages`."""

    def take_textures(self, mesh: Mesh) -> None:
        self.textures = mesh.textures
        self.wraps = [mesh.wraps(index) for index in range(len(mesh.textures))]

    def save(self, path: Path) -> None:
        """Only simplified surfaces are stored, and they are solid. Their textures are the mesh's."""
        names = ("positions", "normals", "faces", "batches", "colours", "uv", "openings", "open_views")
        arrays: dict[str, Any] = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Surface":
        arrays = read_arrays(path)
        return cls(**arrays, averaged="uv" not in arrays)


_COLOUR, _UV, _ALPHA = slice(0, 3), slice(3, 5), slice(-2, None)
"""The columns of `_corner_looks`."""


def surface_of(mesh: Mesh) -> Surface:
    return build_surface(mesh.unit_vertices, mesh.faces, mesh)


def build_surface(
    vertices: np.ndarray,
    faces: np.ndarray,
    paint: Mesh | None = None,
    crease_deg: float = CREASE_DEG,
    largest_bulge: float = LARGEST_BULGE,
) -> Surface:
    """Weld and orient the faces, smooth all but sharp edges, and take colours and textures from `paint`."""
    vertices, faces = weld(vertices, faces)
    coverage = np.full(len(faces), Coverage.SOLID) if paint is None else face_coverage(paint)
    texture_of = np.full(len(faces), NO_TEXTURE) if paint is None or paint.texture_of is None else paint.texture_of
    looks = _corner_looks(paint, texture_of, transparent=bool(coverage.any()))
    kept, two_faced = distinct_faces(faces, looks, coverage != Coverage.SOLID)
    faces, looks, coverage, texture_of = faces[kept], looks[kept], coverage[kept], texture_of[kept]
    see_through = coverage != Coverage.SOLID

    oriented = orient(vertices, faces)
    if looks.size:
        two_faced |= folded_faces(vertices, faces, oriented.by_edge, looks, see_through)
    flipped = oriented.flipped
    looks = np.where(flipped[:, None, None], looks[:, ::-1], looks)
    group, normals = _smooth_groups(vertices, oriented.faces, oriented.neighbours, crease_deg, largest_bulge)
    if two_faced.any():
        # Twins keep the winding and the flat normal that the file gave them: it says which side each one is.
        back = two_faced & flipped
        oriented.faces[back], looks[back] = oriented.faces[back, ::-1], looks[back, ::-1]
        group[two_faced] = len(normals) + np.arange(3 * two_faced.sum()).reshape(-1, 3)
        normals = np.vstack([normals, unit(area_vectors(vertices, faces[two_faced])).repeat(3, 0)])

    closed = oriented.closed & ~np.isin(oriented.body, oriented.body[see_through])
    sides = np.where(two_faced, Sides.FRONT, np.where(closed, Sides.CLOSED, Sides.BOTH))
    textures = [] if paint is None else paint.textures
    call = (coverage.astype(np.int64) * (len(textures) + 1) + texture_of - NO_TEXTURE) * len(Sides) + sides
    order = np.argsort(call << 32 | _z_order(vertices[faces[:, 0]]), kind="stable")
    _, firsts, counts = np.unique(call[order], return_index=True, return_counts=True)

    group, looks = group[order].ravel(), looks[order].reshape(3 * len(faces), -1)
    source, indices = _shared_corners(group, looks)
    surface = Surface(
        positions=vertices[oriented.faces[order].ravel()[source]].astype(np.float32),
        normals=normals[group[source]].astype(np.float32),
        faces=indices.reshape(-1, 3).astype(np.uint32),
        batches=np.column_stack([firsts, counts, texture_of[order[firsts]], sides[order[firsts]]]),
    )
    if paint is not None and looks.size:
        surface.colours = looks[source, _COLOUR] / 255
        surface.uv = None if paint.uv is None else looks[source, _UV]
        surface.take_textures(paint)
    if see_through.any():
        surface.coverages = coverage[order[firsts]]
        surface.alpha = looks[source, _ALPHA]
    elif 0 < len(oriented.rim) <= MOST_RIM_EDGES:
        surface.openings = _planes(lids(vertices, oriented))
    return surface


def _planes(triangles: np.ndarray) -> np.ndarray:
    areas = area_vectors(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3))
    return np.column_stack([areas, -dot(areas, triangles[:, 0])])


def _corner_looks(paint: Mesh | None, texture_of: np.ndarray, transparent: bool) -> np.ndarray:
    """What the mesh has of colour, UV, texture, opacity and cut-off, for every corner: (faces, 3, columns)."""
    corners = len(texture_of), 3
    if paint is None or (paint.colours is None and paint.uv is None and not transparent):
        return np.empty((*corners, 0), np.float32)
    columns = [np.full((*corners, 3), PLAIN_GREY) if paint.colours is None else paint.colours]
    if paint.uv is not None:
        columns += [paint.uv, np.broadcast_to(texture_of[:, None], corners)]
    if transparent and paint.alpha_cutoff is not None:
        columns.append(np.ones(corners) if paint.opacity is None else paint.opacity / 255)
        columns.append(np.broadcast_to(paint.alpha_cutoff[:, None], corners))
    return np.concatenate([np.atleast_3d(values) for values in columns], 2, dtype=np.float32)


def _smooth_groups(
    vertices: np.ndarray,
    faces: np.ndarray,
    neighbours: tuple[np.ndarray, np.ndarray],
    crease_deg: float,
    largest_bulge: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Group the corners that no sharp edge separates. Returns each corner's group (faces, 3) and the normals."""
    areas = area_vectors(vertices, faces)
    normals, sizes = unit(areas), np.linalg.norm(areas, axis=1)
    a, b = neighbours
    angle = np.arccos(dot(normals[a // 3], normals[b // 3]).clip(-1, 1))
    corners = faces.ravel()
    length = np.linalg.norm(vertices[corners[a]] - vertices[corners[b]], axis=1)
    smooth = (angle < np.radians(crease_deg)) & (
        angle * 2 * np.minimum(sizes[a // 3], sizes[b // 3]) <= largest_bulge * length
    )
    a, b = a[smooth], b[smooth]
    group = components(faces.size, np.r_[a, next_corner(a)], np.r_[next_corner(b), b])

    # Weighting by the corner's angle makes the normal independent of how a polygon was cut into triangles, and
    # weighting by the face's width lets a flat side win over the narrow fillet beside it.
    edges = vertices[faces[:, [1, 2, 0]]] - vertices[faces]
    width = sizes / np.sqrt(dot(edges, edges).max(1))
    weight = np.arctan2(2 * sizes[:, None], -dot(edges, edges[:, [2, 0, 1]])) * width[:, None]
    summed = sum_by(group, (weight[..., None] * normals[:, None]).reshape(-1, 3), int(group.max()) + 1)
    return group.reshape(-1, 3), unit(summed)


def _z_order(points: np.ndarray) -> np.ndarray:
    """A key that keeps near points together, so that the driver transforms each vertex few times."""
    cells = ((points.clip(-1, 1) + 1) * 511).astype(np.int64)
    spread = sum(((np.arange(1024) >> bit) & 1) << 3 * bit for bit in range(10))
    return np.asarray(spread)[cells] @ (1, 2, 4)


def _shared_corners(group: np.ndarray, looks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make one vertex of the corners that agree in everything. Returns a corner for each vertex, in order of first
    use, and the vertex of each corner."""
    key = group.astype(np.uint64)
    for column in looks.view(np.uint32).T:
        key = (key ^ key >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + column
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    order = np.argsort(first)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return first[order], rank[inverse]
