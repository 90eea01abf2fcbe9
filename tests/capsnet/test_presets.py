"""The networks beside the default one, IDX files, and ONNX."""

import gzip
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from capsnet import TrainConfig, TrainedCapsNet, onnx_export, train
from capsnet.learning import augmentation, crops
from capsnet.learning.placement import Placement
from posecore.data.idx import IdxStore
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import nearest_rotation
from render import ExportConfig, Renderer, export_dataset
from support import refusal, render, rotations, run_json, write_obj
from training_support import objective_for


@pytest.fixture(scope="module")
def idx(bracket_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("idx") / "digits"
    export_dataset(ExportConfig(bracket_data.folder, "idx", folder))
    return folder


def test_idx_files_train_the_papers_classifier(idx, bracket_data, capsys):
    scores = run_json(capsys, "train-capsnet", "--data", idx, "--channels", 16, "--epochs", 8, "--batch-size", 16)
    assert scores["class_accuracy"] > 0.3
    assert scores["rotation_median_deg"] is None
    assert not TrainedCapsNet("runs/digits").network.head
    on_renders = run_json(capsys, "evaluate", "--run", "runs/digits", "--data", bracket_data.folder)
    assert on_renders["class_accuracy"] == scores["class_accuracy"]
    assert set(run_json(capsys, "reconstruct", "--run", "runs/digits")) == {
        "reconstructions",
        "dimensions",
        "classes",
        "routing",
    }
    Image.new("L", (28, 28)).save("digit.png")
    assert "knows no poses" in refusal(capsys, "predict", "--run", "runs/digits", "digit.png")
    assert "no poses" in refusal(capsys, "train-capsnet", "--data", idx, "--preset", "deep")
    assert run_json(capsys, "export", "--run", "runs/digits", "--format", "onnx")["outputs"] == ["lengths", "capsules"]


def test_idx_files_are_read_as_they_are_downloaded(idx, bracket_data, tmp_path):
    folder = shutil.copytree(idx, tmp_path / "download")
    for path in list(folder.glob("*-ubyte")):
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.rename(path.with_name(path.name.replace("-idx", ".idx"))) if "train" in path.name else path.unlink()
    (folder / "._train-images-idx3-ubyte").write_bytes(b"macOS")
    for split in ("train", "test"):
        for name in ("image", "label"):
            assert np.array_equal(IdxStore(folder).split(split)[name], bracket_data.split(split)[name])


def test_a_training_crop_shows_the_pose_of_its_labels(tmp_path):
    """The mask stands in for the image. The camera is so far away that the zoom changes no perspective."""
    settings = {"size": 96, "intrinsics": (3000, 3000, 47.5, 47.5)}
    store = render(tmp_path / "data", "bunny", count=28, randomize=True, **settings)
    renderer, camera = Renderer("bunny", **settings), Camera(96, 96, *settings["intrinsics"])
    objective = objective_for(store, image_size=96, channels=16, preset="deep")
    batch = {name: column[:] for name, column in store.split("train").items()}
    batch["image"] = renderer.render(batch["rotation"], batch["translation"], layers="mask")["mask"] * np.uint8(255)
    batch |= crops.draw_boxes(np.random.default_rng(0), 24, any_roll=True)
    cropped, pose, *_ = objective.examples({name: torch.from_numpy(values) for name, values in batch.items()})
    rotation, offset, scale = (each.double().numpy() for each in pose)
    centre, radius = renderer.mesh.ball
    places = radius * camera.rays(camera.middle + 96 * offset) * (camera.fitting_distance / scale)[:, None]
    wanted = renderer.render(rotation, places - rotation @ centre, layers="mask")["mask"]
    shown = cropped[:, 0].numpy()
    inside = shown != np.float32(crops.BoxCrop().grey / 255)
    assert ((shown > 0.5) == wanted)[inside].mean() > 0.98
    assert 0.3 < wanted[inside].mean() < 0.7


def test_a_window_keeps_the_side_that_the_model_shows_and_can_be_undone():
    camera, rotation, offset = Camera.centred(64, 64, 15), torch.tensor(rotations(5)), torch.full((5, 2), 0.06).double()
    window = crops.Window(2 * camera.fx / 64, torch.full((5, 2), 0.3), torch.full((5, 1), 1.5), torch.ones(5, 2), 128)
    before = Placement(rotation, offset, torch.ones(5))
    after = window.labels(before)
    sides = [np.einsum("nij,ni->nj", r, camera.rays(camera.middle + 64 * o.numpy())) for r, o, _ in (before, after)]
    assert sides[0] == pytest.approx(sides[1], abs=1e-3)
    torch.testing.assert_close(window.undone().labels(after), before, atol=1e-4, rtol=0)


def test_only_a_full_sweep_of_rolls_under_changing_light_is_turned(bracket_data, tmp_path):
    assert not bracket_data.manifest.settings.covers_every_roll
    assert not (
        render(tmp_path / "upright", count=7, randomize=True, roll=(-20, 20)).manifest.settings.covers_every_roll
    )
    assert TrainedCapsNet("bracket").manifest.settings.covers_every_roll


def test_shifting_moves_whole_pixels():
    image = torch.zeros(1, 1, 9, 9)
    image[..., 4, 4] = 1
    assert augmentation.shift(image, torch.tensor([[0, 3]]))[0, 0].nonzero().tolist() == [[6, 3]]


@pytest.mark.parametrize("preset", ["auto", "cnn"])
def test_randomised_data_train_a_deep_network(tmp_path, preset):
    store = render(tmp_path / "data", count=700, size=24, randomize=True)
    train(TrainConfig(store.folder, tmp_path / "run", epochs=4, batch_size=32, channels=32, preset=preset))
    trained = TrainedCapsNet(tmp_path / "run")
    assert trained.network.architecture.body == preset.replace("auto", "deep")
    losses = [row["loss"] for row in trained.run.metrics() if row["split"] == "train"]
    assert losses[-1] < losses[0]


@given(st.integers(0, 2**32), st.sampled_from([1, 3]))
def test_the_exported_projection_finds_the_nearest_rotation(seed, rank):
    random = np.random.default_rng(seed)
    matrices = random.normal(size=(8, 3, rank)) @ random.normal(size=(8, rank, 3))
    found = onnx_export.nearest_rotation(torch.tensor(matrices).float(), onnx_export.quaternion_forms()).numpy()
    assert found @ found.mT == pytest.approx(np.broadcast_to(np.eye(3), (8, 3, 3)), abs=1e-5)
    assert (found * matrices).sum((1, 2)) == pytest.approx((nearest_rotation(matrices) * matrices).sum((1, 2)), 1e-4)


@pytest.mark.parametrize("run", ["bracket", "pair"])
def test_onnxruntime_gives_the_same_poses(run, tmp_path, capsys):
    if run == "pair":
        settings = {"size": (48, 36), "intrinsics": (70, 75, 20, 19), "shift": 3}
        store = render(tmp_path / "data", ["bracket", write_obj(tmp_path / "box.obj")], count=280, **settings)
        train(TrainConfig(store.folder, tmp_path / run, epochs=2, channels=8, batch_size=16))
    else:
        store = render(tmp_path / "data", count=140, color=True, randomize=True)
    path = tmp_path / run_json(capsys, "export", "--run", run, "--format", "onnx")["out"]
    images = store.split("test")["image"][:20]
    trained = TrainedCapsNet(run)
    trained.settings = replace(
        trained.settings, box_crop=None
    )  # The graph is one pass over the image that it is given.
    wanted = trained.estimate(images)
    names = ["capsules", "rotation", "translation", "scale"]
    for name, got in zip(names, onnxruntime.InferenceSession(path).run(names, {"image": images}), strict=True):
        assert got == pytest.approx(getattr(wanted, name), rel=2e-3, abs=2e-3), name
    assert b"site-packages" not in path.read_bytes()
    assert "already exists" in refusal(capsys, "export", "--run", run, "--format", "onnx")
    assert "takes --data" in refusal(capsys, "export", "--run", run, "--format", "npz")
