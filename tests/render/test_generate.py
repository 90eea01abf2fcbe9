import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial import ConvexHull

from posecore import Camera, PosewrightError, Store
from posecore.geometry.rotations import angle_between
from render import Mesh, RenderConfig, load_mesh, render_dataset
from render.config import shard_of
from render.dataset.sweeps import Sweep, yaw_and_pitch
from support import (
    BOX_CORNERS,
    all_arrays,
    assert_same_data,
    children,
    is_alive,
    linux_only,
    psnr,
    refusal,
    render,
    rotations,
    run_json,
    start,
    wait_for,
    write_obj,
)

CAMERA = Camera.centred(28, 28)


def sweep_of(**settings):
    return Sweep.of(RenderConfig("bracket", **settings), CAMERA)


def test_default_poses_are_distinct_and_cover_rotations_evenly():
    sweep = sweep_of()
    assert sweep.splits(None, 1) == {"train": 60_000, "test": 10_000}
    train, test = sweep.poses("train", range(60_000), 1, CAMERA), sweep.poses("test", range(10_000), 1, CAMERA)
    assert len(np.unique(np.vstack([train.rotation, test.rotation]).reshape(-1, 9).round(6), axis=0)) == 70_000
    for poses in (train, test):
        assert poses.scale.min() == pytest.approx(0.7, abs=1e-3)
        assert poses.scale.max() == pytest.approx(1, abs=1e-3)
        for reference in rotations(3):
            angles = angle_between(poses.rotation, reference)
            assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.01
    assert not np.allclose(sweep_of(seed=1).poses("train", range(5), 1, CAMERA).rotation, train.rotation[:5])


def test_a_stepped_sweep_visits_every_combination_once():
    sweep = sweep_of(yaw=(0, 360, 90), pitch=(0, 30, 15), scale=(0.8, 1, 0.1), up="z")
    assert sweep.splits(None, 1) == {"train": 36, "test": 6}
    poses = sweep.poses("train", range(36), 1, CAMERA)
    visited = np.column_stack([*yaw_and_pitch(poses.view_direction, "z"), poses.scale]).round(6) % 360
    wanted = {(yaw, pitch, scale) for yaw in (0, 90, 180, 270) for pitch in (0, 15, 30) for scale in (0.8, 0.9, 1)}
    assert set(map(tuple, visited.tolist())) == wanted


@pytest.mark.parametrize("up", ["x", "y", "z", "-y"])
def test_an_upright_model_stays_upright(up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    poses = sweep_of(up=up, pitch=(10, 50), roll=(-15, 15)).poses("test", range(500), 1, CAMERA)
    elevation, (x, y, _) = np.degrees(np.arcsin(poses.view_direction @ axis)), (poses.rotation @ axis).T
    assert (elevation.min(), elevation.max()) == pytest.approx((10, 50), abs=1)
    assert np.abs(np.degrees(np.arctan2(x, -y))).max() == pytest.approx(15, abs=0.5)
    assert np.linalg.det(poses.rotation) == pytest.approx(1)


@pytest.mark.parametrize("settings", [{}, {"size": (40, 30), "intrinsics": (61, 55, 17.3, 16.1), "shift": 4}])
def test_projected_vertices_land_on_the_pixels_without_bias(tmp_path, settings):
    """A box of one colour with no shading would fill the hull of its projected corners, so the coverage of each
    pixel is known. The mask's centroid is compared with the hull's, over many poses."""
    corners = BOX_CORNERS * 7 + (100, -50, 20)
    store = render(tmp_path / "data", write_obj(tmp_path / "box.obj", corners), count=700, layers="mask", **settings)
    split, intrinsics = store.split("train"), store.manifest.intrinsics
    height, width = split["image"].shape[1:]
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)
    offsets = {"mask": [], "image": []}
    for index in range(600):
        seen = (corners @ split["rotation"][index].T + split["translation"][index]) @ intrinsics.T
        pixels = seen[:, :2] / seen[:, 2:]
        assert (pixels >= -0.5).all()
        assert (pixels <= (width - 0.5, height - 0.5)).all()
        hull = ConvexHull(pixels)
        outside_by = (grid @ hull.equations[:, :2].T + hull.equations[:, 2]).max(-1)
        assert np.array_equal(split["mask"][index][abs(outside_by) > 0.01], outside_by[abs(outside_by) > 0.01] < 0)
        lit = split["image"][index] > 0
        assert lit[outside_by < 0].all()
        assert not lit[outside_by > 0.71].any()
        a, b = pixels[hull.vertices], np.roll(pixels[hull.vertices], -1, 0)
        cross = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
        centroid = (a + b).T @ cross / (3 * cross.sum())
        for name, covered in (("mask", split["mask"][index]), ("image", lit)):
            offsets[name].append(grid[covered].mean(0) - centroid)
    for values in offsets.values():
        assert np.abs(np.mean(values, 0)).max() < 0.03


