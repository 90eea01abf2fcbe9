"""What a data set is made from: its models, how each is drawn, and its backgrounds. It lies in the `source` folder."""

import importlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posecore.data.manifest import DrawingFacts, MeshFacts, ObjectSettings
from posecore.geometry.symmetry import Symmetry
from posecore.io.console import say
from render.config import RenderConfig
from render.dataset.backgrounds import make_backgrounds
from render.dataset.sweeps import Sweep
from render.drawing.fidelity import Plan, choose_plan
from render.drawing.visibility import require_visible
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import LoadedSurface
from render.meshes.brightness import bright_enough
from render.meshes.loading import load_mesh
from render.meshes.mesh import Axis, Mesh
from render.meshes.surface import surface_of
from render.models.object_model import mesh_path, simplified_path
from render.models.symmetry_features import search_symmetry
from render.models.symmetry_options import choose_symmetry

BACKGROUNDS = "backgrounds.npy"


@dataclass(frozen=True)
class ImportedModel:
    facts: MeshFacts
    up_axis: Axis | None
    unit_mm: float | None
    coloured: bool


def warm_up(gpu: int | None) -> None:
    """Load what drawing needs, in a worker that would otherwise wait."""
    shared_context(gpu)
    importlib.import_module("scipy.sparse.csgraph")


def import_model(path: Path, name: str, source: Path, index: int, config: RenderConfig) -> ImportedModel:
    mesh = bright_enough(load_mesh(path), name, config.color, on_black=not (config.randomize or config.scenes))
    mesh.save(mesh_path(source, index))
    centre, radius = mesh.ball
    facts = MeshFacts(
        name=name,
        file=path.name,
        digest=mesh.digest(),
        faces=len(mesh.faces),
        missing=tuple(mesh.missing),
        centre=tuple(centre.tolist()),
        radius=radius,
    )
    return ImportedModel(facts, mesh.up_axis, mesh.unit_mm, mesh.colours is not None)


def plan_model(source: Path, index: int, name: str, settings: ObjectSettings, gpu: int | None) -> DrawingFacts:
    mesh = Mesh.load(mesh_path(source, index))
    context, full = shared_context(gpu), surface_of(mesh)
    plan = Plan()
    if not settings.exact:
        sweep = Sweep(settings.sweep)
        plan = choose_plan(context, full, settings.camera, settings.color, sweep, varied=settings.randomize)
    drawn = LoadedSurface(context, plan.simplified or full)
    require_visible(Rasteriser(context, settings.camera), drawn, mesh, name, settings)
    if plan.simplified:
        plan.simplified.save(simplified_path(source, index))
    faces = len(plan.simplified.faces) if plan.simplified else None
    return DrawingFacts(faces, plan.samples, plan.cull, plan.psnr_db)


def examine_model(source: Path, index: int, name: str, specs: list[str], settings: ObjectSettings) -> Symmetry:
    mesh = Mesh.load(mesh_path(source, index))
    if specs != ["auto"]:
        return choose_symmetry(mesh, specs, settings.color)
    camera = settings.camera
    pixels_per_radius = max(camera.fx, camera.fy) * settings.sweep.scales[1] / camera.fitting_distance
    finding = search_symmetry(mesh, settings.color, pixels_per_radius)
    if finding.remark:
        say(f"{name} {finding.remark}")
    return finding.symmetry


def save_backgrounds(source: Path, pictures: list[Path], image_side: int, seed: int) -> None:
    np.save(source / BACKGROUNDS, make_backgrounds(pictures, image_side, seed))
