import numpy as np
import pytest
from hand_data import numbers, write_icvl, write_msra, write_nyu
from scipy.io import savemat
from scipy.spatial import KDTree

from handpose import RenderHandsConfig, render_hands
from handpose.data.preparation import prepare
from handpose.data.published import NYU_JOINTS, read_icvl
from handpose.data.records import fold_rows
from handpose.data.result_files import read_rows, to_camera
from posecore import Store
from posecore.io.files import asset
from render.gl.context import shared_context
from render.hands import scenes
from render.hands.articulation import pose_hands
from render.hands.rig import Rig
from render.hands.sensor import degrade
from support import assert_same_data, outside, refusal, run_json

WRITERS = {"nyu": write_nyu, "icvl": write_icvl, "msra": write_msra}
RIG = Rig.load(asset("hand.npz"))


def test_hands_have_human_sizes_and_include_fists_and_pinches():
    hands = pose_hands(RIG, np.random.default_rng(0), 600)
    digits = hands.joints[:, 1:].reshape(-1, 5, 4, 3)
    length = np.linalg.norm(np.diff(digits[:, 2], axis=1), axis=-1).sum(1) + digits[:, 2, 0, 1]
    assert 150 < length.min() < 170 < 205 < length.max() < 230
    curled = digits[:, 1:, 3, 1] < digits[:, 1:, 0, 1]
    assert 0.08 < curled.all(1).mean() < 0.4
    assert 0.2 < (~curled).all(1).mean() < 0.7
    assert (np.linalg.norm(digits[:, 0, 3] - digits[:, 1, 3], axis=1) < 25).mean() > 0.05
    assert (digits[:, 1:, 3, 2][curled] > 0).all()  # Fingers close on the palm's side.
    for joints, vertices in zip(hands.joints[:30], hands.vertices, strict=False):
        assert KDTree(vertices).query(joints[2:])[0].max() < 18  # The skin follows.


def test_the_joints_lie_just_under_the_drawn_surface(monkeypatch):
    monkeypatch.setattr(scenes, "degrade", lambda depth, *_: depth)
    views = scenes.HandStage(shared_context(), RIG, 96).views(np.random.default_rng(0), 60)
    gaps = []
    for (depth, camera), joints in zip(views.close_ups, views.joints_mm, strict=True):
        x, y = np.rint(camera.project(joints[[0, 5, 6, 9, 10, 13, 14]])).astype(int).T
        gaps.append(joints[[0, 5, 6, 9, 10, 13, 14], 2] - depth[y, x])
    assert np.mean(np.array(gaps) > 0) > 0.99
    assert 6 < np.median(gaps) < 20
    present = ~np.isnan(views.scene_joints_px[:, 0, 0])
    x, y = np.rint(views.scene_joints_px[present, 9]).astype(int).clip(0, 95).T
    assert 0 < np.median(views.joints_mm[present, 9, 2] - views.scenes[present, y, x]) < 25
    assert 0.7 < present.mean() < 1


def test_sensors_add_noise_holes_and_flying_pixels():
    clean = np.full((64, 64), 900, np.float32)
    clean[16:48, 16:48] = 600
    random = np.random.default_rng(0)
    noisy = np.array([degrade(clean, 2.5, random) for _ in range(60)])
    inner = noisy[:, 22:42, 22:42]
    assert abs(inner[inner > 0].mean() - 600) < 0.3
    assert 1 < inner[inner > 0].std() < 4
    for seen in (noisy == 0, (noisy > 620) & (noisy < 880), (noisy > 0) & (noisy < 620) & (clean == 900)):
        assert 0.15 < seen.any((1, 2)).mean() < 0.95


def test_shards_of_rendered_hands_open_as_one(tmp_path, capsys):
    result = run_json(capsys, "render-hands", "--count", 260, "--workers", 2)
    assert (result["data"], result["train"], result["test"]) == ("datasets/hands", 255, 5)
    for shard in ("0/2", "1/2"):
        render_hands(RenderHandsConfig(tmp_path / "parts", 260, shard=shard, workers=1))
    assert_same_data(Store(tmp_path / "parts"), Store("datasets/hands"))
    assert "holds hands, not objects" in refusal(capsys, "train-capsnet", "--data", "parts")