def test_the_default_is_within_35_db_of_exact(tmp_path):
    fast, exact = (all_arrays(render(tmp_path / str(e), "bunny", count=280, exact=e)) for e in (False, True))
    assert np.array_equal(fast["train", "rotation"], exact["train", "rotation"])
    assert 35 <= psnr(fast["train", "image"], exact["train", "image"]) < 60


def test_classes_are_ten_regions_of_similar_size(bracket_data):
    split = bracket_data.split("train")
    directions, labels = -split["rotation"][:][:, 2], split["label"][:]
    assert np.array_equal((directions @ np.transpose(bracket_data.manifest.regions)).argmax(1), labels)
    assert np.abs(np.bincount(labels, minlength=10) / len(labels) - 0.1).max() < 0.025
    assert (bracket_data.folder / "contact-sheet.png").exists()


VARIED = {"count": 1700, "randomize": True, "color": True, "layers": ("depth", "mask", "normals"), "size": 20}


def test_shards_and_workers_give_the_same_bytes(tmp_path):
    (tmp_path / "models").mkdir()
    write_obj(tmp_path / "models/box.obj")
    models = [tmp_path / "models", "bunny"]
    one = render(tmp_path / "one", models, workers=1, **VARIED)
    assert [model.name for model in one.manifest.models] == ["box", "bunny"]
    assert np.bincount(one.split("train")["label"]).tolist() == [729, 729]
    assert_same_data(render(tmp_path / "three", models, workers=3, **VARIED), one)

    flags = ["--model", *models, "--count", 1700, "--randomize", "--color", "--size", 20, "--layers", *VARIED["layers"]]
    together = [start("render", *flags, "--out", "parts", "--shard", f"{shard}/3") for shard in (0, 2)]
    assert [(process.communicate(), process.returncode)[1] for process in together] == [0, 0]
    with pytest.raises(PosewrightError, match="--shard 1/3"):
        Store(tmp_path / "parts")
    render_dataset(RenderConfig(models, tmp_path / "elsewhere", shard="1/3", **VARIED))
    (tmp_path / "elsewhere/shard-1-of-3").rename(tmp_path / "parts/shard-1-of-3")
    assert_same_data(Store(tmp_path / "parts"), one)


@pytest.mark.parametrize(
    ("variables", "shard"),
    [
        ({}, (0, 1)),
        ({"RANK": 2, "WORLD_SIZE": 4}, (2, 4)),
        ({"SLURM_PROCID": 3, "SLURM_NTASKS": 8, "SLURM_STEP_NUM_TASKS": 8}, (3, 8)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, (0, 1)),
        ({f"SLURM_ARRAY_TASK_{k}": v for k, v in {"ID": 5, "MIN": 1, "MAX": 7, "STEP": 2, "COUNT": 4}.items()}, (2, 4)),
    ],
)
def test_the_shard_comes_from_the_launcher(monkeypatch, variables, shard):
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
    assert shard_of(None) == shard
    assert shard_of("1/2") == (1, 2)


def test_shards_with_no_rows_do_no_harm(tmp_path):
    for shard in range(3):
        render_dataset(RenderConfig("bracket", tmp_path / "parts", 20, exact=True, shard=f"{shard}/3"))
    assert_same_data(Store(tmp_path / "parts"), render(tmp_path / "one", count=20, exact=True))


def test_randomize_varies_everything_and_keeps_the_labels_true(tmp_path):
    (tmp_path / "walls").mkdir()
    Image.new("RGB", (300, 200), (0, 255, 0)).save(tmp_path / "walls/green.jpg")
    settings = {"count": 350, "color": True, "layers": ("mask", "depth"), "size": 32, "shift": 2}
    settings["intrinsics"] = 60, 60, 15.5, 15.5
    plain = render(tmp_path / "plain", **settings).split("train")
    varied = render(tmp_path / "varied", randomize=True, backgrounds=tmp_path / "walls", **settings).split("train")
    assert np.array_equal(plain["rotation"], varied["rotation"])
    whole, visible = plain["mask"][:], varied["mask"][:]
    assert not (visible & ~whole).any()
    assert np.allclose(varied["depth"][:][visible], plain["depth"][:][visible])
    assert (varied["depth"][:] < plain["depth"][:])[whole & ~visible].all()
    shares = visible.sum((1, 2)) / whole.sum((1, 2))
    assert 0.15 < np.mean(shares < 1) < 0.5
    assert shares.mean() > 0.9

    images = varied["image"][:].astype(float)
    assert np.mean(images[:, 0, 0].argmax(-1) == 1) > 0.9
    tones = np.array([image[mask].mean(0) for image, mask in zip(images, visible, strict=True)])
    assert tones.std(0).min() > 20
    assert np.std(tones[:, 0] - tones[:, 2]) > 8


