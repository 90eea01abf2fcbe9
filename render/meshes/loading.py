"""From what the user typed to a mesh."""

import os
import struct
import zipfile
import zlib
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.io.console import say
from posecore.io.files import asset
from posecore.io.input_files import files_under
from render.meshes.brightness import BLACK
from render.meshes.formats import FORMATS, OTHER_CAD_SUFFIXES, OTHER_MODEL_SUFFIXES
from render.meshes.isolation import read_isolated
from render.meshes.mesh import Mesh
from render.meshes.polygons import UnreadableError, assemble
from render.meshes.resources import Resources
from render.meshes.strays import STRAY_AREA, describe_faces, far_faces, without_faces

MAX_FILE_BYTES = 2**31
MAX_MODELS = 1000
_NAMES_SHOWN = 10
_MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, NotImplementedError),
    *(struct.error, zipfile.BadZipFile, zlib.error),
)
"""What comes up where a file does not hold what its format promises."""


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(asset().glob("*.ply"))}


def find_models(names: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Files as they are, every mesh under a folder, and bundled models for their names, where those are no file."""
    paths = []
    for name in (os.fspath(each) for each in names):
        path = Path(name).expanduser()
        if path.is_dir():
            paths += _models_under(path)
        elif path.exists():
            paths.append(path)
        else:
            paths.append(_bundled_model(name))
    require(len(paths) <= MAX_MODELS, f"That is {len(paths):,} models, and the limit is {MAX_MODELS:,}.")
    require(len({path.resolve() for path in paths}) == len(paths), "A model is given twice. Give each one once.")
    return paths


def _models_under(folder: Path) -> list[Path]:
    files = files_under(folder)
    left_out = [path.relative_to(folder).as_posix() for path in files if path.suffix.lower() in OTHER_MODEL_SUFFIXES]
    if left_out:
        listed = ", ".join(left_out[:_NAMES_SHOWN])
        if len(left_out) > _NAMES_SHOWN:
            listed += f" and {len(left_out) - _NAMES_SHOWN:,} more"
        say(f"These models in {folder} are left out, as their formats cannot be read: {listed}.")
    models = [path for path in files if path.suffix.lower() in FORMATS]
    require(models, f"The folder {folder} holds no mesh. The formats are {', '.join(FORMATS)}.")
    return models


def _bundled_model(name: str) -> Path:
    """Any other ending than the bundled file's means a file of the user's. The bunny is also known as an OBJ."""
    bundled = bundled_models()
    by_name = bundled | {path.name: path for path in bundled.values()} | {"bunny.obj": bundled["bunny"]}
    require(
        name in by_name,
        f"There is no file {name}. Give the path of a mesh, or a bundled model: {', '.join(bundled)}.",
    )
    say(f"There is no file {name} here, so the bundled {by_name[name].stem} is used.")
    return by_name[name]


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
    _check_readable(path)
    data = path.read_bytes()
    if FORMATS[path.suffix.lower()].needs_isolation(data):
        mesh, notes = read_isolated(_read, path)
    else:
        mesh, notes = _read(path, data)
    for note in dict.fromkeys(notes):
        say(f"{path} {note}")
    strays = far_faces(mesh, STRAY_AREA)
    if len(strays):
        say(f"{path} has {describe_faces(mesh, strays)}, which would make it tiny in every image. That is left out.")
        mesh = without_faces(mesh, strays)
    if mesh.colours is not None and not mesh.textures and mesh.colours.max() < BLACK:
        say(f"{path} is black all over, which would not show. It is drawn in grey.")
        mesh.colours = None
    for name in mesh.missing:
        say(f"{path} refers to {name}, which is missing. Those faces are drawn in a plain colour.")
    return mesh


def _check_readable(path: Path) -> None:
    suffix = path.suffix.lower()
    best = "STEP" if suffix in OTHER_CAD_SUFFIXES else "GLB"
    require(
        suffix in FORMATS,
        f"Cannot read {path}: the formats are {', '.join(FORMATS)}. Export it as one of those, such as {best}.",
    )
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size, f"Cannot read {path}: the file is empty.")
    require(path.stat().st_size <= MAX_FILE_BYTES, f"Cannot read {path}: the limit is 2 GB. Simplify it first.")
    if optional := FORMATS[suffix].optional:
        module, package = optional
        require(find_spec(module), f"Reading {path} needs {package}. Run: pip install {package}")


def _read(path: Path, data: bytes | None = None) -> tuple[Mesh, list[str]]:
    """The mesh, and what the user should know of how it was read."""
    data = path.read_bytes() if data is None else data
    resources = Resources(path)
    try:
        reader = FORMATS[path.suffix.lower()].reader()
    except ImportError as error:
        raise PosewrightError(f"Cannot read {path}: a library does not load ({error}). Install it again.") from error
    try:
        is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        if is_utf16 and path.suffix.lower() != ".dae":  # XML may be.
            raise UnreadableError("it is UTF-16 text. Save it as UTF-8")
        if data.startswith(b"version https://git-lfs"):
            raise UnreadableError("it is only a Git LFS pointer. Fetch the model with `git lfs pull`")
        with np.errstate(all="ignore"):  # What is not finite is refused by name.
            return assemble(reader(data, resources), resources), resources.notes
    except UnreadableError as error:
        raise PosewrightError(f"Cannot read {path}: {error}.") from error
    except _MALFORMED as error:
        raise PosewrightError(f"Cannot read {path}: it is malformed or cut short ({error!r}).") from error
    except MemoryError as error:
        raise PosewrightError(f"Cannot read {path}: it is damaged, or too large for this machine's memory.") from error
