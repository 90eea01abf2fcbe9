"""One XML part of a 3MF file, read as a stream: a tree would take ten times the memory."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from xml.parsers import expat

from render.meshes.formats.archive import Archive
from render.meshes.polygons import UnreadableError

Attributes = dict[str, str]
_XYZ, _CORNERS = itemgetter("x", "y", "z"), itemgetter("v1", "v2", "v3")
_GROUPS = ("basematerials", "colorgroup", "compositematerials", "multiproperties", "texture2d", "texture2dgroup")
_HONOURED_EXTENSIONS = ("/3dmanufacturing/material/", "/3dmanufacturing/production/", "/3dmanufacturing/trianglesets/")


@dataclass
class Resource:
    """An object, or a group of properties such as colours or texture coordinates."""

    kind: str
    attributes: Attributes
    vertices: list[str] = field(default_factory=list)
    corners: list[str] = field(default_factory=list)
    painted: dict[int, Attributes] = field(default_factory=dict)
    """The triangles that have properties of their own."""
    components: list[Attributes] = field(default_factory=list)
    entries: list[Attributes] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)


def parse(
    archive: Archive, name: str, element: Callable[[str, Attributes], None], text: Callable[[str], None] | None = None
) -> None:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = element
    parser.CharacterDataHandler = text
    try:
        parser.ParseFile(io.BytesIO(archive.read(name)))
    except expat.ExpatError as error:
        raise UnreadableError(f"{name} is malformed ({error})") from error


class Model:
    def __init__(self, archive: Archive, name: str) -> None:
        self.resources: dict[str, Resource] = {}
        self.items: list[Attributes] = []
        self.unit = "millimeter"
        self.start_part = ""
        self._current = Resource("", {})
        self._awaited_metadata = ""
        parse(archive, name, self._element, self._text)

    def _element(self, tag: str, attributes: Attributes) -> None:
        current = self._current
        match tag.rpartition(":")[2]:
            case "triangle":
                if "p1" in attributes:
                    current.painted[len(current.corners) // 3] = attributes
                current.corners += _CORNERS(attributes)
            case "vertex":
                current.vertices += _XYZ(attributes)
            case "base" | "color" | "tex2coord" | "composite" | "multi":
                current.entries.append(attributes)
            case "component":
                current.components.append(attributes)
            case "item":
                self.items.append(attributes)
            case "metadata":
                self._awaited_metadata = attributes.get("name", "")
            case "model":
                self.unit = attributes.get("unit", self.unit)
                _check_extensions(attributes)
            case "beamlattice" | "booleanshape" | "displacementmesh" | "levelset" as kind:
                raise UnreadableError(f"it has a {kind}, which is not supported; export it as a plain mesh")
            case "Relationship" if attributes.get("Type", "").endswith("/3dmodel"):
                self.start_part = attributes["Target"]
            case kind if kind == "object" or kind in _GROUPS:
                self._current = self.resources[attributes["id"]] = Resource(kind, attributes)

    def _text(self, text: str) -> None:
        if self._awaited_metadata:
            self._current.metadata[self._awaited_metadata] = text.strip()
            self._awaited_metadata = ""


def _check_extensions(attributes: Attributes) -> None:
    for prefix in attributes.get("requiredextensions", "").split():
        namespace = attributes.get(f"xmlns:{prefix}", prefix)
        if not any(known in namespace for known in _HONOURED_EXTENSIONS):
            raise UnreadableError(f"it requires {namespace}, which is not supported; export it as a plain mesh")
