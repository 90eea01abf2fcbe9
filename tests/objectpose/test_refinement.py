from pathlib import Path

import numpy as np
import pytest

from objectpose.refine.photometric import refine
from objectpose.refine.refiner import ON_RENDERS
from objectpose.refine.shading import LAMP, TERMS, light_basis, pose_derivatives
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import rotation_about
from render.drawing.surface_samples import DrawableModel, SurfaceSampler
from render.models.object_model import stored_models
from support import ROOT, render


def opened(store, count):
    model, settings = stored_models(store.folder / "source", store.manifest)[0], store.manifest["settings"]
    sampler = SurfaceSampler(DrawableModel.of(model, settings["color"]), Camera(**settings["camera"]))
    truth = {name: column[:count] for name, column in store.split("test").items()}
    centres = (truth["rotation"] @ model.centre + truth["translation"]) / model.radius
    return model, sampler, truth["image"], np.dstack([truth["rotation"], centres])


def moved(poses, steps):
    turn = rotation_about(steps[..., :3], np.linalg.norm(steps[..., :3], axis=-1))
    return np.dstack([turn @ poses[..., :3], poses[..., 3] + steps[..., 3:]])


def errors_after(store, degrees):
    model, sampler, images, truth = opened(store, 40)
    steps = np.random.default_rng(0).normal(size=(40, 6)) * (*[np.radians(degrees) / 1.54] * 3, 0.01, 0.01, 0.04)
    poses, _ = refine(sampler, images, moved(truth, steps), ON_RENDERS)
    return np.degrees(model.symmetry.error(poses[..., :3], truth[..., :3]))


def test_the_lamp_is_the_renderers():
    shader = Path(ROOT, "render/gl/surface.glsl").read_text()
    direction = np.array(shader.partition("TO_LIGHT = normalize(vec3(")[2].partition(")")[0].split(","), float)
    assert direction / np.linalg.norm(direction) == pytest.approx(LAMP)


@pytest.mark.parametrize("axis", range(6))
def test_derivatives_agree_with_differences_of_renders(tmp_path, axis):
    _, sampler, _, poses = opened(render(tmp_path / "data", "bunny", count=56, exact=True), 8)
    light = np.random.default_rng(1).uniform(0, 0.3, (8, 1, TERMS)).astype(np.float32)
    step = np.eye(6)[axis] * (0.03, 0.03, 0.03, 0.02, 0.02, 0.1)

    def picture(at):
        return np.einsum("nyxck,nck->nyxc", light_basis(*sampler.draw(at), sampler.samples), light).ravel()

    measured = (picture(moved(poses, step)) - picture(moved(poses, -step))) / (2 * step[axis])
    black, centres = np.zeros((8, 28, 28, 1), np.float32), poses[..., 3].copy()
    computed = pose_derivatives(*sampler.draw(poses), sampler.samples, light, black, centres, sampler.intrinsics)
    assert np.corrcoef(measured, computed[..., axis].ravel())[0, 1] > 0.9
    assert np.polyfit(computed[..., axis].ravel(), measured, 1)[0] == pytest.approx(1, abs=0.15)


def test_clean_renders_are_refined_to_a_fraction_of_a_degree(bracket_data):
    assert np.median(errors_after(bracket_data, 2.5)) < 0.3


def test_randomised_renders_are_improved(tmp_path):
    assert np.median(errors_after(render(tmp_path / "data", count=280, color=True, randomize=True), 5)) < 2


def test_a_blank_image_leaves_the_pose_alone(bracket_data):
    _, sampler, images, poses = opened(bracket_data, 4)
    assert refine(sampler, np.zeros_like(images), poses, ON_RENDERS)[0] == pytest.approx(poses, abs=1e-3)
