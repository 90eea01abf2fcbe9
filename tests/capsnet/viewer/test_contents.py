"""What the pages are given to show."""

import io
import json
import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from capsnet import TrainedCapsNet
from capsnet.viewer import glb
from capsnet.viewer.data_page import clicked_point
from capsnet.viewer.probe import Probe
from capsnet.viewer.samples import Angles, Samples
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import rotation_from_z, unit
from render import Mesh
from render.dataset.sweeps import place, view_rotation
from render.meshes.mesh import Wrap
from render.models.object_model import ObjectModel
from support import BOX_CORNERS, BOX_FACES


@given(st.floats(1, 359), st.floats(-89, 89), st.floats(1, 359), st.sampled_from(["x", "y", "z", "-y"]))
def test_the_angles_are_those_that_render_takes(yaw, pitch, roll, up):
    views = view_rotation(*np.array([[yaw], [pitch], [roll]]), up)
    poses = place(views, np.ones(1), np.array([[5.0, -3.0]]), Camera.centred(28, 28))
    angles = Angles.of(poses[0], up)
    assert (angles.yaw, angles.pitch, angles.roll) == pytest.approx((yaw, pitch, roll), abs=1e-5)


def test_a_click_takes_the_viewpoint_on_the_near_side():
    points = np.array([[0, 0, 2], [0.1, 0, -2], [2, 0, 0]])
    forwards = np.array([0, 0, 1])
    assert clicked_point(points, np.array([0, 0, -9]), forwards) == 1
    assert clicked_point(points, np.array([1, 0, -9]), forwards) is None


def test_a_class_has_its_own_rows_and_viewpoints(bracket_data):
    samples = Samples(bracket_data)
    rows, directions = samples.viewpoints("train", samples.rows("train", 3), 0)
    assert len(rows) == samples.counts("train")[3] > 0
    assert ((directions @ np.array(bracket_data.manifest.regions).T).argmax(1) == 3).all()


def test_a_pose_on_the_page_gives_the_data_sets_image_and_the_runs_answer(bracket_data, one_process):
    trained, sample = TrainedCapsNet(one_process), Samples(bracket_data).sample("test", 5)
    probe = Probe(trained)
    trial = probe.trial(0, sample.pose.rotation, sample.scale, np.zeros(2))
    assert np.abs(trial.image.astype(int) - sample.pictures["image"]).mean() < 0.2
    assert trial.true_label == sample.label

    estimates = trained.estimate(trial.image[None])
    (error,) = trained.manifest.rotation_errors_deg(estimates.rotation, sample.pose.rotation[None], estimates.label)
    assert trial.rotation_error_deg == pytest.approx(error, abs=1e-3)
    assert trial.scale_error == pytest.approx(estimates.scale[0] / sample.scale - 1, abs=1e-4)
    assert np.allclose(probe.redrawn(trial, np.zeros(16)), trained.reconstruct(trial.image[None])[0], atol=1e-5)
    assert not np.allclose(probe.redrawn(trial, 0.5 * np.eye(16)[3]), trial.reconstruction, atol=1e-3)


def test_each_of_several_models_is_drawn_from_the_run_alone(two_models, two_model_run):
    probe, samples = Probe(TrainedCapsNet(two_model_run)), Samples(two_models)
    for row in (0, 1):
        sample = samples.sample("train", row)
        view = rotation_from_z(unit(sample.pose.translation)).T @ sample.pose.rotation
        trial = probe.trial(row, view, sample.scale, sample.centre_px - probe.trained.camera.middle)
        assert np.abs(trial.image.astype(int) - sample.pictures["image"]).mean() < 0.2
        assert trial.true_label == sample.label == row
        assert list(sample.pictures) == ["image", "depth", "mask"]


def test_the_bundled_run_is_given_its_box_in_clutter():
    probe = Probe(TrainedCapsNet("bracket"))
    view = view_rotation(*np.array([30, 15, 0]), probe.settings.sweep.up)
    plain, cluttered = (probe.trial(0, view, 0.8, np.zeros(2), scene) for scene in (0, 1))
    assert cluttered.encoding.window is not None
    assert cluttered.rotation_error_deg < 15
    assert (plain.image == 0).mean() > 0.3 > (cluttered.image == 0).mean()


def loaded(mesh):
    data = glb.model_glb(ObjectModel(mesh, symmetry="none"))
    (length,) = struct.unpack_from("<I", data, 12)
    (part,) = trimesh.load(io.BytesIO(data), file_type="glb", process=False).geometry.values()
    return json.loads(data[20 : 20 + length]), part


def test_the_browsers_mesh_has_the_texture_and_its_wraps():
    texture = np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)
    tree, part = loaded(
        Mesh(
            BOX_CORNERS,
            BOX_FACES,
            colours=np.full((12, 3, 3), 255, np.uint8),
            uv=BOX_CORNERS[BOX_FACES][..., :2],
            texture_of=np.zeros(12, int),
            textures=[texture],
            texture_wraps=np.array([[Wrap.MIRROR, Wrap.CLAMP]]),
        )
    )
    assert np.array_equal(part.visual.material.baseColorTexture, texture)
    assert tree["samplers"][tree["textures"][0]["sampler"]] == {"wrapS": 33648, "wrapT": 33071}
    assert np.linalg.norm(part.vertices, axis=1) == pytest.approx(1, abs=1e-3)


def test_a_heavy_mesh_is_made_lighter_and_keeps_its_colours(monkeypatch):
    monkeypatch.setattr(glb, "MOST_FACES", 300)
    ball = trimesh.creation.icosphere(3)
    on_top = ball.vertices[ball.faces][..., 2:] > 0
    _, part = loaded(Mesh(ball.vertices, ball.faces, np.where(on_top, (255, 0, 0), (0, 0, 255)).astype(np.uint8)))
    colours, heights = part.visual.vertex_attributes["color"], part.vertices[:, 2]
    assert len(part.faces) <= 300
    assert (colours[heights > 0.3, :3] == (255, 0, 0)).all()
    assert (colours[heights < -0.3, :3] == (0, 0, 255)).all()
