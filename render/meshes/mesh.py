"""A model as its file has it: triangles in the file's own frame and units, with their colours."""

import hashlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from posecore.io.files import read_arrays
from render.meshes.bounds import enclosing_ball

PLAIN_GREY = 230
"""The colour of a surface that has none."""
NO_TEXTURE = -1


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
    unit_mm: float | None = None
    """Millimetres per unit, if the format states it."""
    missing: list[str] = field(default_factory=list)
    """Textures and material files that the model names but that could not be read."""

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
        for array in self._arrays().values():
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
        unit_mm = arrays.pop("unit_mm", None)
        return cls(**arrays, textures=textures, unit_mm=None if unit_mm is None else float(unit_mm))

    def colours_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The colour (n, 3), from 0 to 1, at barycentric `weights` (n, 3) of the given faces."""
        if self.colours is None:
            return np.full((len(faces), 3), PLAIN_GREY / 255)
        colours = np.einsum("nk,nkc->nc", weights, self.colours[faces]) / 255
        if self.uv is not None and self.texture_of is not None:
            uv = np.einsum("nk,nkc->nc", weights, self.uv[faces])
            texture_of = self.texture_of[faces]
            for index, texture in enumerate(self.textures):
                chosen = texture_of == index
                height, width = texture.shape[:2]
                x, y = np.floor(uv[chosen] * (width, height)).astype(np.int64).T
                colours[chosen] *= texture[height - 1 - y % height, x % width] / 255
        return colours


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal, scaled by its area."""
    a, b, c = (vertices.take(faces[:, corner], 0) for corner in range(3))
    (x, y, z), (u, v, w) = (b - a).T, (c - a).T
    return np.stack([y * w - z * v, z * u - x * w, x * v - y * u], 1) / 2
