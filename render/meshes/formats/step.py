"""STEP. OpenCASCADE, through cascadio, cuts its exact surfaces into triangles and writes them as glTF."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import cascadio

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
    glb, complaints = _tessellated(resources.model)
    if not glb:
        raise UnreadableError(f"it is malformed ({complaints or 'OpenCASCADE finds no shape in it'})")
    container = Container(glb, resources)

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
        if not (resources.model.parent / name).is_file():
            raise UnreadableError(f"a part of the assembly is in {name}, which is missing")


def _tessellated(path: Path) -> tuple[bytes, str]:
    """The GLB, with a primitive for each face, and the errors that OpenCASCADE reports only by printing them."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        glb = Path(folder, "model.glb")
        output = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            cascadio.step_to_glb(str(path), str(glb), SAG, TURN_RADIANS, tol_relative=True, merge_primitives=False)
        except RuntimeError as error:
            raise UnreadableError(f"it is malformed ({error})") from error
        finally:
            os.dup2(output, 1)
            os.close(output)
        log.seek(0)
        errors = re.findall(r"ERR \w+ : (.*?)\s*\*\*\*", log.read().decode(errors="replace"))
        return glb.read_bytes() if glb.exists() else b"", "; ".join(errors[:3])
