"""A model as its file has it: triangles in the file's own frame and units, with their colours."""

import hashlib
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from posecore.io.files import read_arrays
from render.meshes.bounds import enclosing_ball

PLAIN_GREY = 230
"""The colour of a surface that has none."""
NO_TEXTURE = -1
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class Wrap(IntEnum):
    """What a texture shows outside of 0 to 1."""

    REPEAT = 0
    CLAMP = 1
    MIRROR = 2

    def texels(self, coordinates: np.ndarray, size: int) -> np.ndarray:
        """The texel, from 0 to `size` - 1, under each texture coordinate."""
        index = np.floor(coordinates * size).astype(np.int64)
        if self is Wrap.CLAMP:
            return index.clip(0, size - 1)
        if self is Wrap.MIRROR:
            there_and_back = index % (2 * size)
            return np.minimum(there_and_back, 2 * size - 1 - there_and_back)
        return index % size


@dataclass
class Mesh:
    vertices: np.ndarray
    """(vertices, 3) float64. Every one belongs to a face."""
    faces: np.ndarray
    """(faces, 3)"""
    colours: np.ndarray | None = None
    """(faces, 3 corners, 3) sRGB bytes. They multiply the texture where there is one."""
    uv: np.ndarray | None = None
    """(faces, 3 corners, 2), with v = 0 at the bottom of the texture."""
    texture_of: np.ndarray | None = None
    """(faces,) indices into `textures`, or NO_TEXTURE."""
    textures: list[np.ndarray] = field(default_factory=list)
    """(height, width, 3) sRGB bytes, top row first. Only a texture whose alpha counts has it, as a fourth channel."""
    unit_mm: float | None = None
    """Millimetres per unit, if the format states it."""
    missing: list[str] = field(default_factory=list)
    """Textures and material files that the model names but that could not be read."""
    opacity: np.ndarray | None = None
    """(faces, 3 corners) bytes, which multiply the texture's alpha. None if they are all 255."""
    alpha_cutoff: np.ndarray | None = None
    """(faces,) float32. Above 0 the face is a cut-out: solid where its alpha reaches this, and absent elsewhere. At 0
    it blends with what is behind it. None if nothing is transparent."""
    texture_wraps: np.ndarray | None = None
    """(textures, 2): the `Wrap` along u and along v. None if they all repeat."""
    up_axis: Axis | None = None
    """The axis that points up, if the file states it. The vertices are not turned."""

    @property
    def face_areas(self) -> np.ndarray:
        return np.linalg.norm(area_vectors(self.vertices, self.faces), axis=1)

    @cached_property
    def ball(self) -> tuple[np.ndarray, float]:
        """Centre and radius of the smallest sphere around the model."""
        return enclosing_ball(self.vertices)

    @property
    def unit_vertices(self) -> np.ndarray:
        """The vertices with the enclosing sphere as the unit sphere."""
        centre, radius = self.ball
        return (self.vertices - centre) / radius

    def _arrays(self) -> dict[str, Any]:
        named = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("textures", "missing")}
        named |= {f"texture_{index}": texture for index, texture in enumerate(self.textures)}
        return {name: np.asarray(value) for name, value in named.items() if value is not None}

    def digest(self) -> str:
        """Changes when anything that shows in a picture does."""
        state = hashlib.sha256()
        unseen = {"up_axis"}
        if self.uv is not None and 0 <= self.uv.min() <= self.uv.max() <= 1:
            unseen.add("texture_wraps")
        for name, array in self._arrays().items():
            if name not in unseen:
                state.update(np.ascontiguousarray(array).data)
        return state.hexdigest()[:16]

    def save(self, path: Path) -> None:
        np.savez(path, **self._arrays())

    @classmethod
    def load(cls, path: Path) -> "Mesh":
        arrays = read_arrays(path)
        textures: list[np.ndarray] = []
        while (texture := arrays.pop(f"texture_{len(textures)}", None)) is not None:
            textures.append(texture)
        scalars = {name: arrays.pop(name).item() for name in ("unit_mm", "up_axis") if name in arrays}
        return cls(**arrays, **scalars, textures=textures)

    def wraps(self, texture: int) -> tuple[Wrap, Wrap]:
        """How a texture continues along u and along v."""
        if self.texture_wraps is None:
            return Wrap.REPEAT, Wrap.REPEAT
        along_u, along_v = self.texture_wraps[texture]
        return Wrap(along_u), Wrap(along_v)

    def colours_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The colour (n, 3), from 0 to 1, at barycentric `weights` (n, 3) of the given faces."""
        if self.colours is None:
            return np.full((len(faces), 3), PLAIN_GREY / 255)
        colours = np.einsum("nk,nkc->nc", weights, self.colours[faces]) / 255
        return colours * self._texels_at(faces, weights)[:, :3]

    def opacity_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The opacity (n,), from 0 to 1, at barycentric `weights` (n, 3) of the given faces. A cut-out's is 0 or 1."""
        if self.alpha_cutoff is None:
            return np.ones(len(faces))
        alpha = self._texels_at(faces, weights)[:, 3]
        if self.opacity is not None:
            alpha = alpha * np.einsum("nk,nk->n", weights, self.opacity[faces]) / 255
        cutoff = self.alpha_cutoff[faces]
        # The weights sum to 1 only within rounding, which must not open holes where alpha equals the cut-off.
        return np.where(cutoff > 0, alpha >= cutoff - 1e-6, alpha)

    def _texels_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The nearest texel's red, green, blue and alpha (n, 4), from 0 to 1; ones where there is none."""
        texels = np.ones((len(faces), 4))
        if self.uv is None or self.texture_of is None:
            return texels
        uv = np.einsum("nk,nkc->nc", weights, self.uv[faces])
        texture_of = self.texture_of[faces]
        for index, texture in enumerate(self.textures):
            chosen = texture_of == index
            height, width, channels = texture.shape
            along_u, along_v = self.wraps(index)
            columns = along_u.texels(uv[chosen, 0], width)
            rows = height - 1 - along_v.texels(uv[chosen, 1], height)
            texels[chosen, :channels] = texture[rows, columns] / 255
        return texels


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal, scaled by its area."""
    a, b, c = (vertices.take(faces[:, corner], 0) for corner in range(3))
    (x, y, z), (u, v, w) = (b - a).T, (c - a).T
    return np.stack([y * w - z * v, z * u - x * w, x * v - y * u], 1) / 2
