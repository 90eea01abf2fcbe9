"""Wavefront OBJ."""

import re
from functools import cache

import numpy as np

from render.meshes.formats.mtl import joined_lines, material_named, read_libraries, without_comments
from render.meshes.formats.text import numbers, table, unit_colours, word_counts
from render.meshes.materials import Material, paint
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.polygons import Polygons, UnreadableError, check_face_count, take
from render.meshes.resources import Resources

_STATEMENT = re.compile(r"^[ \t]*(v|vt|f|usemtl|mtllib)[ \t]+(.*)", re.MULTILINE)


def read_obj(data: bytes, resources: Resources) -> list[Polygons]:
    found = _STATEMENT.findall(joined_lines(data))
    kinds = np.array([kind for kind, _ in found], "U6")
    texts = np.array([text for _, text in found], object)
    del found
    is_face = kinds == "f"
    check_face_count(int(is_face.sum()))

    def number_lines(kind: str) -> list[str]:
        return [without_comments(text) if "#" in text else text for text in texts[kinds == kind]]

    values, counts = table(number_lines("v"), 6, 3, "vertex")
    sizes, vertex_index, uv_index = _corners(number_lines("f"))
    if (vertex_index == 0).any():
        raise UnreadableError("a face uses vertex 0, but OBJ counts from 1")

    def resolved(index: np.ndarray, kind: str) -> np.ndarray:
        """A negative index counts back from the last one defined before the face."""
        return np.where(index < 0, np.repeat(np.cumsum(kinds == kind)[is_face], sizes) + index, index - 1)

    @cache
    def corner_uv(_set: str) -> np.ndarray:
        index = resolved(uv_index, "vt")
        known = table(number_lines("vt"), 2, 1, "texture coordinate")[0]
        uv = np.full((len(index), 2), np.nan)
        if len(known):  # Some exporters write the indices even when they leave the coordinates out.
            uv[index >= 0] = take(known, index[index >= 0], "texture coordinate")
        return uv

    part = Polygons(values[:, :3], resolved(vertex_index, "v"), sizes)
    library = read_libraries(texts[kinds == "mtllib"], resources)
    if library and len(sizes):
        names, used = np.unique(["", *(name.strip() for name in texts[kinds == "usemtl"])], return_inverse=True)
        material_of = used[np.cumsum(kinds == "usemtl")[is_face]]
        # Some scanners write one material and never select it.
        fallback = next(iter(library.values())) if len(library) == len(names) == 1 else Material()
        paint(part, [material_named(name, library) or fallback for name in names], material_of, corner_uv, resources)

    if (counts >= 6).any():
        own = part.at_corners(unit_colours(values[:, 3:]))
        keep = np.isnan(own).any(1)
        if part.texture_of is not None:
            keep |= np.repeat(part.texture_of != NO_TEXTURE, sizes)
        part.colours = np.where(keep[:, None], PLAIN_GREY / 255 if part.colours is None else part.colours, own)
    return [part]


def _corners(faces: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Corners per face, and each corner's vertex and texture index as written (0 where it has none)."""
    sizes, text = word_counts(faces), " ".join(faces) + " "
    if "/" not in text:
        vertex_index = numbers(text, np.int64)
        return sizes, vertex_index, np.zeros_like(vertex_index)
    slashes = np.fromiter((word.count("/") for word in text.split()), np.int64, sizes.sum())
    flat = numbers(re.sub(r"/(?=[/\s])", "/0", text).replace("/", " "), np.int64)
    if len(flat) != (slashes + 1).sum():
        raise UnreadableError("a face has a corner without a vertex index")
    starts = np.cumsum(slashes + 1) - slashes - 1
    return sizes, flat[starts], np.where(slashes > 0, flat[starts + (slashes > 0)], 0)