@pytest.mark.parametrize("name", WRITERS)
def test_a_download_is_read_into_the_store(tmp_path, name, capsys):
    truth = WRITERS[name](tmp_path / "download/dataset")
    store = Store(prepare(tmp_path / "download"))
    assert ("1 listed images are missing" in capsys.readouterr().err) == (name == "icvl")
    for split, joints in truth.items():
        stored, rows = fold_rows(store.manifest, split, 3 if name == "msra" else None)
        columns = {key: column[rows] for key, column in store.split(stored).items()}
        assert np.allclose(columns["joints_mm"], joints, atol=0.01)
        for points, centre, own in zip(columns["points_mm"], columns["centre_mm"], joints, strict=True):
            assert np.median(KDTree(points + centre).query(own)[0]) < 16
        x, y = np.rint(np.median(columns["scene_joints_px"], 1)).astype(int).T
        assert np.median(abs(columns["scene_mm"][np.arange(len(x)), y, x] - columns["centre_mm"][:, 2])) < 60

    written = (store.folder / "shard-0-of-1/points_mm.npy").stat().st_mtime_ns
    assert prepare(tmp_path / "download/dataset") == store.folder
    assert (store.folder / "shard-0-of-1/points_mm.npy").stat().st_mtime_ns == written


def test_the_real_nyu_frame_meets_its_label(tmp_path):
    label = read_rows(outside("hands/published/nyu_test_groundtruth_label.txt"), 42)[1][0]
    labels = np.zeros((3, 1, 36, 3))
    labels[0, 0, NYU_JOINTS] = label
    for split in ("train", "test"):
        (tmp_path / "nyu" / split).mkdir(parents=True)
        (tmp_path / "nyu" / split / "depth_1_0000001.png").symlink_to(outside("hands/nyu/test/depth_1_0000001.png"))
        savemat(tmp_path / "nyu" / split / "joint_data.mat", {"joint_uvd": labels})
    split = Store(prepare(tmp_path / "nyu")).split("test")
    assert KDTree(split["points_mm"][0] + split["centre_mm"][0]).query(split["joints_mm"][0])[0].max() < 25


def test_the_real_icvl_lists_give_the_published_labels(tmp_path):
    (tmp_path / "Testing").symlink_to(outside("hands/published"))
    labels = read_rows(outside("hands/published/icvl_test_groundtruth_label.txt"), 48)[1]
    assert np.allclose(read_icvl(tmp_path, "test").joints_mm, to_camera(labels, "icvl"))


@pytest.mark.parametrize(
    ("name", "mean", "good"),
    [
        ("nyu", 9.045, [0.2293, 0.7155, 0.8423, 0.8894, 0.9240]),
        ("icvl", 6.328, [0.4831, 0.8452, 0.9305, 0.9749, 0.9887]),
    ],
)
def test_the_authors_predictions_score_as_published(name, mean, good, capsys):
    labels = outside(f"hands/published/{name}_test_groundtruth_label.txt")
    predictions = outside(f"hands/published/ECCV18_{name.upper()}_Point-to-Point.txt")
    scores = run_json(capsys, "evaluate-hand", "--dataset", name, "--labels", labels, "--predictions", predictions)
    assert scores["mean_error_mm"] == pytest.approx(mean, abs=5e-4)
    assert [scores["good_frames"][str(limit)] for limit in (10, 20, 30, 40, 50)] == pytest.approx(good, abs=5e-5)


def test_result_files_are_scored_in_millimetres_or_refused_with_the_line(tmp_path, capsys):
    truth = np.tile([320.0, 240, 588.03], (2, 14, 1))
    guess = truth.copy()
    guess[0, 0, 0] += 28  # 28 mm, at this depth.
    (tmp_path / "labels.txt").write_text("\n".join(map(numbers, truth)))
    job = ["evaluate-hand", "--dataset", "nyu", "--labels", "labels.txt", "--predictions", "guess.txt"]
    lines = [numbers(row) for row in guess]
    for text in (
        "\n".join(lines),
        "\ufeff" + "\r\n\r\n".join(lines).replace(" ", ","),
        "a.png " + "\nb.png\t".join(lines),
    ):
        (tmp_path / "guess.txt").write_text(text, newline="")
        scores = run_json(capsys, *job)
        assert (scores["mean_error_mm"], scores["per_joint_mm"][0]) == pytest.approx((1, 14))
        assert (scores["good_frames"]["25"], scores["good_frames"]["30"]) == (0.5, 1)
    assert (tmp_path / "evaluations/3/errors.png").exists()
    for text, cause in (
        (lines[0], "must match"),
        (lines[0] + "\n1 2 3", "Line 2"),
        (lines[0].replace(".", ","), "point"),
    ):
        (tmp_path / "guess.txt").write_text(text)
        assert cause in refusal(capsys, *job)
