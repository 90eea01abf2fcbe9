"""From what the user typed to a mesh."""

import os
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.io.console import say
from posecore.io.files import asset
from render.meshes.gltf import read_gltf
from render.meshes.mesh import Mesh
from render.meshes.obj import read_obj
from render.meshes.off import read_off
from render.meshes.ply import read_ply
from render.meshes.polygons import UnreadableError, assemble
from render.meshes.resources import Resources
from render.meshes.stl import read_stl
from render.meshes.threemf import read_3mf

READERS = {
    ".obj": read_obj,
    ".ply": read_ply,
    ".stl": read_stl,
    ".off": read_off,
    ".gltf": read_gltf,
    ".glb": read_gltf,
    ".3mf": read_3mf,
}
MAX_FILE_BYTES = 2**31
MAX_MODELS = 1000
DARKEST = 16


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(asset().glob("*.ply"))}


def find_models(names: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Files as they are, every mesh under a folder, and bundled models for bare names that are no file."""
    paths = []
    for name in (os.fspath(each) for each in names):
        path = Path(name).expanduser()
        if path.is_dir():
            inside = sorted(
                entry
                for entry in path.rglob("*")
                if entry.suffix.lower() in READERS
                and entry.is_file()
                and not any(part.startswith(".") for part in entry.relative_to(path).parts)
            )
            require(inside, f"The folder {path} holds no mesh. The formats are {', '.join(READERS)}.")
            paths += inside
        elif path.exists():
            paths.append(path)
        else:
            bundled = bundled_models()
            require(
                name == path.name and path.stem in bundled,
                f"There is no file {name}. Give the path of a mesh, or a bundled model: {', '.join(bundled)}.",
            )
            say(f"There is no file {name} here, so the bundled {path.stem} is used.")
            paths.append(bundled[path.stem])
    require(len(paths) <= MAX_MODELS, f"That is {len(paths):,} models, and the limit is {MAX_MODELS:,}.")
    require(len({path.resolve() for path in paths}) == len(paths), "A model is given twice. Give each one once.")
    return paths


def model_names(paths: list[Path]) -> list[str]:
    """File names without endings; where those repeat, as much of each path as tells them apart."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    common = os.path.commonpath([path.absolute().parent for path in paths])
    return [path.absolute().relative_to(common).as_posix() for path in paths]


def load_mesh(path: str | os.PathLike[str]) -> Mesh:
    """Read a mesh file. Whatever is wrong with it is raised as a `PosewrightError`."""
    path = Path(path)
    require(
        path.suffix.lower() in READERS,
        f"Cannot read {path}: the formats are {', '.join(READERS)}. Export it as one of those.",
    )
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size, f"Cannot read {path}: the file is empty.")
    require(path.stat().st_size <= MAX_FILE_BYTES, f"Cannot read {path}: the limit is 2 GB. Simplify it first.")
    data = path.read_bytes()
    require(
        not data.startswith((b"\xff\xfe", b"\xfe\xff")), f"Cannot read {path}: it is UTF-16 text. Save it as UTF-8."
    )
    resources = Resources(path)
    try:
        with np.errstate(all="ignore"):  # What is not finite is refused by name.
            mesh = assemble(READERS[path.suffix.lower()](data, resources), resources.textures)
    except UnreadableError as error:
        raise PosewrightError(f"Cannot read {path}: {error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        raise PosewrightError(f"Cannot read {path}: it is malformed or cut short ({error!r}).") from error
    mesh.unit_mm, mesh.missing = resources.unit_mm, resources.missing
    if mesh.colours is not None and not mesh.textures and mesh.colours.max() < DARKEST:
        say(f"{path} is black all over, which would not show. It is drawn in grey.")
        mesh.colours = None
    for name in mesh.missing:
        say(f"{path} refers to {name}, which is missing. Those faces are drawn in a plain colour.")
    return mesh
