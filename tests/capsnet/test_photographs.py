"""From pictures to poses. A stand-in that knows the truth checks the geometry; the bundled weights check the whole."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from capsnet import PoseEstimator, TrainConfig, train
from objectpose import Observation
from objectpose.plain_background import cut_out
from posecore import PosewrightError, RigidPose
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import angle_between, unit
from posecore.geometry.virtual_cameras import Views
from posecore.io.files import asset
from render import Renderer
from render.dataset.backgrounds import make_backgrounds
from support import box_of, refusal, render, rotations, run_json
from training_support import TINY, table_in

PREDICT = "predict", "--run", "bracket"
INTRINSICS = 610.0, 600.0, 322.0, 236.0


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator("bracket")


def scenes_of(turns):
    """The bracket, far off the axis: (picture on black, mask, rotation, translation) for each."""
    renderer = Renderer("bracket", (640, 480), color=True, intrinsics=INTRINSICS)
    centre, radius = renderer.mesh.ball
    places = np.random.default_rng(0).uniform((-3.5, -2, 9), (3.5, 2, 13), (8, 3))
    moves = radius * places - turns @ centre
    drawn = renderer.render(turns, moves, layers="mask")
    return list(zip(drawn["image"], drawn["mask"], turns, moves, strict=True))


@pytest.fixture(scope="module")
def scenes():
    return scenes_of(rotations(8, seed=3))


def in_clutter(picture, mask, index=0):
    clutter = Image.fromarray(make_backgrounds([], 64, seed=77)[index]).resize((640, 480))
    return np.where(mask[..., None], picture, np.asarray(clutter))


def errors_of(poses, scenes):
    angles = [np.degrees(angle_between(pose.rotation, scene[2])) for pose, scene in zip(poses, scenes, strict=True)]
    misses = [
        np.linalg.norm(pose.translation - scene[3]) / scene[3][2] for pose, scene in zip(poses, scenes, strict=True)
    ]
    return np.median(angles), np.median(misses)


@given(st.floats(-0.4, 0.4), st.floats(-0.3, 0.3), st.floats(1, 6), st.floats(0, 6.3))
def test_a_view_shows_a_point_where_its_pose_says(x, y, zoom, roll):
    camera, crop = Camera(640, 480, *INTRINSICS), Camera(64, 48, 200, 210, 30, 25)
    point = 12 * unit(np.array([x, y, 1]))
    rows, columns = np.mgrid[:480, :640]
    u, v = camera.project(point)
    spot = 255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / (2 * (6 / zoom) ** 2))
    views = Views.towards(crop, unit(point + np.array([0.3, -0.2, 0]) / zoom), np.array(zoom), np.array(roll))
    seen = views.cut(Image.fromarray(spot.astype(np.uint8)), camera)[0].astype(float)
    pixel = (np.mgrid[:48, :64][::-1] * seen).sum((1, 2)) / seen.sum()
    found = views.to_photograph(RigidPose(np.eye(3)[None], crop.rays(pixel)[None] * 12 / zoom)).translation
    assert camera.project(found[0]) == pytest.approx((u, v), abs=0.15)
    assert np.linalg.norm(found) == pytest.approx(12)


def test_poses_in_clutter_are_those_of_the_real_camera_and_refining_improves_them(estimator, scenes):
    jobs = [(in_clutter(picture, mask, i), box_of(mask), INTRINSICS) for i, (picture, mask, *_) in enumerate(scenes)]
    angle, miss = errors_of([estimator(*job) for job in jobs], scenes)
    assert angle < 8
    assert miss < 0.04
    refined_angle, refined_miss = errors_of([estimator(*job, refine=True) for job in jobs], scenes)
    assert refined_angle < min(angle, 1.5)
    assert refined_miss < min(miss, 0.01)


def test_a_loose_box_does_as_well(estimator, scenes):
    poses = []
    for picture, mask, *_ in scenes:
        x, y, width, height = box_of(mask)
        poses.append(estimator(picture, (x - 0.15 * width, y - 0.1 * height, 1.25 * width, 1.25 * height), INTRINSICS))
    angle, miss = errors_of(poses, scenes)
    assert angle < 8
    assert miss < 0.05


def test_confidence_is_low_without_the_object(estimator, scenes):
    present, absent = [], []
    for index, (picture, mask, *_) in enumerate(scenes):
        present.append(estimator(in_clutter(picture, mask, index), box_of(mask), INTRINSICS).confidence)
        absent.append(estimator(in_clutter(picture, mask & False, index), box_of(mask), INTRINSICS).confidence)
    assert np.median(absent) < 0.35 < 0.7 < np.median(present)


@pytest.mark.parametrize("background", ["black", "white", "gradient", "transparent"])
def test_the_box_is_found_on_a_plain_background(scenes, background):
    picture, mask, *_ = scenes[0]
    gradient = np.linspace((20, 90, 200), (60, 140, 250), 640) + np.random.default_rng(0).normal(0, 2, (480, 640, 3))
    behind = {"white": 255, "gradient": gradient.clip(0, 255)}.get(background, 0)
    pixels = np.where(mask[..., None], picture, behind).astype(np.uint8)
    if background == "transparent":
        pixels = np.dstack([in_clutter(picture, mask), 255 * mask.astype(np.uint8)])
    cutout = cut_out(Observation.of(pixels))
    assert cutout.box == pytest.approx(box_of(mask), abs=3)
    assert np.abs(np.asarray(cutout.on_black, float) - picture).mean() < 0.5


def test_every_way_of_saving_a_picture_gives_the_same_pose(estimator, scenes, tmp_path):
    picture, mask, *_ = scenes[1]
    grey = np.asarray(Image.fromarray(picture).convert("L"))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "sixteen.png")
    Image.fromarray(np.rint(grey * (4095 / 255)).astype(np.uint16)).save(tmp_path / "twelve.tif")
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "float.tif")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.png")
    hidden = np.dstack([np.where(grey > 0, grey, 200), 255 * (grey > 0)]).astype(np.uint8)
    Image.fromarray(hidden).save(tmp_path / "alpha.png")
    wanted = estimator(grey, box_of(mask), INTRINSICS)
    for path in tmp_path.iterdir():
        assert estimator(path, box_of(mask), INTRINSICS).rotation == pytest.approx(wanted.rotation), path.name


def test_a_large_photograph_gives_the_same_pose_with_the_focal_length_of_its_exif(estimator, scenes, tmp_path):
    picture, mask, *_ = scenes[2]
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 33
    Image.fromarray(picture).resize((3840, 2880)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    large, small = estimator(tmp_path / "phone.jpg"), estimator(picture, box_of(mask), (610.2, 610.2, 319.5, 239.5))
    assert np.degrees(angle_between(large.rotation, small.rotation)) < 2
    assert large.translation == pytest.approx(small.translation, abs=0.03 * small.translation[2])


def test_the_command_draws_the_mesh_on_the_object_and_goes_on_after_a_bad_file(scenes, tmp_path, capsys):
    picture, mask, *_ = scenes[3]
    (tmp_path / "shots").mkdir()
    Image.fromarray(picture).save("shots/a.png")
    (tmp_path / "shots/b.jpg").write_text("not a picture")
    good, bad = run_json(capsys, "predict", "--run", "bracket", "shots", "--intrinsics", *INTRINSICS, "--refine")
    assert bad["rotation"] is None
    assert "b.jpg" in bad["reason"]
    assert json.loads((tmp_path / "predictions/1/poses.json").read_text()) == [good, bad]
    red, _, blue = np.asarray(Image.open(good["overlay"]), int).transpose(2, 0, 1)
    tinted = blue - red > 15
    assert (tinted & mask).sum() / (tinted | mask).sum() > 0.7
    assert run_json(capsys, *PREDICT, "shots/a.png")[0]["translation"] is None


def test_mistakes_are_named(scenes, capsys):
    Image.fromarray(in_clutter(*scenes[0][:2])).save("a.png")
    Image.new("RGB", (90, 90), "grey").save("empty.png")
    assert "Give --box" in refusal(capsys, *PREDICT, "a.png")
    (entry,) = run_json(capsys, *PREDICT, "empty.png")
    assert (entry["rotation"], entry["instances"]) == (None, [])
    assert "nothing but its background" in entry["reason"]
    assert "outside the 640x480" in refusal(capsys, *PREDICT, "a.png", "--box", 900, 10, 50, 50)
    assert "not shares" in refusal(capsys, *PREDICT, "a.png", "--box", 0.2, 0.2, 0.3, 0.3)
    assert "in pixels" in refusal(capsys, *PREDICT, "a.png", "--box", 9, 9, 50, 50, "--intrinsics", 24, 24, 320, 240)
    assert "no file" in refusal(capsys, *PREDICT, "b.png")


def test_intrinsics_that_look_like_another_images_are_pointed_out(scenes, capsys):
    Image.fromarray(scenes[0][0]).save("a.png")
    for intrinsics, doubted in ((INTRINSICS, False), ((305, 300, 161, 118), True), ((600, 610, 236, 322), True)):
        assert ("doubt" in run_json(capsys, *PREDICT, "a.png", "--intrinsics", *intrinsics)[0]) == doubted


def test_a_run_on_plain_renders_reads_a_plain_picture_and_refuses_clutter(tmp_path):
    data = render(tmp_path / "data", count=2800, yaw=(0, 120), pitch=(-10, 60), roll=(-60, 60))
    train(TrainConfig(data.folder, tmp_path / "run", epochs=6, **TINY | {"channels": 16}))
    estimator, poses, scenes = PoseEstimator(tmp_path / "run"), [], scenes_of(data.split("test")["rotation"][:8])
    for picture, mask, *_ in scenes:
        poses.append(estimator(np.where(mask[..., None], picture, (0, 90, 200)).astype(np.uint8), None, INTRINSICS))
    angle, miss = errors_of(poses, scenes)
    assert angle < 15  # Chance is about 70.
    assert miss < 0.15
    picture, mask, *_ = scenes[0]
    x, y, width, height = box_of(mask)
    beside = np.maximum(picture, np.roll(picture, 200, 1))
    loose = estimator(beside, (x - 8, y + 4, width + 20, height - 6), INTRINSICS)
    assert loose.box == estimator(picture, None, INTRINSICS).box
    assert angle_between(loose.rotation, estimator(picture, None, INTRINSICS).rotation) < 0.05
    with pytest.raises(PosewrightError, match="nothing but the background"):
        estimator(picture, (10, 300, 80, 80), INTRINSICS)
    with pytest.raises(PosewrightError, match="--randomize"):
        estimator(in_clutter(*scenes[0][:2]), box_of(scenes[0][1]))


def test_a_moved_run_predicts_without_opengl(scenes, tmp_path):
    shutil.copytree(asset("bracket_run"), tmp_path / "moved")
    Image.fromarray(scenes[0][0]).save("a.png")
    script = (
        "import sys; sys.modules['OpenGL'] = sys.modules['glfw'] = None; import cli\n"
        "assert cli.main(['predict', '--run', 'moved', 'a.png']) == 0"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "predictions/1/a-overlay.png").exists()


def test_the_bundled_run_reconstructs_at_once(capsys, tmp_path):
    paths = run_json(capsys, "reconstruct", "--run", "bracket")
    assert all((tmp_path / path).is_relative_to(tmp_path) and (tmp_path / path).exists() for path in paths.values())
    _, clean, drawn = (table_in(paths["reconstructions"])[y : y + 72] for y in (2, 76, 150))
    assert np.corrcoef(clean.ravel(), drawn.ravel())[0, 1] > 0.85
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 4 * 10**6
    assert sum(path.stat().st_size for path in asset("bracket_run").rglob("*")) < 10**7
