"""The bundled weights, as a user meets them."""

import json

import numpy as np
import pytest
from hand_data import hand_frame, msra_bytes, write_icvl
from PIL import Image

from handpose import HandEstimator, read_depth
from handpose.data.result_files import read_rows, to_camera
from posecore import Camera, PosewrightError
from posecore.io.depth import INTRINSICS
from support import outside, refusal, run_json

SIZE, CAMERA = (512, 424), (363.9, 363.9, 255.4, 206.3)
FLAGS = ["--intrinsics", *CAMERA]


@pytest.fixture(scope="module", params=["detector", "nearest"])
def estimator(request):
    return HandEstimator(finder=request.param)


def scene(seed=0, **options):
    depth, joints = hand_frame(seed, SIZE, CAMERA, **options)
    return np.where(depth > 0, depth, 1500).round().astype(np.uint16), joints


def error(estimate, truth):
    return np.linalg.norm(np.array(estimate) - truth, axis=-1).mean()


@pytest.mark.parametrize("left", [False, True])
def test_either_hand_is_found_and_posed(estimator, left):
    errors = []
    for seed in range(8):
        depth, joints = scene(seed, left=left, distance=400 + 70 * seed)
        hand = estimator(depth, CAMERA, left=left)
        y, x = np.unravel_index(depth.argmin(), depth.shape)
        ray = Camera(*SIZE, *CAMERA).rays(np.array([x, y]))
        if estimator.finder == "nearest" and np.linalg.norm(ray / ray[2] * depth.min() - joints, axis=1).min() > 60:
            assert hand.joints_mm is None  # The nearest thing is the arm, and that is not passed off as a hand.
        else:
            errors.append(error(hand.joints_mm, joints))
    assert len(errors) >= 5
    assert max(errors) < 14


def test_a_frame_without_a_hand_says_so(estimator):
    wall = np.full(SIZE[::-1], 900.0)
    x, y = np.meshgrid(np.arange(SIZE[0]) - 250, np.arange(SIZE[1]) - 200)
    ball = np.where(x**2 + y**2 < 50**2, 600 - 1.6 * np.sqrt((50**2 - x**2 - y**2).clip(0)), 1500)
    box = np.where((abs(x) < 35) & (abs(y) < 60), 600, 1500)
    for depth in (wall, wall * 0, wall * np.nan, wall * np.inf, wall + x + y / 2, ball, box):
        hand = estimator(depth, CAMERA)
        assert hand.joints_mm is None
        assert hand.reason


def test_implausible_units_are_named(estimator):
    depth, _ = scene()
    with pytest.raises(PosewrightError, match="--depth-unit"):
        estimator(depth / 1000, CAMERA)
    assert "--depth-unit" in estimator(depth * 10, CAMERA).reason
    assert "--depth-unit" in estimator(depth / 10, CAMERA).reason
    reference = estimator(depth, CAMERA).joints_mm
    assert error(estimator(np.where(depth < 1500, depth, np.inf), CAMERA).joints_mm, reference) < 8
    assert error(estimator(depth / 1000, CAMERA, depth_unit="m").joints_mm, reference) < 1
    assert error(estimator(depth * 8, CAMERA, depth_unit=0.125).joints_mm, reference) < 1


def test_a_folder_of_every_format_gives_the_same_joints(tmp_path, capsys):
    depth, joints = scene(1)
    folder = tmp_path / "frames"
    folder.mkdir()
    Image.fromarray(depth).save(folder / "1.png")
    Image.fromarray(np.stack([0 * depth, depth >> 8, depth & 255], -1).astype(np.uint8)).save(folder / "2.PNG")
    (folder / "3.bin").write_bytes(msra_bytes(depth))
    np.save(folder / "10.npy", np.asfortranarray(depth, ">f8")[None])
    np.save(folder / "11.npy", depth * 0)
    (folder / "12.png").write_bytes((folder / "1.png").read_bytes()[:500])
    (folder / "notes.txt").touch()

    entries = run_json(capsys, "predict-hand", "frames", *FLAGS)
    assert [entry["file"].removeprefix("frames/").split(".")[0] for entry in entries] == [
        "1",
        "2",
        "3",
        "10",
        "11",
        "12",
    ]
    assert error(entries[0]["joints_mm"], joints) < 20
    assert all(entry["joints_mm"] == entries[0]["joints_mm"] for entry in entries[:4])
    assert [entry["joints_mm"] for entry in entries[4:]] == [None, None]
    assert "12.png" in entries[5]["reason"]
    assert json.loads((tmp_path / "predictions/1/joints.json").read_text()) == entries
    with Image.open(tmp_path / "predictions/1/animation.gif") as animation:
        assert animation.n_frames >= 2

    run_json(capsys, "predict-hand", "frames/1.png", *FLAGS, "--fields")
    assert {path.name for path in (tmp_path / "predictions/2").glob("[!.]*")} == {
        "joints.json",
        "1-overlay.png",
        "1-fields.png",
    }


def test_what_is_not_a_depth_frame_is_refused(tmp_path, capsys):
    depth, _ = scene()
    Image.fromarray(depth).save(tmp_path / "good.png")
    Image.fromarray((depth >> 3).astype(np.uint8)).save(tmp_path / "grey.png")
    Image.new("RGB", SIZE, (200, 120, 90)).save(tmp_path / "photo.png")
    (tmp_path / "huge.bin").write_bytes(np.array([2**30, 2**30, 0, 0, 1, 1, 0], "<i4").tobytes())
    np.save(tmp_path / "objects.npy", np.array([[{}, {}], [{}, {}]]))
    np.save(tmp_path / "metres.npy", depth / 1000)
    causes = {"grey.png": "8-bit", "photo.png": "colour", "huge.bin": "8192", "objects.npy": "Cannot read"}
    for name, cause in (causes | {"metres.npy": "--depth-unit", "gone.png": "no file"}).items():
        assert cause in refusal(capsys, "predict-hand", name, *FLAGS)
    assert "--intrinsics" in refusal(capsys, "predict-hand", "good.png")
    assert not list((tmp_path / "predictions").glob("[0-9]*"))


def test_other_skeletons_are_compared_on_the_joints_that_they_share(tmp_path, capsys):
    write_icvl(tmp_path / "icvl")
    scores = run_json(capsys, "evaluate-hand", "--data", "icvl")
    assert len(scores["joints"]) == 10
    assert scores["mean_error_mm"] < 20


def test_the_real_nyu_frames_fingertips(estimator):
    frame = read_depth(outside("hands/nyu/test/depth_1_0000001.png"))
    label = to_camera(read_rows(outside("hands/published/nyu_test_groundtruth_label.txt"), 42)[1][0], "nyu")
    assert frame.intrinsics == INTRINSICS["nyu"]
    assert error(estimator(frame.depth, frame.intrinsics).joints_mm[4::4], label[8::-2]) < 20
