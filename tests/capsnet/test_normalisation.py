"""Framing by moments, the final fit, and what the API shows of the routing."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader

from capsnet import EvaluateConfig, PoseEstimator, TrainConfig, TrainedCapsNet, evaluate, train
from capsnet.drawing.votes import class_colours, vote_map
from capsnet.learning.final_fit import FinalFitter, whitened
from capsnet.learning.normalisation import Normalisation, Normaliser
from capsnet.learning.placement import Placement
from posecore import Camera, PoseDataset, PosewrightError
from posecore.data.loader import unit_images
from posecore.geometry.rotations import rotation_about, rotation_from_z
from render import Renderer
from support import render, rotations
from training_support import TINY, objective_for, weights

CAMERAS = [Camera.centred(28, 28), Camera(120, 80, 130, 150, 50, 44)]


@pytest.fixture(scope="module", params=CAMERAS)
def renderer(request):
    return Renderer(
        "bunny", (request.param.width, request.param.height), intrinsics=request.param.intrinsics, exact=True
    )


def normalised(renderer, turns, rays, scale):
    """The bunny's silhouette, which no light changes."""
    camera, (centre, radius) = renderer.camera, renderer.mesh.ball
    turns = rotation_from_z(rays) @ turns
    images = renderer.render(turns, radius * rays * camera.fitting_distance / scale - turns @ centre)["image"]
    normaliser, images = (
        Normaliser(Normalisation(2.2), camera, 28),
        (4 * unit_images(torch.from_numpy(images))).clamp(0, 1),
    )
    inputs, frames = normaliser(images)
    offset = (camera.project(rays) - camera.middle) / (camera.width, camera.height)
    placement = Placement(*(torch.tensor(each).float() for each in (turns, offset, np.full(len(turns), scale))))
    return normaliser, images, inputs, frames, placement


def test_shift_scale_and_roll_change_neither_the_input_nor_its_label(renderer):
    camera, turns = renderer.camera, rotations(12)
    results = []
    for roll, shift, scale in ((0, (0, 0), 0.75), (2.0, (0.08, -0.06), 0.62)):
        rays = np.tile(camera.rays(camera.middle + np.multiply(shift, camera.height)), (12, 1))
        normaliser, _, inputs, frames, placement = normalised(
            renderer, rotation_about((0, 0, 1), roll) @ turns, rays, scale
        )
        results.append((inputs, *normaliser.into(placement, frames)))
    for first, second, tolerance in zip(*results, (0.04, 0.04, 0.02, 0.04), strict=True):
        assert (first - second).abs().view(12, -1).mean(1).median() < tolerance


def test_poses_and_pictures_are_put_back(renderer):
    rays = np.tile(renderer.camera.rays(renderer.camera.middle + (2, -1)), (6, 1))
    normaliser, images, inputs, frames, placement = normalised(renderer, rotations(6), rays, 0.8)
    torch.testing.assert_close(normaliser.out_of(normaliser.into(placement, frames), frames), placement)
    small = torch.nn.functional.interpolate(images, (28, 28), mode="area")
    assert (normaliser.put_back(inputs, frames) - small).abs().mean() < 0.02


@given(st.sampled_from([0.0, 1.0]), st.integers(0, 27), st.integers(0, 27))
def test_an_empty_image_or_a_single_pixel_gives_finite_values(value, row, column):
    image = torch.zeros(1, 1, 28, 28)
    image[..., row, column] = value
    inputs, frames = Normaliser(Normalisation(), CAMERAS[0], 28)(image)
    assert all(each.isfinite().all() for each in (inputs, *frames))


def test_an_object_with_a_thin_arm_gets_a_wider_frame():
    disc = (torch.arange(28.0)[:, None] - 14).square() + (torch.arange(28.0) - 9).square() < 25
    with_arm = disc.clone()
    with_arm[14, 9:] = True
    normaliser = Normaliser(Normalisation(), CAMERAS[0], 28)
    assert (
        normaliser.needed_reach(disc[None, None].float())
        < 1.6
        < 2.8
        < normaliser.needed_reach(with_arm[None, None].float())
    )


def test_a_sweep_in_steps_at_one_roll_keeps_its_roll(bracket_data, tmp_path):
    stepped = render(tmp_path / "steps", yaw=(0, 360, 90))
    upright, turned = (objective_for(store, channels=8).normaliser for store in (stepped, bracket_data))
    images = unit_images(torch.from_numpy(bracket_data.split("test")["image"][:20]))
    assert upright(images)[1].turn[:, 0, 0].min() > 0.98
    assert turned(images)[1].turn[:, 0, 0].min() < 0


def test_shifts_and_scales_that_were_never_shown_are_read_as_well(plain_run, tmp_path):
    run, inside = plain_run
    outside = render(tmp_path / "outside", count=700, scale=(0.55, 0.65), shift=4, seed=1)
    assert evaluate(EvaluateConfig(run, outside.folder))["rotation_median_deg"] < 1.6 * inside["rotation_median_deg"]


def test_another_shape_is_not_believed(plain_run):
    estimator, views = PoseEstimator(plain_run[0]), rotations(5)
    own = Renderer("bracket", 100, exact=True).render(views)["image"]
    ring = np.abs(np.hypot(*np.mgrid[-50:50, -50:50]) - 30) < 5
    assert np.median([estimator(image).confidence for image in own]) > 0.3
    assert estimator(200 * ring.astype(np.uint8)).confidence < 0.05


