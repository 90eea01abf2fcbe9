"""What a data set is made from: its models, how each is drawn, and its backgrounds. It lies in the `source` folder."""

from pathlib import Path

import numpy as np

from posecore.geometry.camera import Camera
from posecore.io.files import Json
from render.config import RenderConfig
from render.dataset.backgrounds import make_backgrounds
from render.drawing.fidelity import Plan, choose_plan
from render.gl.context import shared_context
from render.meshes.loading import load_mesh
from render.meshes.mesh import Mesh
from render.meshes.surface import Surface, surface_of
from render.models.object_model import mesh_path, simplified_path
from render.models.symmetry_options import choose_symmetry

BACKGROUNDS = "backgrounds.npy"


def import_model(path: Path, source: Path, index: int) -> Json:
    mesh = load_mesh(path)
    mesh.save(mesh_path(source, index))
    centre, radius = mesh.ball
    facts = {"file": path.name, "digest": mesh.digest(), "faces": len(mesh.faces), "missing": mesh.missing}
    return facts | {"centre": centre.tolist(), "radius": radius}


def plan_model(source: Path, index: int, camera: Camera, scales: tuple[float, float], config: RenderConfig) -> Json:
    plan = Plan()
    if not config.exact:
        full = surface_of(Mesh.load(mesh_path(source, index)))
        plan = choose_plan(shared_context(config.gpu), full, camera, config.color, scales, varied=config.randomize)
    if plan.simplified:
        plan.simplified.save(simplified_path(source, index))
    faces = len(plan.simplified.faces) if plan.simplified else None
    return {"drawing": {"simplified_faces": faces, "samples": plan.samples, "cull": plan.cull, "psnr_db": plan.psnr_db}}


def load_plan(source: Path, index: int, model: Json) -> Plan:
    drawing = model["drawing"]
    simplified = Surface.load(simplified_path(source, index)) if drawing["simplified_faces"] else None
    return Plan(simplified, drawing["samples"], drawing["cull"], drawing["psnr_db"])


def examine_model(source: Path, index: int, specs: list[str], colour: bool) -> Json:
    return {"symmetry": choose_symmetry(Mesh.load(mesh_path(source, index)), specs, colour).to_json()}


def save_backgrounds(source: Path, pictures: list[Path], image_side: int, seed: int) -> Json:
    np.save(source / BACKGROUNDS, make_backgrounds(pictures, image_side, seed))
    return {}
