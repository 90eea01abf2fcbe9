"""What earlier releases stored. An archive in fixtures/ is never replaced: a new format adds another."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from capsnet import TrainConfig, train
from posecore import Store
from posecore.run_versions import VERSION
from support import refusal, run_json

ARCHIVES = sorted((Path(__file__).parent / "fixtures").glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def expected(request):
    shutil.unpack_archive(request.param)
    return json.loads(Path("expected.json").read_text())


def test_every_version_has_an_archive():
    assert [path.stem for path in ARCHIVES] == [f"data-1-run-{version}" for version in range(1, VERSION + 1)]


def test_data_sets_open_whole(expected, capsys):
    for name, sums in expected["sums"].items():
        columns = Store(name).split("train")
        assert {field: np.nansum(column[:], dtype=float) for field, column in columns.items()} == pytest.approx(sums)
    assert run_json(capsys, "export", "--data", "objects", "--format", "bop")["test"] == 2


def test_runs_score_as_they_did(expected, capsys):
    for name, wanted in expected["scores"].items():
        got = run_json(capsys, "evaluate-hand" if name == "hand" else "evaluate", "--run", name)
        for key in (key for key, value in wanted.items() if isinstance(value, float)):
            assert got[key] == pytest.approx(wanted[key], rel=0.02 if name == "hand" else 1e-3), (name, key)


def test_an_unfinished_run_continues(expected):
    scores = train(TrainConfig(Path("objects"), Path("unfinished"), **expected["options"]))
    assert scores["rotation_median_deg"] == pytest.approx(
        expected["scores"]["default"]["rotation_median_deg"], rel=0.01
    )


def test_a_finished_hand_run_is_known_by_its_settings(expected, capsys):
    flags = "--epochs 1 --batch-size 2 --regressor-epochs 0 --detector-epochs 0 --modules 1"
    scores = run_json(capsys, "train-handpose", "--data", "hands", "--out", "hand", *flags.split())
    assert scores == expected["scores"]["hand"]


def test_a_run_predicts_without_its_data_once_it_has_its_meshes(expected, capsys):
    run_json(capsys, "export", "--data", "objects", "--format", "png", "--out", "pictures")
    job = "predict", "--run", "default", min(Path("pictures").rglob("*.png"), key=lambda path: "image" not in str(path))
    before = run_json(capsys, *job)[0]["rotation"]
    if not Path("default/stored-meshes").exists():
        Path("objects").rename("gone")
        assert "run train-capsnet again" in refusal(capsys, *job)
        Path("gone").rename("objects")
        train(TrainConfig(Path("objects"), Path("default"), **expected["options"]))
    shutil.rmtree("objects")
    assert run_json(capsys, *job)[0]["rotation"] == before
