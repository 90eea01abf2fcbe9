"""Surfaces in the driver's memory, and what to draw of them."""

from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import sphere_directions
from render.gl.context import Context
from render.gl.objects import Geometry, Texture
from render.meshes.mesh import NO_TEXTURE
from render.meshes.surface import Sides, Surface
from render.meshes.transparency import Coverage

SMALLEST_OPENING = 0.5
"""In pixels."""
MOST_FACES_MEASURED = 20_000
"""On more, shading is too small a part of the cost to be worth making quicker."""


@dataclass(frozen=True)
class Part:
    """The faces of one draw call."""

    first: int
    count: int
    texture: Texture | None
    sides: Sides
    coverage: Coverage
    defines: tuple[str, ...]


def eyes(poses: np.ndarray) -> np.ndarray:
    """Where the camera is in the model's frame, for poses (n, 3, 4)."""
    return -np.einsum("nij,ni->nj", poses[..., :3], poses[..., 3])


def _premultiplied(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] == 3:
        return pixels
    result = pixels.copy()
    result[..., :3] = (pixels[..., :3].astype(np.uint16) * pixels[..., 3:] + 127) // 255
    return result


class LoadedSurface:
    def __init__(self, context: Context, surface: Surface) -> None:
        self.faces = len(surface.faces)
        self.coloured = surface.colours is not None
        self.longest_edge = np.inf
        if self.faces <= MOST_FACES_MEASURED:
            corners = surface.positions[surface.faces]
            self.longest_edge = float(np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max())
        self._openings = surface.openings
        self._open_views = surface.open_views
        attributes = surface.positions, surface.normals, surface.colours, surface.uv, surface.alpha
        with context.current():
            self.geometry = Geometry(context, surface.faces, attributes)
            textures = [
                Texture(context, _premultiplied(pixels), wraps)
                for pixels, wraps in zip(surface.textures, surface.wraps, strict=True)
            ]
            self.parts = [_part(surface, index, textures) for index in range(len(surface.batches))]
            blended = [part for part in self.parts if part.coverage is Coverage.BLENDED]
            self.translucent = None
            if blended:
                self.translucent = TranslucentFaces(surface, blended, Geometry(context, surface.faces[:1], attributes))

    def hides_inside(self, poses: np.ndarray, focal: float) -> np.ndarray:
        """Whether, in each pose, the holes face away or are too small to see into."""
        if self._open_views is not None:
            nearness = np.einsum("ni,ki->nk", eyes(poses), sphere_directions(len(self._open_views)))
            around = np.argpartition(-nearness, 3, axis=1)[:, :3]
            return np.count_nonzero(self._open_views[around], axis=1) == 0
        if self._openings is None:
            return np.zeros(len(poses), bool)
        eye = eyes(poses)
        facing = (np.einsum("ni,ki->nk", eye, self._openings[:, :3]) + self._openings[:, 3]).clip(0).sum(1)
        return facing * focal**2 < SMALLEST_OPENING * (np.linalg.norm(eye, axis=1) - 1) ** 3


def _is_white(surface: Surface, first: int, count: int) -> bool:
    """White leaves a texture as it is, so it need not be passed on."""
    assert surface.colours is not None
    return bool((surface.colours == 1).all(1).take(surface.faces[first : first + count]).all())


def _part(surface: Surface, index: int, textures: list[Texture]) -> Part:
    first, count, texture, sides = surface.batches[index].tolist()
    textured = texture != NO_TEXTURE
    switches = {
        "COLOURS": surface.colours is not None and not (textured and _is_white(surface, first, count)),
        "AVERAGED": surface.averaged,
        "TEXTURE": textured,
        "TEXTURE_ALPHA": textured and surface.textures[texture].shape[2] == 4,
    }
    coverage = Coverage.SOLID if surface.coverages is None else Coverage(surface.coverages[index])
    defines = tuple(name for name, wanted in switches.items() if wanted)
    return Part(first, count, textures[texture] if textured else None, Sides(sides), coverage, defines)


class TranslucentFaces:
    """The blended faces again, in a geometry whose order changes with each pose."""

    def __init__(self, surface: Surface, parts: list[Part], geometry: Geometry) -> None:
        self.geometry = geometry
        self._parts = parts
        self._faces = [surface.faces[part.first : part.first + part.count] for part in parts]
        self._middles = [surface.positions[faces].mean(1) for faces in self._faces]

    def far_to_near(self, eye: np.ndarray) -> list[tuple[Part, np.ndarray]]:
        """The parts in order of their mean distance, each with its faces in order of theirs."""
        distances = [np.square(middles - eye).sum(1) for middles in self._middles]
        order = np.argsort([-each.mean() for each in distances], kind="stable")
        return [(self._parts[i], self._faces[i][np.argsort(-distances[i], kind="stable")]) for i in order]


@dataclass(frozen=True)
class Drawing:
    """One surface in a series of images. Lengths are in radii of the object."""

    surface: LoadedSurface
    poses: np.ndarray
    """(images, 3, 4): [R | t]"""
    lighting: np.ndarray | None = None
    """(images, 6, 4): lights and material, as surface.glsl has them."""
    shown: np.ndarray | None = None
    """For an occluder, the images that have it. Its poses may stretch it."""
    cull: bool = False
    """Skip the back faces of closed bodies, and of others where no hole shows them. It also allows shading that is
    off by a fraction of a pixel."""
    shapes: np.ndarray | None = None
    """(images, vertices, 3), for a surface that has another shape in every image."""
