"""3MF: the core format with components and base materials, colour and texture groups, and models in several parts."""

import io
import zipfile
from dataclasses import dataclass, field, replace
from operator import itemgetter
from xml.parsers import expat

import numpy as np

from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.polygons import Polygons, UnreadableError, check_face_count, take
from render.meshes.resources import Resources
from render.meshes.text import numbers

UNITS_MM = {"micron": 1e-3, "millimeter": 1.0, "centimeter": 10.0, "inch": 25.4, "foot": 304.8, "meter": 1e3}
MAX_PART_BYTES, MAX_PLACEMENTS = 2**31, 100_000
_XYZ, _CORNERS = itemgetter("x", "y", "z"), itemgetter("v1", "v2", "v3")
Attributes = dict[str, str]


@dataclass
class _Resource:
    """An object, or a group of colours or texture coordinates."""

    attributes: Attributes
    vertices: list[str] = field(default_factory=list)
    corners: list[str] = field(default_factory=list)
    painted: dict[int, Attributes] = field(default_factory=dict)
    """The triangles that have properties of their own."""
    components: list[Attributes] = field(default_factory=list)
    entries: list[tuple[float, ...]] = field(default_factory=list)
    """Red, green, blue, u and v."""


class _Model:
    """One XML part, read as a stream: a tree would take ten times the memory."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self.resources: dict[str, _Resource] = {}
        self.items: list[Attributes] = []
        self.unit, self.start_part = "millimeter", ""
        self._current = _Resource({})
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._element
        try:
            parser.ParseFile(io.BytesIO(_member(archive, name)))
        except expat.ExpatError as error:
            raise UnreadableError(f"{name} is malformed ({error})") from error

    def _element(self, tag: str, attributes: Attributes) -> None:
        current = self._current
        match tag.rpartition(":")[2]:
            case "triangle":
                if "p1" in attributes:
                    current.painted[len(current.corners) // 3] = attributes
                current.corners += _CORNERS(attributes)
            case "vertex":
                current.vertices += _XYZ(attributes)
            case "object" | "basematerials" | "colorgroup" | "texture2d" | "texture2dgroup":
                self._current = self.resources[attributes["id"]] = _Resource(attributes)
            case "base" | "color":
                colour = bytes.fromhex((attributes.get("displaycolor") or attributes["color"])[1:7])
                current.entries.append((*(value / 255 for value in colour), 0, 0))
            case "tex2coord":
                current.entries.append((1, 1, 1, float(attributes["u"]), float(attributes["v"])))
            case "component":
                current.components.append(attributes)
            case "item":
                self.items.append(attributes)
            case "model":
                self.unit = attributes.get("unit", self.unit)
            case "Relationship" if attributes.get("Type", "").endswith("/3dmodel"):
                self.start_part = attributes["Target"]


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = next((e for e in archive.infolist() if e.filename.lower() == name.lstrip("/").lower()), None)
    if entry is None:
        raise UnreadableError(f"the archive has no {name or 'model'}")
    if entry.file_size > MAX_PART_BYTES:
        raise UnreadableError(f"{name} unpacks to over {MAX_PART_BYTES // 2**30} GB, which is the limit")
    return archive.read(entry)


def read_3mf(data: bytes, resources: Resources) -> list[Polygons]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    root = _Model(archive, "_rels/.rels").start_part
    models = {root: _Model(archive, root)}
    resources.unit_mm = UNITS_MM[models[root].unit]
    shapes: dict[tuple[str, str], Polygons] = {}
    parts: list[Polygons] = []
    pending = [(root, item, np.eye(4)) for item in models[root].items]
    faces = 0
    for part_name, reference, parent in pending:  # The list grows as components are found.
        if len(pending) > MAX_PLACEMENTS:
            raise UnreadableError(f"it places over {MAX_PLACEMENTS:,} objects, or an object contains itself")
        name = next((value for key, value in reference.items() if key.endswith(":path")), part_name)
        if name not in models:
            models[name] = _Model(archive, name)
        transform = np.eye(4)
        if "transform" in reference:
            transform[:3] = numbers(reference["transform"]).reshape(4, 3).T
        transform = parent @ transform
        thing = models[name].resources[reference["objectid"]]
        pending += [(name, component, transform) for component in thing.components]
        if thing.vertices and thing.attributes.get("type", "model") in ("model", "surface"):
            key = name, reference["objectid"]
            if key not in shapes:
                shapes[key] = _shape(thing, models[name], archive, resources)
            check_face_count(faces := faces + len(shapes[key].sizes))
            parts.append(replace(shapes[key], vertices=shapes[key].vertices @ transform[:3, :3].T + transform[:3, 3]))
    return parts


def _shape(thing: _Resource, model: _Model, archive: zipfile.ZipFile, resources: Resources) -> Polygons:
    vertices = numbers(" ".join(thing.vertices)).reshape(-1, 3)
    part = Polygons.of_triangles(vertices, numbers(" ".join(thing.corners), np.int64).reshape(-1, 3))
    if not thing.painted and "pid" not in thing.attributes:
        return part
    count = len(part.sizes)
    group_of = np.full(count, int(thing.attributes.get("pid", -1)))
    entry_of = np.full((count, 3), int(thing.attributes.get("pindex", 0)))
    for face, own in thing.painted.items():
        group_of[face] = own.get("pid", group_of[face])
        entry_of[face] = [int(own.get(key, own["p1"])) for key in ("p1", "p2", "p3")]

    values = np.full((count, 3, 5), PLAIN_GREY / 255)
    part.texture_of = np.full(count, NO_TEXTURE)
    for group_id in np.unique(group_of):
        group, chosen = model.resources.get(str(group_id)), group_of == group_id
        if group and group.entries:
            values[chosen] = take(np.array(group.entries), entry_of[chosen].ravel(), "colour").reshape(-1, 3, 5)
            if "texid" in group.attributes:
                path = model.resources[group.attributes["texid"]].attributes["path"]
                stored = path.lstrip("/") in archive.namelist()
                part.texture_of[chosen] = resources.texture(path, _member(archive, path) if stored else b"")
    part.colours, part.uv = values[..., :3].reshape(-1, 3), values[..., 3:].reshape(-1, 2)
    return part