def test_whitening_changes_nothing_that_the_layer_computes():
    torch.manual_seed(0)
    layer, capsules = torch.nn.Linear(32, 5), (torch.randn(500, 32) @ torch.randn(32, 32)).view(-1, 2, 16)
    capsules[::2, 0] = capsules[1::2, 1] = 0
    wanted = layer(capsules.flatten(1))
    with whitened(layer, capsules.numpy()) as changed:
        torch.testing.assert_close(layer(torch.from_numpy(changed).flatten(1)), wanted, atol=1e-4, rtol=0)
        assert np.abs(changed[::2, 0]).max() < 1e-5
        assert np.median(np.linalg.eigvalsh(np.cov(changed.reshape(500, -1).T))) == pytest.approx(1, abs=0.05)
    torch.testing.assert_close(layer(capsules.flatten(1)), wanted, atol=1e-4, rtol=0)


def test_the_final_fit_improves_only_the_head_and_the_decoder_and_may_be_interrupted(
    bracket_data, tmp_path, monkeypatch
):
    def trained(name):
        return train(TrainConfig(bracket_data.folder, tmp_path / name, epochs=2, processes=1, **TINY))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FinalFitter, "__call__", lambda *_: None)
        before = trained("before")
    with monkeypatch.context() as patch:
        patch.setattr(FinalFitter, "_fit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            trained("after")
    after = trained("after")
    assert after["rotation_median_deg"] < 0.8 * before["rotation_median_deg"]
    assert after["reconstruction_psnr_db"] > before["reconstruction_psnr_db"] + 0.5
    for name, values in weights(tmp_path / "before").items():
        assert torch.equal(weights(tmp_path / "after")[name], values) != name.startswith(("head", "decoder")), name


def test_plain_shows_the_network_the_render_itself(bracket_data, tmp_path):
    train(TrainConfig(bracket_data.folder, tmp_path / "run", epochs=0.1, plain=True, **TINY))
    images = bracket_data.split("test")["image"][:3]
    assert TrainedCapsNet(tmp_path / "run").routing(images).inputs[..., 0] == pytest.approx(images / 255)


@pytest.mark.parametrize("which", ["paper", "deep"])
def test_the_couplings_are_those_that_made_the_capsules(which, plain_run, bracket_data):
    trained = TrainedCapsNet(plain_run[0] if which == "paper" else "bracket")
    images = (
        bracket_data.split("test")["image"][:4]
        if which == "paper"
        else Renderer("bracket", 64, color=True).render(rotations(4))["image"]
    )
    routing = trained.routing(images)
    assert routing.couplings.sum(2) == pytest.approx(1, abs=1e-5)
    assert routing.couplings[:, 0] == pytest.approx(0.1)
    assert routing.votes.sum(2) == pytest.approx(1, abs=1e-5)
    transforms = trained.network.on_grid(trained.network.transforms.detach().mT).numpy()
    total = np.einsum("njyxk,jdeyxk,nyxkd->nje", routing.couplings[:, -1], transforms, routing.primary)
    length = np.linalg.norm(total, axis=-1, keepdims=True)
    assert total * length / (1 + length**2) == pytest.approx(trained.estimate(images).capsules, abs=1e-4)


def test_a_primary_capsule_lies_where_it_looks(plain_run):
    network, image = TrainedCapsNet(plain_run[0]).network, torch.rand(1, 1, 28, 28, requires_grad=True)
    network.on_grid(network.primary_capsules(image, torch.float32)[..., 0])[:, 1, 4].sum().backward()
    rows, columns = np.nonzero(image.grad[0, 0].numpy())
    middles = [(each.min() + each.max() + 1) / 2 for each in (rows, columns)]
    assert middles == [network.architecture.grid_centres[index] for index in (1, 4)]


def test_a_vote_map_has_each_places_class():
    votes = np.full((3, 2, 2), 0.1)
    votes[0, :, 0] = votes[2, :, 1] = 0.8
    picture = np.asarray(vote_map(np.ones((4, 4, 1)), votes, 8), float)
    for column, label in ((0, 0), (7, 2)):
        assert np.linalg.norm(class_colours(3) - picture[3, column], axis=1).argmin() == label


def test_estimate_takes_the_tensors_of_a_data_set(plain_run, bracket_data):
    trained, batch = TrainedCapsNet(plain_run[0]), next(iter(DataLoader(PoseDataset(bracket_data.folder, "test"), 9)))
    wanted = trained.estimate(bracket_data.split("test")["image"][:9])
    assert trained.estimate(batch["image"]).rotation == pytest.approx(wanted.rotation)
    with pytest.raises(PosewrightError, match="between 0 and 1"):
        trained.estimate(255 * batch["image"])
    with pytest.raises(PosewrightError, match=r"\(n, 28, 28\)"):
        trained.estimate(np.asarray(Image.new("L", (28, 28))))


def test_randomised_data_teach_the_decoder_the_model_alone(tmp_path):
    store = render(tmp_path / "data", count=700, size=40, randomize=True, layers="mask")
    test = store.split("test")
    masks = torch.nn.functional.interpolate(torch.from_numpy(test["mask"][:])[:, None].float(), 36, mode="area")[:, 0]
    assert (test["clean"][:] > 0)[masks.numpy() > 0.9].all()
    assert np.mean(test["clean"][:] > 0) < 1.5 * masks.mean()
    train(TrainConfig(store.folder, tmp_path / "run", epochs=3, batch_size=32, channels=16))
    drawn = TrainedCapsNet(tmp_path / "run").reconstruct(test["image"][:])
    assert drawn[:, 0, 0].mean() < 0.05 < 0.25 < drawn[:, 12, 12].mean()
