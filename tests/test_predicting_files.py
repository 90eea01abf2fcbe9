"""What `predict`, `predict-hand` and `evaluate-hand` read, and what they leave alone."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hand_data import hand_frame
from imagecodecs import png_encode
from PIL import Image

import cli
from handpose import HandEstimator, PredictHandConfig, predict_hand
from render import Renderer
from support import linux_only, refusal, rotations, run_json, start, wait_for, write_obj

PREDICT = "predict", "--run", "bracket", "--intrinsics", 300, 300, 80, 60
DEPTH_CAMERA = 363.9, 363.9, 255.4, 206.3
PREDICT_HAND = "predict-hand", "--intrinsics", *DEPTH_CAMERA
EVALUATE_HAND = "evaluate-hand", "--dataset", "nyu", "--labels", "labels.txt", "--predictions", "predictions.txt"


@pytest.fixture(scope="module")
def pictures():
    renderer = Renderer("bracket", (160, 120), color=True, intrinsics=(300, 300, 80, 60))
    return [renderer.render(rotation, (0, 0, 400))["image"][0] for rotation in rotations(2)]


@pytest.fixture(scope="module")
def depths():
    frames = (hand_frame(seed, (512, 424), DEPTH_CAMERA)[0] for seed in (1, 2))
    return [np.where(depth > 0, depth, 1500).round().astype(np.uint16) for depth in frames]


def test_each_page_gets_its_own_pose_and_all_else_is_named(pictures, capsys):
    Path("shots/more").mkdir(parents=True)
    Path("shots/linked").symlink_to("more")
    Path("shots/raw.dng").touch()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"shots/{index}.png")
    tifffile.imwrite("shots/stack.tif", np.array(pictures), photometric="rgb")
    entries = run_json(capsys, *PREDICT, "shots")
    assert [entry.get("page") for entry in entries] == [None, None, 0, 1]
    assert [entry["rotation"] for entry in entries[2:]] == [entry["rotation"] for entry in entries[:2]]
    assert len({Path(entry["overlay"]).read_bytes() for entry in entries[2:]}) == 2
    cli.main([*map(str, PREDICT), "shots", "--no-overlay"])
    said = capsys.readouterr().err
    assert all(name in said for name in ("shots/more", "shots/linked", "shots/raw.dng"))


def test_a_dark_frame_is_read_at_the_depth_of_its_sequence(pictures, capsys):
    Path("twelve").mkdir()
    for name, picture in (("bright", pictures[0]), ("dark", pictures[0] // 5)):
        Image.fromarray(picture).save(f"{name}.png")
        Path(f"twelve/{name}.png").write_bytes(png_encode(np.rint(picture * (4095 / 255)).astype(np.uint16)))
    plain = run_json(capsys, *PREDICT, "bright.png", "dark.png")
    guessed = run_json(capsys, *PREDICT, "twelve")
    assert [entry["rotation"] for entry in guessed] == [entry["rotation"] for entry in plain]
    assert all("read as 12 bits" in entry["doubt"] for entry in guessed)
    (told,) = run_json(capsys, *PREDICT, "--bits", 12, "twelve/dark.png")
    assert (told["rotation"], told.get("doubt")) == (plain[1]["rotation"], None)


def test_overlays_are_never_input_and_the_users_are_never_deleted(pictures, capsys):
    for name in ("a.png", "logo-overlay.png"):
        Image.fromarray(pictures[0]).save(name)
    run_json(capsys, *PREDICT, "a.png", "--out", ".", "--overwrite")
    for inputs in (["."], sorted(Path().glob("*.png"))):
        entries = run_json(capsys, *PREDICT, *inputs, "--out", ".", "--overwrite")
        assert [entry["file"] for entry in entries] == ["a.png", "logo-overlay.png"]
    assert "own results" in refusal(capsys, *PREDICT, "a-overlay.png")
    Image.fromarray(pictures[1]).save("logo.png")
    assert "has a result's name" in refusal(capsys, *PREDICT, "logo.png", "--out", ".", "--overwrite")
    assert np.array_equal(Image.open("logo-overlay.png"), pictures[0])


def test_each_page_of_depth_gets_its_own_hand(depths, capsys):
    tifffile.imwrite("stack.tif", np.array(depths))
    Path("one.pgm").write_bytes(b"P5 512 424 32767\n" + depths[1].astype(">u2").tobytes())
    first, second, single = run_json(capsys, *PREDICT_HAND, "stack.tif", "one.pgm")
    assert (first["page"], second["page"]) == (0, 1)
    assert None is not first["joints_mm"] != second["joints_mm"] == single["joints_mm"]


def test_a_hand_has_a_doubt_and_takes_numpys_values(depths):
    matrix = np.array([[363.9, 0, 255.4], [0, 363.9, 206.3], [0, 0, 1]])
    estimator = HandEstimator()
    hand = estimator(depths[0], matrix, left=np.False_, depth_unit=np.int64(1))
    assert hand.doubt is None
    assert np.array_equal(hand.joints_mm, estimator(depths[0], DEPTH_CAMERA).joints_mm)
    assert "640x480" in estimator(depths[0] * 0, np.array([588, 588, 320, 240])).doubt
    np.save("a.npy", depths[0])
    matrix[0, 2] = 320
    (entry,) = predict_hand(PredictHandConfig("a.npy", matrix, depth_unit=np.float32(1), no_overlay=np.True_))
    assert "512x424" in entry["doubt"]


@linux_only
def test_a_killed_prediction_can_be_run_again(depths, capsys):
    np.save("a.npy", depths[0])
    Path("frames").mkdir()
    for index in range(200):
        os.link("a.npy", f"frames/{index}.npy")
    process = start(*PREDICT_HAND, "frames", "--out", "out")
    wait_for(lambda: any(Path("out").rglob("*-overlay.png")), process)
    process.kill()
    process.communicate()
    for index in range(1, 200):
        Path(f"frames/{index}.npy").unlink()
    run_json(capsys, *PREDICT_HAND, "frames", "--out", "out")
    assert sorted(path.name for path in Path("out").rglob("[!.]*")) == ["0-overlay.png", "joints.json"]


def write_rows(name, rows):
    """Each row is a name, and the depth of all its joints."""
    Path(name).write_text("".join(f"{label} {f'320 240 {depth} ' * 14}\n" for label, depth in rows))


def test_rows_are_paired_by_name_and_the_files_survive(capsys):
    write_rows("labels.txt", [("seq/a.png", 500), ("seq/b c.png", 700)])
    write_rows("predictions.txt", [("seq\\b c.png", 702), ("seq\\a.png", 502)])
    for _ in range(2):
        assert run_json(capsys, *EVALUATE_HAND, "--out", ".", "--overwrite")["mean_error_mm"] == pytest.approx(2)


def test_rows_may_come_from_a_spreadsheet(capsys):
    write_rows("labels.txt", [("a", 500)])
    Path("predictions.txt").write_text('"a"' + ';"320";"240";"503.5"' * 14)
    assert run_json(capsys, *EVALUATE_HAND)["mean_error_mm"] == pytest.approx(3.5)
    Path("predictions.txt").write_text("a" + ";320;240;503,5" * 14)
    assert "Line 1" in refusal(capsys, *EVALUATE_HAND)


@pytest.mark.parametrize(
    ("names", "cause"),
    [("ac", "no row for 1 of the names in labels.txt, such as b"), ("aab", "2 rows named a"), ("a ", "Only some")],
)
def test_rows_whose_names_do_not_match_are_refused(names, cause, capsys):
    write_rows("labels.txt", [("a", 500), ("b", 700)])
    write_rows("predictions.txt", [(name, 500) for name in names])
    assert cause in refusal(capsys, *EVALUATE_HAND)


@linux_only
def test_a_name_that_is_not_utf8_goes_through_every_command(capsys):
    name = os.fsdecode(b"caf\xe9")
    mesh = write_obj(Path(f"{name}.obj"))
    data, run = f"datasets/{name}-bracket", f"runs/{name}-bracket"
    for line in (
        f"inspect {mesh}",
        f"render --model {mesh} bracket --count 28 --symmetry none --exact --workers 1",
        f"inspect {data}",
        "train-capsnet --epochs 1 --channels 8 --batch-size 8 --precision fp32",
        f"inspect {run}",
        f"evaluate --run {run} --out {name}",
        f"reconstruct --run {run} --out {name}",
        f"export --data {data} --format png --out {name}-png",
        f"export --data {data} --format bop --unit mm --out {name}-bop",
        f"predict --run {run} {name}-png/test/image/000000.png --out {name}",
    ):
        assert cli.main(line.split()) == 0, capsys.readouterr().err
    assert "caf\\udce9" in Path(f"{name}-png/labels.csv").read_text("utf-8")
