"""The MTL files that hold the materials of an OBJ."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from render.meshes.formats.text import decode, numbers, unit_colours
from render.meshes.materials import GREY, Colour, Map, Material, Placement, opacity_map_of, to_linear
from render.meshes.mesh import Wrap
from render.meshes.resources import Picture, Resources

_STATEMENT = re.compile(r"(?im)^[ \t]*(newmtl|Kd|Ke|d|Tr|map_Kd|map_Ke|map_d)\b[ \t]*(.*\S)?")
_MAP_OPTION = re.compile(r"-(o|s|t|mm)((?:\s+[-+.\d]+(?=\s)){1,3})\s+|-(\w+)\s+(\S+)\s+")
_BY_BLENDER = re.compile(r"\s*#\s*Blender\b")


def joined_lines(data: bytes) -> str:
    return re.sub(r"\\[ \t]*\n", " ", decode(data))


def without_comments(text: str) -> str:
    """Not for names, which may hold a `#`: 3ds Max calls its materials `Material #25`."""
    return re.sub(r"#(?<!\S#).*", "", text).strip()


def read_libraries(lines: Iterable[str], resources: Resources) -> dict[str, Material]:
    """The materials of the files that the `mtllib` lines name."""
    library: dict[str, Material] = {}
    for line in dict.fromkeys(line.strip() for line in lines):
        # One line holds either a name with spaces or several names.
        for name in re.split(r"(?i)(?<=\.mtl)\s+", _file_name(line, resources)):
            # A model and its materials are often renamed together, with this line left as it was.
            if path := resources.find(name) or resources.find(resources.model.with_suffix(".mtl").name):
                library |= _read_mtl(path.read_bytes(), PurePosixPath(name.replace("\\", "/")).parent, resources)
            elif name:
                resources.note_missing(name)
    return library


def material_named(name: str, library: dict[str, Material]) -> Material | None:
    """Either the `usemtl` or the `newmtl` line may end in a comment."""
    if name in library:
        return library[name]
    for ending in re.finditer(r"\s+#", name):
        if name[: ending.start()] in library:
            return library[name[: ending.start()]]
    alike = [material for other, material in library.items() if without_comments(other) == without_comments(name)]
    return alike[0] if len(alike) == 1 else None


def _file_name(text: str, resources: Resources) -> str:
    """A `#` after the file's ending starts a comment, unless there is a file of the whole name."""
    if "#" not in text or resources.find(text):
        return text
    return re.sub(r"(\.\w+\"?)\s+#.*", r"\1", text)


def _read_mtl(data: bytes, folder: PurePosixPath, resources: Resources) -> dict[str, Material]:
    text = joined_lines(data)
    definitions: dict[str, dict[str, str]] = {}
    statements: dict[str, str] = {}
    for keyword, rest in _STATEMENT.findall(text):
        if keyword.lower() == "newmtl":
            statements = definitions[rest] = {}
        elif without_comments(rest):
            statements[keyword.lower()] = rest
    linear = bool(_BY_BLENDER.match(text))  # Blender writes its linear values as they are. Other programs write sRGB.
    return {name: _material(each, linear, folder, resources) for name, each in definitions.items()}


def _material(statements: dict[str, str], linear: bool, folder: PurePosixPath, resources: Resources) -> Material:
    maps = {key: _map(text, folder, resources) for key, text in statements.items() if key.startswith("map_")}
    plain = tuple(to_linear(np.array(GREY))) if linear else GREY
    # A texture replaces Kd, as in Blender: some exporters write black beside one.
    material = Material(
        colour=_colour(statements.get("kd", "")) or plain,
        colour_map=maps.get("map_kd"),
        opacity=_opacity(statements),
        linear=linear,
    )
    if "map_d" in maps:
        mask = maps["map_d"]
        if material.colour_map and mask.placement == Placement():  # Exporters write the options for one map only.
            mask = replace(mask, placement=material.colour_map.placement)
        material = replace(material, opacity_map=opacity_map_of(mask, material.colour_map))
    # Exporters fill Ke carelessly, so it counts only where nothing else would show.
    if material.colour_map is None and max(material.colour) == 0:
        if "map_ke" in maps:
            return replace(material, colour_map=maps["map_ke"])
        return replace(material, colour=_colour(statements.get("ke", "")) or material.colour)
    return material


def _colour(text: str) -> Colour | None:
    """None for the forms `spectral` and `xyz`."""
    if not text or text[0].isalpha():
        return None
    return tuple(np.resize(unit_colours(numbers(without_comments(text))), 3))


def _opacity(statements: dict[str, str]) -> float:
    dissolve, transparency = (_last_number(statements.get(key, "")) for key in ("d", "tr"))
    if dissolve is not None:
        contradicts = dissolve == transparency == 0
        return 1.0 if contradicts else dissolve
    # MeshLab and others write `Tr 1` for an opaque material.
    return 1.0 if transparency is None or transparency >= 1 else 1 - transparency


def _last_number(text: str) -> float | None:
    """`d` may have the option `-halo` before its value."""
    words = without_comments(text).split()
    return float(numbers(words[-1])[0]) if words else None


def _map(text: str, folder: PurePosixPath, resources: Resources) -> Map:
    scale = [1.0, 1.0]
    offset = [0.0, 0.0]
    wrap = Wrap.REPEAT
    while option := _MAP_OPTION.match(text):
        if option[1] == "s":
            scale = [*numbers(option[2]), 1.0]
        elif option[1] == "o":
            offset = [*numbers(option[2]), 0.0]
        elif option[3] == "clamp" and option[4] == "on":
            wrap = Wrap.CLAMP
        text = text[option.end() :]
    placement = Placement(matrix=(scale[0], 0, offset[0], 0, scale[1], offset[1]), wraps=(wrap, wrap))
    return Map(Picture(_file_name(str(folder / text), resources)), placement)