def progress_of(folder):
    try:
        return json.loads((folder / "shard-0-of-1.unfinished/progress.json").read_text())["rows"]
    except FileNotFoundError:
        return 0


@linux_only
def test_a_render_survives_kills_and_dead_workers(tmp_path, capsys):
    job = ["render", "--model", "bracket", "--count", 80_000, "--size", 20, "--workers", 2]
    process = start(*job, "--out", "killed")
    wait_for(lambda: progress_of(tmp_path / "killed"), process)
    process.send_signal(signal.SIGSTOP)  # So that it cannot finish in the meantime.
    assert "Another job" in refusal(capsys, *job, "--out", "killed")
    workers = children(process)
    process.kill()
    process.communicate()
    wait_for(lambda: not any(map(is_alive, workers)))
    assert "unfinished" in refusal(capsys, "export", "--data", "killed", "--format", "npz")

    before = progress_of(tmp_path / "killed")
    process = start(*job, "--out", "killed")
    assert any(line.startswith(f"Continuing from image {before:,}") for line in process.stderr)
    os.kill(children(process)[0], signal.SIGKILL)
    _, errors = process.communicate()
    assert process.returncode == 2
    assert "error: Worker process 0 was killed by signal 9" in errors

    run_json(capsys, *job, "--out", "killed")
    run_json(capsys, *job, "--out", "whole")
    assert_same_data(Store("killed"), Store("whole"))


@linux_only
def test_a_full_disk_stops_with_the_cause_and_the_render_continues(bracket_data, capsys):
    job = ["render", "--model", "bracket", "--count", 1400, "--out", "data"]
    process = start(*job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)))
    _, errors = process.communicate()
    assert process.returncode == 2
    assert "The disk is full" in errors
    run_json(capsys, *job)
    assert_same_data(Store("data"), bracket_data)


def test_finished_data_is_replaced_only_when_asked(tmp_path, capsys):
    box = write_obj(tmp_path / "box.obj")
    job = ["render", "--model", box, "--count", 14]
    assert run_json(capsys, *job)["data"] == "datasets/box"
    images = tmp_path / "datasets/box/shard-0-of-1/image.npy"
    (tmp_path / "datasets/box/notes.txt").write_text("mine")
    written = images.stat().st_mtime_ns
    run_json(capsys, *job)
    assert "count was 14 and is now 21" in refusal(capsys, *job, "--count", 21)
    write_obj(box, BOX_CORNERS * (2, 1, 1))
    assert "models was" in refusal(capsys, *job)
    box.write_text("broken")
    assert "no faces" in refusal(capsys, *job, "--overwrite")
    assert images.stat().st_mtime_ns == written

    write_obj(box, BOX_CORNERS * (2, 1, 1))
    run_json(capsys, *job, "--count", 21, "--overwrite")
    assert len(Store("datasets/box").split("train")["image"]) == 18
    assert (tmp_path / "datasets/box/notes.txt").read_text() == "mine"
    assert "already holds other files" in refusal(capsys, *job, "--out", ".", "--overwrite")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model gone.obj", "There is no file gone.obj"),
        ("--model scans/bunny.obj", "There is no file scans/bunny.obj"),
        ("--model empty.stl", "the file is empty"),
        ("--model bracket --count 0", "--count is from 1"),
        ("--model bracket --count 900000000 --size 2048", "MB free"),
        ("--model bracket --size 5000", "--size"),
        ("--model bracket --yaw 0 360 0", "STEP"),
        ("--model bracket --yaw 0 360 1e-12", "larger steps"),
        ("--model bracket --yaw 0 360 10 --count 5", "Leave --count out"),
        ("--model bracket --elevation 50 10", "MIN no greater"),
        ("--model bracket --shard 4/4", "--shard"),
        ("--model bracket --symmetry q:2", "AXIS:ORDER"),
        ("--model bracket --intrinsics 600 600 320 240", "Give --size"),
        ("--model bracket --gpu 77", "GPU"),
        ("--model bracket --randomize --backgrounds .", "no pictures"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, capsys, flags, cause):
    (tmp_path / "empty.stl").touch()
    assert cause in refusal(capsys, "render", *flags.split(), "--out", "data")
    assert not (tmp_path / "data").exists()


def test_rendering_never_imports_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    script = "import cli, sys; sys.exit(cli.main(['render', '--model', 'bunny.obj', '--count', '7']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the bundled bunny is used" in done.stderr


def test_the_stored_mesh_is_the_users(tmp_path):
    box = write_obj(tmp_path / "box.obj", BOX_CORNERS + 1e6)
    render(tmp_path / "data", box, count=1)
    assert Mesh.load(tmp_path / "data/source/0.mesh.npz").digest() == load_mesh(box).digest()
