"""A COLLADA file's XML, and pycollada's reading of the geometry and the scene in it."""

import io
import posixpath
import re
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import collada

from render.meshes.formats.archive import Archive
from render.meshes.polygons import UnreadableError
from render.meshes.resources import Picture

_NAMESPACE = "http://www.collada.org/2005/11/COLLADASchema"
_NOT_GEOMETRY = {
    *("library_animations", "library_cameras", "library_effects", "library_images", "library_lights"),
    *("library_materials", "asset", "extra", "instance_camera", "instance_light", "lines", "linestrips"),
}
_PRIMITIVES = ("triangles", "tristrips", "trifans", "polylist", "polygons")
_NUMBERS = {"float_array", "float", "color", "matrix", "bind_shape_matrix", "translate", "rotate", "scale"}
_INPUTS = ("VERTEX", "TEXCOORD", "COLOR")


class Document:
    """Tags have no namespace here, so versions 1.4 and 1.5 look alike."""

    def __init__(self, data: bytes) -> None:
        self._archive = Archive(data) if data.startswith(b"PK") else None
        self._folder = ""
        if self._archive:
            name = _main_document(self._archive)
            self._folder, data = posixpath.dirname(name), self._archive.read(name)
        self.root = _parse(data)
        if self.root.tag != "COLLADA":
            raise UnreadableError("it is not a COLLADA document")
        self.is_by_blender = "Blender" in self.root.findtext("asset/contributor/authoring_tool", "")
        self._by_id = {(each.tag, each.get("id")): each for each in self.root.iter() if "id" in each.attrib}
        self.bindings: list[Element] = []
        """Every `bind_material`. In the scene, an instance has the index of its own as the attribute `binding`."""

    def find(self, tag: str, url: str | None) -> Element | None:
        return self._by_id.get((tag, (url or "").strip().removeprefix("#")))

    def picture(self, url: str) -> Picture:
        name = unquote(url.strip()).removeprefix("file://")
        if self._archive is None:
            return Picture(name)
        path = posixpath.normpath(posixpath.join(self._folder, name))
        if path not in self._archive:
            file_name = posixpath.basename(name.replace("\\", "/")).lower()
            path = next((each for each in self._archive.names if posixpath.basename(each).lower() == file_name), path)
        return self._archive.picture(path)

    def geometry(self) -> collada.Collada:
        """pycollada gives up on a whole model for a flaw in a light or a material, so it sees only the geometry."""
        if self.root.find(".//polygons/ph") is not None:
            raise UnreadableError("it has polygons with holes; export it again with faces triangulated")
        pruned = self._pruned(self.root)
        pruned.set("xmlns", _NAMESPACE)
        try:
            return collada.Collada(io.BytesIO(ElementTree.tostring(pruned)))
        except collada.DaeError as error:
            raise UnreadableError(f"it is malformed ({error})") from error

    def _pruned(self, element: Element) -> Element:
        copy = Element(element.tag, {key: value for key, value in element.attrib.items() if "}" not in key})
        copy.text = element.text
        if element.tag == "skin" and (morphing := self.find("controller", element.get("source"))) is not None:
            copy.set("source", morphing.find("morph").attrib["source"])  # type: ignore[union-attr]
        for child in element:
            if child.tag == "bind_material":
                copy.set("binding", str(len(self.bindings)))
                self.bindings.append(child)
            elif child.tag not in _NOT_GEOMETRY and not _is_empty_primitive(child):
                copy.append(self._pruned(child))
        if element.tag in _PRIMITIVES:
            _hide_other_inputs(copy)
        elif element.tag == "vertices":
            copy[:] = [each for each in copy if each.get("semantic") in ("POSITION", *_INPUTS)]
        return copy


def _is_empty_primitive(element: Element) -> bool:
    return element.tag in _PRIMITIVES and not any((each.text or "").strip() for each in element.iter("p"))


def _hide_other_inputs(primitive: Element) -> None:
    """pycollada checks normals and tangents, which are not used. It skips `TANGENT`, which keeps the offsets."""
    for each in primitive.findall("input"):
        if each.get("semantic") not in _INPUTS:
            each.set("semantic", "TANGENT")


def _parse(data: bytes) -> Element:
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        raise UnreadableError(f"its XML is malformed or cut short ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        # Numbers are separated by spaces, so a comma is the decimal comma of an exporter in such a locale.
        if element.tag in _NUMBERS and element.text and "," in element.text:
            element.text = re.sub(r"(?<=\d),(?=\d)", ".", element.text)
    return root


def _main_document(archive: Archive) -> str:
    if "manifest.xml" in archive:
        named = next((each.text or "" for each in _parse(archive.read("manifest.xml")).iter("dae_root")), "")
        name = posixpath.normpath(named.strip().partition("#")[0])
        if name in archive:
            return name
    names = [name for name in archive.names if name.lower().endswith(".dae") and "__MACOSX" not in name]
    if len(names) != 1:
        raise UnreadableError(f"the archive holds {len(names)} DAE files, and no manifest that names one")
    return names[0]
