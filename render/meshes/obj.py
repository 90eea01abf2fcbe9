"""Wavefront OBJ with its MTL files."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.polygons import Polygons, UnreadableError, check_face_count, take, unit_colours
from render.meshes.resources import Resources
from render.meshes.text import decode, numbers, table, word_counts

_STATEMENT = re.compile(r"^[ \t]*(v|vt|f|usemtl|mtllib)[ \t]+(.*)", re.MULTILINE)
_MAP_OPTION = re.compile(r"-(o|s|t|mm)((?:\s+[-+.\d]+(?=\s)){1,3})\s+|-\w+\s+\S+\s+")


@dataclass
class _Material:
    colour: tuple[float, ...] = (PLAIN_GREY / 255,) * 3
    texture: str | None = None
    uv_scale: tuple[float, ...] = (1.0, 1.0)
    uv_offset: tuple[float, ...] = (0.0, 0.0)


def _statements(data: bytes) -> str:
    """The text without comments, and with continued lines joined."""
    return re.sub(r"\\[ \t]*\n", " ", re.sub(r"#(?<!\S#).*", "", decode(data)))


def read_obj(data: bytes, resources: Resources) -> list[Polygons]:
    found = _STATEMENT.findall(_statements(data))
    kinds = np.array([kind for kind, _ in found], "U6")
    texts = np.array([text for _, text in found], object)
    del found
    is_face = kinds == "f"
    check_face_count(int(is_face.sum()))

    values, counts = table(list(texts[kinds == "v"]), 6, 3, "vertex")
    sizes, vertex_index, uv_index = _corners(list(texts[is_face]))
    if (vertex_index == 0).any():
        raise UnreadableError("a face uses vertex 0, but OBJ counts from 1")

    def resolved(index: np.ndarray, kind: str) -> np.ndarray:
        """A negative index counts back from the last one defined before the face."""
        return np.where(index < 0, np.repeat(np.cumsum(kinds == kind)[is_face], sizes) + index, index - 1)

    part = Polygons(values[:, :3], resolved(vertex_index, "v"), sizes)
    library = _read_libraries(list(texts[kinds == "mtllib"]), resources)
    if library and len(sizes):
        names, used = np.unique(["", *(name.strip() for name in texts[kinds == "usemtl"])], return_inverse=True)
        material_of = used[np.cumsum(kinds == "usemtl")[is_face]]
        # Some scanners write one material and never select it.
        fallback = next(iter(library.values())) if len(library) == len(names) == 1 else _Material()
        materials = [library.get(name, fallback) for name in names]
        _paint(part, materials, material_of, resolved(uv_index, "vt"), list(texts[kinds == "vt"]), resources)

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


def _paint(
    part: Polygons,
    materials: list[_Material],
    material_of: np.ndarray,
    uv_index: np.ndarray,
    uv_lines: list[str],
    resources: Resources,
) -> None:
    textures = np.full(len(materials), NO_TEXTURE)
    for index in np.unique(material_of):
        if name := materials[index].texture:
            textures[index] = resources.texture(name)
    has_uv = np.minimum.reduceat(np.append(uv_index, 0), np.cumsum(part.sizes) - part.sizes) >= 0
    part.texture_of = np.where(has_uv, textures[material_of], NO_TEXTURE)
    textured, at_corner = np.repeat(part.texture_of != NO_TEXTURE, part.sizes), np.repeat(material_of, part.sizes)
    # A texture replaces Kd, as in Blender: some exporters write black beside one.
    part.colours = np.where(textured[:, None], 1.0, np.array([m.colour for m in materials])[at_corner])
    if textured.any():
        uv = np.zeros((len(uv_index), 2))
        uv[textured] = take(table(uv_lines, 2, 1, "texture coordinate")[0], uv_index[textured], "texture coordinate")
        scale, offset = np.array([m.uv_scale for m in materials]), np.array([m.uv_offset for m in materials])
        part.uv = uv * scale[at_corner] + offset[at_corner]


def _read_libraries(lines: list[str], resources: Resources) -> dict[str, _Material]:
    library: dict[str, _Material] = {}
    for line in dict.fromkeys(line.strip() for line in lines):
        # One line holds either a name with spaces or several names.
        for name in re.split(r"(?i)(?<=\.mtl)\s+", line):
            # A model and its materials are often renamed together, with this line left as it was.
            if path := resources.find(name) or resources.find(resources.model.with_suffix(".mtl").name):
                library |= _read_mtl(path.read_bytes(), PurePosixPath(name.replace("\\", "/")).parent)
            elif name:
                resources.note_missing(name)
    return library


def _read_mtl(data: bytes, folder: PurePosixPath) -> dict[str, _Material]:
    library, material = {}, _Material()
    for keyword, text in re.findall(r"(?im)^[ \t]*(newmtl|Kd|map_Kd)\b[ \t]*(.*\S)?", _statements(data)):
        if keyword.lower() == "newmtl":
            material = library[text] = _Material()
        elif keyword.lower() == "kd" and text and not text[0].isalpha():
            material.colour = tuple(np.resize(unit_colours(numbers(text)), 3))
        elif keyword.lower() == "map_kd" and text:
            while option := _MAP_OPTION.match(text):
                if option[1] == "s":
                    material.uv_scale = (*numbers(option[2]), 1.0)[:2]
                elif option[1] == "o":
                    material.uv_offset = (*numbers(option[2]), 0.0)[:2]
                text = text[option.end() :]
            material.texture = str(folder / text)
    return library
