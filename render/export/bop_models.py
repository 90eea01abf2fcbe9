"""The `models` folder of a BOP data set: PLY files in millimetres, centred on their boxes, and models_info.json."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from posecore.config import MILLIMETRES_IN
from posecore.data.manifest import ModelFacts, SceneModelFacts
from posecore.errors import require
from posecore.geometry.pose import ModelFrame
from posecore.geometry.symmetry import Symmetry
from posecore.io.console import say
from posecore.io.files import Json, write_json
from render.meshes.bounds import diameter
from render.meshes.cutting import solid_parts
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Mesh
from render.meshes.surface import Surface, surface_of
from render.models.object_model import mesh_path

METRES_BELOW = 5.0
LARGEST_GUESSED_MM, LARGEST_STATED_MM = 2000.0, 5000.0
"""A part that comes out larger is more likely in another unit. glTF always states metres, whatever its author meant."""


def unit_in_mm(mesh: Mesh, name: str, unit: str | None) -> float:
    if unit:
        return MILLIMETRES_IN[unit]
    across = 2 * mesh.ball[1]
    choose = "Say what its unit is with --unit mm, cm, m or in."
    if mesh.unit_mm is not None:
        require(
            across * mesh.unit_mm < LARGEST_STATED_MM,
            f"In the unit that its file states, {name} is {across * mesh.unit_mm / 1000:.3g} m across. {choose}",
        )
        return mesh.unit_mm
    unit = "m" if across < METRES_BELOW else "mm"
    facts = f"{name} states no unit and is {across:.3g} across"
    require(across * MILLIMETRES_IN[unit] < LARGEST_GUESSED_MM, f"{facts}, which fits several units. {choose}")
    say(f"{facts}, so it is taken as {unit}. --unit changes that.")
    return MILLIMETRES_IN[unit]


def bop_frame(mesh: Mesh, unit_mm: float, middle_mm: np.ndarray | float = 0.0) -> ModelFrame:
    """In millimetres, with the middle of the model's box at `middle_mm`. BOP asks for that to be the origin."""
    middle = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
    return ModelFrame(middle - middle_mm / unit_mm, 1 / unit_mm)


def write_models(
    folder: Path, source: Path, models: Sequence[ModelFacts | SceneModelFacts], unit_of: Callable[[int, Mesh], float]
) -> list[ModelFrame]:
    """Write all that describes a data set's models, and give their frames. `unit_of` is in millimetres."""
    (folder / "models").mkdir()
    frames, infos, sources = [], {}, {}
    for index, model in enumerate(models):
        mesh, number = Mesh.load(mesh_path(source, index)), index + 1
        unit_mm = unit_of(index, mesh)
        mesh = solid_parts(mesh)
        frame = bop_frame(mesh, unit_mm)
        frames.append(frame)
        write_model(mesh, frame, folder / "models" / f"obj_{number:06d}.ply")
        infos[number] = model_info(mesh, model.symmetry, frame)
        sources[number] = {"name": model.name, "unit_mm": unit_mm, "origin": frame.origin.tolist()}
    write_json(folder / "models" / "models_info.json", infos)
    shutil.copytree(folder / "models", folder / "models_eval")  # The toolkit computes its errors on these.
    write_json(folder / "dataset_info.json", {"source": "Posewright", "models": sources})
    return frames


def model_info(mesh: Mesh, symmetry: Symmetry, frame: ModelFrame) -> Json:
    points, centre = frame.points(mesh.vertices), frame.points(symmetry.centre)
    info: Json = {"diameter": diameter(points)}
    for key, values in (("min", points.min(0)), ("size", np.ptp(points, axis=0))):
        info |= {f"{key}_{axis}": value for axis, value in zip("xyz", values.tolist(), strict=True)}
    if len(symmetry.rotations) > 1:
        info["symmetries_discrete"] = [
            [*np.column_stack([turn, centre - turn @ centre]).ravel().tolist(), 0, 0, 0, 1]
            for turn in symmetry.rotations[1:]
        ]
    if len(symmetry.continuous_axes):
        info["symmetries_continuous"] = [
            {"axis": axis, "offset": centre.tolist()} for axis in symmetry.continuous_axes.tolist()
        ]
    return info


def write_model(mesh: Mesh, frame: ModelFrame, path: Path) -> None:
    """BOP's PLY has one texture at most. A model with any other mix gets the textures' colours at its vertices."""
    one_texture = len(mesh.textures) == 1 and mesh.texture_of is not None and NO_TEXTURE not in mesh.texture_of
    one_texture = one_texture and mesh.colours is not None and bool((mesh.colours == 255).all())
    one_texture = one_texture and mesh.uv is not None and 0 <= mesh.uv.min() <= mesh.uv.max() <= 1
    surface = surface_of(mesh if one_texture else _with_vertex_colours(mesh))
    centre, radius = mesh.ball
    columns = [frame.points(centre + radius * surface.positions.astype(float)), surface.normals]
    header = ["ply", "format ascii 1.0"]
    properties = [f"float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
    if one_texture and surface.uv is not None:
        Image.fromarray(mesh.textures[0]).save(path.with_suffix(".png"))
        header.append(f"comment TextureFile {path.with_suffix('.png').name}")
        columns.append(surface.uv)
        properties += ["float texture_u", "float texture_v"]
    else:
        columns.append(_colour_bytes(surface))
        properties += ["uchar red", "uchar green", "uchar blue"]
    header += [f"element vertex {len(surface.positions)}", *(f"property {entry}" for entry in properties)]
    header += [f"element face {len(surface.faces)}", "property list uchar int vertex_indices", "end_header"]
    with path.open("wb") as file:
        np.savetxt(file, np.hstack(columns), "%.7g", header="\n".join(header), comments="")
        np.savetxt(file, surface.faces, "3 %d %d %d")


def _colour_bytes(surface: Surface) -> np.ndarray:
    return np.full(surface.positions.shape, PLAIN_GREY) if surface.colours is None else np.rint(255 * surface.colours)


def _with_vertex_colours(mesh: Mesh) -> Mesh:
    if not mesh.textures:
        return mesh
    count = len(mesh.faces)
    just_inside = np.tile(0.97 * np.eye(3) + 0.01, (count, 1))
    colours = mesh.colours_at(np.arange(count).repeat(3), just_inside).reshape(count, 3, 3)
    return Mesh(mesh.vertices, mesh.faces, np.rint(255 * colours).astype(np.uint8))
