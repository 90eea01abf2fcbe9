"""Inputs that could be answered wrongly without a word, and the right answer to each."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from capsnet import EvaluateConfig, PoseEstimator, PredictConfig, TrainConfig, TrainedCapsNet, evaluate, predict, train
from objectpose.detection import NoAnswerError
from posecore import PosewrightError
from posecore.geometry.rotations import angle_between
from render import RenderConfig, Renderer, render_dataset
from support import box_of, linux_only, refusal, render, rotations, run_json, write_obj

INTRINSICS = 600, 600, 320, 240
MATRIX = np.array([[600, 0, 320], [0, 600, 240], [0, 0, 1]])


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator("bracket")


@pytest.fixture(scope="module")
def two_brackets():
    """The picture, and the box and translation of each."""
    moves = np.array([(-150, -40, 600), (120, 30, 520)])
    drawn = Renderer("bracket", (640, 480), color=True, intrinsics=MATRIX).render(rotations(2, 3), moves, layers="mask")
    return drawn["image"].max(0), [box_of(mask) for mask in drawn["mask"]], moves


def test_an_image_of_the_training_size_does_not_inherit_the_training_camera(estimator):
    camera, turn = estimator.trained.camera, rotations(1, 3)
    renderer = Renderer("bracket", 64, color=True, intrinsics=camera.intrinsics)
    move = renderer.translations(turn, 0.8)
    image = renderer.render(turn, move)["image"][0]
    assert estimator(image).translation is None
    assert estimator(image, intrinsics=camera.intrinsics).translation == pytest.approx(move[0], abs=0.05 * move[0, 2])


def test_noise_of_the_training_size_is_not_believed(estimator, plain_run):
    noise = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    with pytest.raises(PosewrightError, match="Give --box"):
        estimator(noise[0])
    camera = estimator.trained.camera.intrinsics
    assert np.median([estimator(image, intrinsics=camera).confidence for image in noise]) < 0.5
    plain = PoseEstimator(plain_run[0])
    for intrinsics in (None, plain.trained.camera.intrinsics):
        with pytest.raises(PosewrightError, match="not plain"):
            plain(noise[0, :28, :28], intrinsics=intrinsics)


def test_an_image_from_the_training_camera_is_read_in_clutter(estimator, tmp_path):
    test = render(tmp_path / "data", count=70, color=True, randomize=True).split("test")
    poses = [estimator(image, intrinsics=estimator.trained.camera.matrix) for image in test["image"][:]]
    assert np.degrees(np.median(angle_between(np.array([pose.rotation for pose in poses]), test["rotation"][:]))) < 10


def test_every_box_is_answered(two_brackets, capsys):
    picture, boxes, moves = two_brackets
    Image.fromarray(picture).save("a.png")
    job = "predict", "a.png", "--run", "bracket", "--intrinsics", *INTRINSICS, "--box", *boxes[0], "--box", *boxes[1]
    (entry,) = run_json(capsys, *job)
    assert [each["box"] for each in entry["instances"]] == [list(box) for box in boxes]
    assert np.array([each["translation"] for each in entry["instances"]]) == pytest.approx(moves, abs=30)
    assert entry["confidence"] == max(each["confidence"] for each in entry["instances"])
    red, _, blue = np.asarray(Image.open(entry["overlay"]), int).transpose(2, 0, 1)
    for x, y, width, height in boxes:
        assert (blue - red > 15)[y : y + height, x : x + width].mean() > 0.3


def test_the_api_has_the_doubt(estimator, two_brackets):
    picture, (box, _), _ = two_brackets
    assert estimator(picture, box, INTRINSICS).doubt is None
    assert "320x240" in estimator(picture, box, (300, 300, 160, 120)).doubt


def test_numpy_values_and_camera_matrices_are_taken(estimator, two_brackets):
    picture, (box, _), _ = two_brackets
    Image.fromarray(picture).save("a.png")
    wanted = estimator(picture, box, INTRINSICS).translation
    assert estimator(picture, np.array(box), MATRIX).translation == pytest.approx(wanted)
    (entry,) = predict(PredictConfig("a.png", "bracket", np.array(box), MATRIX))
    assert entry["translation"] == pytest.approx(wanted)
    with pytest.raises(PosewrightError, match=r"\[0, 0, 1\]"):
        estimator(picture, box, MATRIX.T)

    count, size, seed, channels = np.array([14, 20, 3, 8])
    matrix = np.array([[40, 0, 9.5], [0, 40, 9.5], [0, 0, 1]], np.float32)
    render_dataset(RenderConfig("bracket", Path("data"), count, size, seed, intrinsics=matrix, classes=np.int32(4)))
    train(TrainConfig(Path("data"), Path("run"), epochs=np.float32(1), batch_size=count, seed=seed, channels=channels))
    assert json.loads(Path("run/run.json").read_text())["settings"]["seed"] == 3


@pytest.fixture(scope="module")
def pair_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    models = ["bracket", write_obj(folder / "box.obj")]
    store = render(folder / "data", models, count=1400, yaw=(0, 60), pitch=(10, 40), roll=(-20, 20))
    train(TrainConfig(store.folder, folder / "run", epochs=5, channels=16, batch_size=32))
    return folder / "run", store.split("test")


def test_classify_gives_the_length_of_each_capsule(pair_run):
    run, test = pair_run
    lengths = TrainedCapsNet(run).classify(np.tile(test["image"][:], (2, 1, 1)))
    assert lengths.shape == (400, 2)
    assert 0 < lengths.min() < lengths.max() < 1
    assert np.mean(lengths[:200].argmax(1) == test["label"][:]) > 0.9


def test_the_named_model_decides_the_pose(pair_run, capsys):
    run, test = pair_run
    trained, images = TrainedCapsNet(run), test["image"][:40:2]
    own, other = (trained.read(images, model=index).poses.rotation for index in (0, 1))
    assert np.degrees(np.median(angle_between(own, test["rotation"][:40:2]))) < 15
    assert np.degrees(np.median(angle_between(own, other))) > 5

    Image.fromarray(images[0]).save("a.png")
    job = "predict", "a.png", "--run", run, "--model"
    (bracket,), (box,) = (run_json(capsys, *job, name) for name in ("bracket", "box"))
    assert (bracket["model"], box["model"]) == ("bracket", "box")
    assert box["confidence"] < bracket["confidence"]
    assert "models are bracket, box" in refusal(capsys, *job, "cup")


def test_a_shared_head_does_not_relabel_another_models_pose(pair_run):
    run, test = pair_run
    estimator = PoseEstimator(run)
    settings = estimator.trained.settings
    estimator.trained.settings = replace(settings, architecture=replace(settings.architecture, pose_heads=1))
    assert estimator(test["image"][0], model="bracket").model == "bracket"
    with pytest.raises(NoAnswerError, match="takes the object for bracket"):
        estimator(test["image"][0], model="box")


def test_evaluate_refines_renders(tmp_path):
    data = render(tmp_path / "data", count=210, color=True, randomize=True).folder
    plain, refined = (evaluate(EvaluateConfig(Path("bracket"), data, refine=refine)) for refine in (False, True))
    assert refined["rotation_median_deg"] < 0.6 * plain["rotation_median_deg"]
    assert Path(refined["pictures"]) == Path(plain["pictures"], "refined")


def test_a_large_batch_is_routed_in_parts_to_the_same_values(monkeypatch):
    from capsnet.network import routing

    torch.manual_seed(0)
    inputs = torch.randn(8, 20, 7, requires_grad=True), torch.randn(4, 8, 20, 16, requires_grad=True)
    results = []
    for most in (10**9, 2000):
        monkeypatch.setattr(routing, "VALUES_AT_ONCE", most)
        capsules = routing.route(*inputs, 3)
        results.append((capsules, *torch.autograd.grad(capsules.sum(), inputs)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


MANY_CLASSES = """
import resource, torch
from capsnet.network.routing import route

primary, transforms = torch.randn(8, 288, 128, requires_grad=True), torch.randn(400, 8, 288, 16, requires_grad=True)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
route(primary, transforms, 3).sum().backward()
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""


@linux_only
def test_routing_for_hundreds_of_models_takes_little_memory():
    """Kept whole, the products of this step take 2.5 GB."""
    assert int(subprocess.check_output([sys.executable, "-c", MANY_CLASSES])) < 800
