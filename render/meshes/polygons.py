"""What every reader produces, and how it becomes a triangle mesh."""

from dataclasses import dataclass, replace

import numpy as np

from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Mesh
from render.meshes.resources import Resources
from render.meshes.transparency import settle_transparency
from render.meshes.triangulation import cut_twins_alike, ragged_index, triangulate

MAX_FACES = 10_000_000
MAX_PLACEMENTS = 200_000


class UnreadableError(ValueError):
    """What is wrong with a mesh file, as the end of a sentence."""


def check_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise UnreadableError(f"it has over {MAX_FACES:,} faces, which is the limit; simplify it first")


def check_placement_count(count: int) -> None:
    if count > MAX_PLACEMENTS:
        raise UnreadableError(f"it places over {MAX_PLACEMENTS:,} objects, or an object contains itself")


@dataclass
class Polygons:
    vertices: np.ndarray
    corners: np.ndarray
    """The vertex index of every corner of every polygon, in a row."""
    sizes: np.ndarray
    """The number of corners of each polygon."""
    colours: np.ndarray | None = None
    """(corners, 3) sRGB from 0 to 1."""
    uv: np.ndarray | None = None
    """(corners, 2)"""
    texture_of: np.ndarray | None = None
    """(polygons,)"""
    opacity: np.ndarray | None = None
    """(corners,) from 0 to 1."""
    alpha_cutoff: np.ndarray | None = None
    """(polygons,), as in `Mesh`."""

    @classmethod
    def of_triangles(cls, vertices: np.ndarray, faces: np.ndarray) -> "Polygons":
        return cls(vertices, faces.reshape(-1), np.full(len(faces), 3))

    @property
    def starts(self) -> np.ndarray:
        """The first corner of each polygon."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def triangle_count(self) -> int:
        return int(np.maximum(self.sizes - 2, 0).sum())

    def at_corners(self, values: np.ndarray) -> np.ndarray:
        """Spread one value for each vertex to the corners."""
        return take(values, self.corners, "vertex")

    def only(self, kept: np.ndarray) -> "Polygons":
        """The polygons for which `kept` is true."""
        return self._picked(np.flatnonzero(kept), ragged_index(self.starts[kept], self.sizes[kept]))

    def reversed(self) -> "Polygons":
        """The same polygons with front and back swapped."""
        first_plus_last = np.repeat(2 * self.starts + self.sizes - 1, self.sizes)
        return self._picked(np.arange(len(self.sizes)), first_plus_last - np.arange(len(self.corners)))

    def placed(self, transform: np.ndarray) -> "Polygons":
        """Moved by a 4x4 matrix. A mirror image keeps its front on the outside."""
        moved = replace(self, vertices=transformed(self.vertices, transform))
        return moved.reversed() if np.linalg.det(transform[:3, :3]) < 0 else moved

    def _picked(self, polygons: np.ndarray, corners: np.ndarray) -> "Polygons":
        picked = replace(self, corners=self.corners[corners], sizes=self.sizes[polygons])
        for name in _PLAIN_VALUES:
            if (values := getattr(self, name)) is not None:
                setattr(picked, name, values[polygons if name in _PER_POLYGON else corners])
        return picked


_PLAIN_VALUES = {
    "colours": np.full(3, PLAIN_GREY / 255),
    "uv": np.zeros(2),
    "texture_of": np.array(NO_TEXTURE),
    "opacity": np.array(1.0),
    "alpha_cutoff": np.array(0.0),
}
"""What stands in for each optional array of `Polygons`."""
_PER_POLYGON = ("texture_of", "alpha_cutoff")


class Parts(list[Polygons]):
    """The placed parts of a scene. A small file can place a large shape many times, so the limits are checked here."""

    _triangles = 0

    def add(self, part: Polygons) -> None:
        self._triangles += part.triangle_count
        check_face_count(self._triangles)
        check_placement_count(len(self) + 1)
        self.append(part)


def transformed(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return points @ transform[:3, :3].T + transform[:3, 3]


def take(values: np.ndarray, index: np.ndarray, what: str) -> np.ndarray:
    _check_index(index, len(values), what)
    return values[index]


def _check_index(index: np.ndarray, count: int, what: str) -> None:
    if index.size and not 0 <= index.min() <= index.max() < count:
        raise UnreadableError(f"a face uses a {what} that is not there (the file has {count:,})")


def join(parts: list[Polygons]) -> Polygons:
    """The polygons of all parts as one, in order."""
    if not parts:
        return Polygons.of_triangles(np.empty((0, 3)), np.empty((0, 3), np.int64))
    corners = []
    offset = 0
    for part in parts:
        _check_index(part.corners, len(part.vertices), "vertex")
        if part.sizes.sum() != len(part.corners) or part.sizes.min(initial=0) < 0:
            raise UnreadableError("its faces do not have as many corners as they announce")
        corners.append(part.corners.astype(np.int64) + offset)
        offset += len(part.vertices)
    vertices = np.concatenate([part.vertices for part in parts], dtype=np.float64)
    whole = Polygons(vertices, np.concatenate(corners), np.concatenate([part.sizes for part in parts], dtype=np.int64))
    for name in _PLAIN_VALUES:
        if any(getattr(part, name) is not None for part in parts):
            setattr(whole, name, np.concatenate([_values_or_plain(part, name) for part in parts]))
    return whole


def _values_or_plain(part: Polygons, name: str) -> np.ndarray:
    if (values := getattr(part, name)) is not None:
        return values
    count = len(part.sizes) if name in _PER_POLYGON else len(part.corners)
    return np.broadcast_to(_PLAIN_VALUES[name], (count, *_PLAIN_VALUES[name].shape))


def assemble(parts: list[Polygons], resources: Resources) -> Mesh:
    """Join the parts, cut polygons into triangles, and drop clear faces and the vertices that no face uses."""
    check_face_count(sum(part.triangle_count for part in parts))
    whole = join(parts)
    if not whole.triangle_count:
        if count := len(whole.vertices):
            raise UnreadableError(f"it has {count:,} points but no faces, so no surface; mesh the point cloud first")
        raise UnreadableError("it has no faces, so no surface")
    points = whole.vertices[whole.corners]
    if not np.isfinite(points).all():
        raise UnreadableError("some vertex coordinates are not finite numbers")
    triangles, owners = triangulate(points, whole.sizes)
    coloured = whole.colours is not None or whole.texture_of is not None
    if coloured and whole.sizes.max() > 3:
        triangles, owners = cut_twins_alike(points, whole.sizes, _looks(whole), triangles, owners)

    mesh = Mesh(whole.vertices, whole.corners[triangles], unit_mm=resources.unit_mm, up_axis=resources.up_axis)
    mesh.missing = resources.missing
    if coloured:
        mesh.colours = _to_bytes(_values_or_plain(whole, "colours"))[triangles]
    if resources.textures:
        mesh.textures = resources.textures
        mesh.uv = np.nan_to_num(_values_or_plain(whole, "uv")).astype(np.float32)[triangles]
        mesh.texture_of = _values_or_plain(whole, "texture_of").astype(np.int32)[owners]
        if np.any(resources.wraps):
            mesh.texture_wraps = np.array(resources.wraps, np.uint8)
    if whole.alpha_cutoff is not None:
        mesh.opacity = _to_bytes(_values_or_plain(whole, "opacity"))[triangles]
        mesh.alpha_cutoff = whole.alpha_cutoff.astype(np.float32)[owners]
        settle_transparency(mesh, resources.notes)
    mesh.vertices, mesh.faces = compact(mesh.vertices, mesh.faces)
    if not 0 < mesh.face_areas.sum() < np.inf:
        raise UnreadableError("its faces have no measurable area, so it has no surface")
    return mesh


def _to_bytes(fractions: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.nan_to_num(fractions).clip(0, 1)).astype(np.uint8)


def _looks(whole: Polygons) -> np.ndarray:
    """A row for each polygon that differs between polygons that look different."""
    owner = np.repeat(np.arange(len(whole.sizes)), whole.sizes)
    columns = [*_values_or_plain(whole, "colours").T, *_values_or_plain(whole, "uv").T]
    sums = [np.bincount(owner, np.nan_to_num(column), len(whole.sizes)) for column in columns]
    return np.column_stack([*sums, _values_or_plain(whole, "texture_of")])


def compact(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return vertices[used], (np.cumsum(used, dtype=np.int32) - 1)[faces]
