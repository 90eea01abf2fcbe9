"""What every reader produces, and how it becomes a triangle mesh."""

from dataclasses import dataclass

import mapbox_earcut
import numpy as np

from posecore.geometry.rotations import dot, frame_around, unit
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Mesh

MAX_FACES = 10_000_000


class UnreadableError(ValueError):
    """What is wrong with a mesh file, as the end of a sentence."""


def check_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise UnreadableError(f"it has over {MAX_FACES:,} faces, which is the limit; simplify it first")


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

    @classmethod
    def of_triangles(cls, vertices: np.ndarray, faces: np.ndarray) -> "Polygons":
        return cls(vertices, faces.reshape(-1), np.full(len(faces), 3))

    def at_corners(self, values: np.ndarray) -> np.ndarray:
        """Spread one value for each vertex to the corners."""
        return take(values, self.corners, "vertex")


def take(values: np.ndarray, index: np.ndarray, what: str) -> np.ndarray:
    if len(index) and not 0 <= index.min() <= index.max() < len(values):
        raise UnreadableError(f"a face uses a {what} that is not there (the file has {len(values):,})")
    return values[index]


def unit_colours(values: np.ndarray) -> np.ndarray:
    """Text formats write colours from 0 to 1 or from 0 to 255, and do not say which."""
    return values / 255 if values.size and np.nanmax(values) > 1.5 else values


def triangulate(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corner indices (triangles, 3) and the polygon of each. `points` has a row for every corner."""
    starts = np.cumsum(sizes) - sizes
    triangles, owners = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        which = np.flatnonzero(sizes == size)
        fan = np.column_stack([np.zeros(size - 2, np.int64), np.arange(1, size - 1), np.arange(2, size)])
        if size > 3:
            ring = points[starts[which, None] + np.arange(size)] - points[starts[which], None]
            slices = np.cross(ring[:, 1:-1], ring[:, 2:])
            normals = unit(slices.sum(1))
            # A fan is right unless one of its slices faces backwards. Those polygons are concave.
            concave = (dot(slices, normals[:, None]) < 0).any(1)
            flat = ring[concave] @ frame_around(normals[concave])[:, :2].mT
            for polygon, outline in zip(which[concave], flat, strict=True):
                ears = mapbox_earcut.triangulate_float64(outline, np.array([size], np.uint32)).reshape(-1, 3)
                triangles.append(starts[polygon] + ears.astype(np.int64))
                owners.append(np.full(len(ears), polygon))
            which = which[~concave]
        triangles.append((starts[which, None, None] + fan).reshape(-1, 3))
        owners.append(np.repeat(which, size - 2))
    return np.concatenate(triangles), np.concatenate(owners)


def assemble(parts: list[Polygons], textures: list[np.ndarray]) -> Mesh:
    """Join the parts, cut polygons into triangles and drop the vertices that no face uses."""
    check_face_count(sum(int(np.maximum(part.sizes - 2, 0).sum()) for part in parts))
    coloured = any(part.colours is not None or part.texture_of is not None for part in parts)
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in ("vertices", "faces", "colours", "uv", "texture_of")}
    offset = 0
    for part in parts:
        points = part.at_corners(np.asarray(part.vertices, np.float64))
        if not np.isfinite(points).all():
            raise UnreadableError("some vertex coordinates are not finite numbers")
        triangles, owners = triangulate(points, part.sizes)
        pieces["vertices"].append(part.vertices)
        pieces["faces"].append(part.corners[triangles].astype(np.int64) + offset)
        offset += len(part.vertices)
        if coloured:
            colours = np.full(points.shape, PLAIN_GREY / 255) if part.colours is None else part.colours
            pieces["colours"].append(np.rint(255 * np.nan_to_num(colours).clip(0, 1)).astype(np.uint8)[triangles])
        if textures:
            uv = np.zeros((len(points), 2)) if part.uv is None else np.nan_to_num(part.uv)
            texture_of = np.full(len(part.sizes), NO_TEXTURE) if part.texture_of is None else part.texture_of
            pieces["uv"].append(uv.astype(np.float32)[triangles])
            pieces["texture_of"].append(texture_of.astype(np.int32)[owners])

    if not sum(map(len, pieces["faces"])):
        if offset:
            raise UnreadableError(f"it has {offset:,} points but no faces, so no surface; mesh the point cloud first")
        raise UnreadableError("it has no faces, so no surface")
    joined = {name: np.concatenate(arrays) for name, arrays in pieces.items() if arrays}
    vertices, faces = compact(joined["vertices"].astype(np.float64), joined["faces"])
    mesh = Mesh(vertices, faces, joined.get("colours"), joined.get("uv"), joined.get("texture_of"), textures)
    if not 0 < mesh.face_areas.sum() < np.inf:
        raise UnreadableError("its faces have no measurable area, so it has no surface")
    return mesh


def compact(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return vertices[used], (np.cumsum(used, dtype=np.int32) - 1)[faces]
