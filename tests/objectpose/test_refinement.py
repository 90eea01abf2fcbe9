import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from objectpose.refine.photometric import PhotometricCue
from objectpose.refine.refiner import RENDER_BLURS_PX, RENDER_NOISE
from objectpose.refine.shading import LAMP, TERMS, light_basis, pose_derivatives
from objectpose.refine.solver import refine
from posecore import RigidPose
from render.drawing.surface_samples import DrawableModel, SurfaceSampler
from render.models.object_model import stored_models
from support import ROOT, render


def opened(store, count):
    model, settings = stored_models(store.folder / "source", store.manifest.models)[0], store.manifest.settings
    sampler = SurfaceSampler(DrawableModel.as_stored(model, settings.color), settings.camera)
    truth = {name: column[:count] for name, column in store.split("test").items()}
    return model, sampler, truth["image"], model.frame.from_file(RigidPose(truth["rotation"], truth["translation"]))


def refined(sampler, images, starts):
    return refine([PhotometricCue(sampler, images, RENDER_NOISE)], starts, RENDER_BLURS_PX)[0]


def errors_after(store, degrees):
    model, sampler, images, truth = opened(store, 40)
    steps = np.random.default_rng(0).normal(size=(40, 6)) * (*[np.radians(degrees) / 1.54] * 3, 0.01, 0.01, 0.04)
    poses = refined(sampler, images, truth.stepped(steps))
    return np.degrees(model.symmetry.error(poses.rotation, truth.rotation))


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

    measured = (picture(poses.stepped(step)) - picture(poses.stepped(-step))) / (2 * step[axis])
    black, centres = np.zeros((8, 28, 28, 1), np.float32), poses.translation
    computed = pose_derivatives(*sampler.draw(poses), sampler.samples, light, black, centres, sampler.intrinsics)
    assert np.corrcoef(measured, computed[..., axis].ravel())[0, 1] > 0.9
    assert np.polyfit(computed[..., axis].ravel(), measured, 1)[0] == pytest.approx(1, abs=0.15)


def test_clean_renders_are_refined_to_a_fraction_of_a_degree(bracket_data):
    assert np.median(errors_after(bracket_data, 2.5)) < 0.3


def test_randomised_renders_are_improved(tmp_path):
    assert np.median(errors_after(render(tmp_path / "data", count=280, color=True, randomize=True), 5)) < 2


def test_a_mesh_alone_is_refined_without_a_run_or_torch():
    script = """
import sys; sys.modules["torch"] = None
import numpy as np
from objectpose import Hypothesis, Observation, Refiner
from posecore import RigidPose
from render import ObjectModel, Renderer

model, intrinsics = ObjectModel("bracket"), (300, 300, 160, 120)
truth = RigidPose(np.array([[0.8, 0.0, 0.6], [0.48, -0.6, -0.64], [0.36, 0.8, -0.48]]), np.array([40, -20, 400.0]))
image = Renderer(model.mesh, (320, 240), color=True, intrinsics=intrinsics).render(truth.rotation, truth.translation)
start = model.frame.from_file(truth).stepped(np.array([0.05, -0.04, 0.03, 0.03, -0.02, 0.2]))
(found,) = Refiner()(Observation.of(image["image"][0], intrinsics), [Hypothesis(model, start)])
pose = model.frame.to_file(found.pose)
assert np.abs(pose.rotation - truth.rotation).max() < 0.015, pose
assert np.abs(pose.translation - truth.translation).max() < 2, pose
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_blank_image_leaves_the_pose_alone(bracket_data):
    _, sampler, images, poses = opened(bracket_data, 4)
    assert refined(sampler, np.zeros_like(images), poses).matrix == pytest.approx(poses.matrix, abs=1e-3)
