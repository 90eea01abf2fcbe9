"""What a data set is made from: its models, how each is drawn, and its backgrounds. It lies in the `source` folder."""

from pathlib import Path

import numpy as np

from posecore.data.manifest import DrawingFacts, MeshFacts, ObjectSettings
from posecore.geometry.symmetry import Symmetry
from render.dataset.backgrounds import make_backgrounds
from render.drawing.fidelity import Plan, choose_plan
from render.gl.context import shared_context
from render.meshes.loading import load_mesh
from render.meshes.mesh import Mesh
from render.meshes.surface import surface_of
from render.models.object_model import mesh_path, simplified_path
from render.models.symmetry_options import choose_symmetry

BACKGROUNDS = "backgrounds.npy"


def import_model(path: Path, name: str, source: Path, index: int) -> MeshFacts:
    mesh = load_mesh(path)
    mesh.save(mesh_path(source, index))
    centre, radius = mesh.ball
    return MeshFacts(
        name=name,
        file=path.name,
        digest=mesh.digest(),
        faces=len(mesh.faces),
        missing=tuple(mesh.missing),
        centre=tuple(centre.tolist()),
        radius=radius,
    )


def plan_model(source: Path, index: int, settings: ObjectSettings, gpu: int | None) -> DrawingFacts:
    plan = Plan()
    if not settings.exact:
        full = surface_of(Mesh.load(mesh_path(source, index)))
        plan = choose_plan(
            shared_context(gpu), full, settings.camera, settings.color, settings.sweep.scales, varied=settings.randomize
        )
    if plan.simplified:
        plan.simplified.save(simplified_path(source, index))
    faces = len(plan.simplified.faces) if plan.simplified else None
    return DrawingFacts(faces, plan.samples, plan.cull, plan.psnr_db)


def examine_model(source: Path, index: int, specs: list[str], colour: bool) -> Symmetry:
    return choose_symmetry(Mesh.load(mesh_path(source, index)), specs, colour)


def save_backgrounds(source: Path, pictures: list[Path], image_side: int, seed: int) -> None:
    np.save(source / BACKGROUNDS, make_backgrounds(pictures, image_side, seed))
