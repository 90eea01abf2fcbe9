"""STEP. OpenCASCADE, through cascadio, cuts its exact surfaces into triangles and writes them as glTF."""

import os
import re
import tempfile
from dataclasses import replace

import cascadio
import msgspec

from render.meshes.formats.gltf import schema
from render.meshes.formats.gltf.container import Container
from render.meshes.formats.gltf.scene import Scene
from render.meshes.polygons import Polygons, UnreadableError
from render.meshes.resources import Resources

SAG = 0.001
"""How far a triangle may lie from the true surface, as a share of the size of the edge or face."""
TURN_RADIANS = 0.4
"""How far the surface may turn from one triangle to the next."""
_MM_PER_METRE = 1000.0
_FACE = re.compile(rb"=\s*(?:ADVANCED_FACE|FACE_SURFACE)\s*\(")
_OTHER_FILE = re.compile(rb"DOCUMENT_FILE\s*\(\s*'([^']+\.ste?p)'", re.IGNORECASE)


def read_step(data: bytes, resources: Resources) -> list[Polygons]:
    """The model in millimetres, whatever unit each of its parts is written in."""
    _check_whole(data, resources)
    glb, complaints = _tessellated(data)
    if not glb:
        raise UnreadableError(f"it is malformed ({complaints or 'OpenCASCADE finds no shape in it'})")
    container = Container(glb, resources)
    _share_meshes(container.document)

    # OpenCASCADE leaves out what it cannot read, and goes on.
    meshed = {each.attributes["POSITION"] for mesh in container.document.meshes for each in mesh.primitives}
    stated = len(_FACE.findall(data))
    lost = stated - len(meshed)
    if complaints and (lost > 0 or "Unresolved" in complaints):
        raise UnreadableError(f"it is damaged, and parts of it would be missing ({complaints}); export it again")
    if not meshed:
        raise UnreadableError("it holds no solid or surface that can be meshed")
    if lost > 0:
        resources.notes.append(f"has {stated:,} faces, and {lost:,} of them are hidden or could not be meshed.")
    resources.unit_mm = 1.0
    return [replace(part, vertices=part.vertices * _MM_PER_METRE) for part in Scene(container).parts()]


def _check_whole(data: bytes, resources: Resources) -> None:
    if b"ISO-10303-21" not in data[:4096].upper():
        raise UnreadableError("it does not start with ISO-10303-21, so it is not STEP text")
    if b"END-ISO-10303-21" not in data.upper():
        raise UnreadableError("it is cut short: it does not end with END-ISO-10303-21")
    for name in (os.fsdecode(each) for each in _OTHER_FILE.findall(data)):
        if name.lower() != resources.model.name.lower():
            raise UnreadableError(f"a part of the assembly is in another file, {name}; export it as one STEP file")


def _tessellated(data: bytes) -> tuple[bytes, str]:
    """The GLB, with a primitive for each face, and the errors that OpenCASCADE reports only by printing them."""
    with tempfile.TemporaryFile() as log:
        output = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            glb = cascadio.load(data, "step", SAG, TURN_RADIANS, tol_relative=True, merge_primitives=False)
        except RuntimeError as error:
            raise UnreadableError(f"it is malformed ({error})") from error
        finally:
            os.dup2(output, 1)
            os.close(output)
        log.seek(0)
        errors = re.findall(r"ERR \w+ : (.*?)\s*\*\*\*", log.read().decode(errors="replace"))
    return glb, "; ".join(errors[:3])


def _share_meshes(document: schema.Document) -> None:
    """Each instance of a part comes as a mesh of its own. Those that are alike need to be read only once."""
    firsts: dict[bytes, int] = {}
    for node in document.nodes:
        if node.mesh is not None:
            node.mesh = firsts.setdefault(msgspec.msgpack.encode(document.meshes[node.mesh]), node.mesh)
