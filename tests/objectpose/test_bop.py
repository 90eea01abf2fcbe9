import csv
import json
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from objectpose.bop.dataset import BopSet, ContinuousSymmetry, ObjectInfo
from objectpose.bop.evaluation import BopEvaluation
from objectpose.bop.metrics import PoseErrors, symmetry_transforms
from objectpose.detection import NoAnswerError
from posecore import RigidPose
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import angle_between, rotation_about
from render import ExportConfig, ObjectModel, export_dataset
from support import outside, refusal, render, rotations, run_json, write_obj

HALF_TURN = [1, 0, 0, 0, 0, -1, 0, 4, 0, 0, -1, 0, 0, 0, 0, 1]
AXIS = ContinuousSymmetry((0, 0, 1), (0, 2, 0))


@pytest.mark.parametrize(
    "info",
    [{}, {"symmetries_discrete": [HALF_TURN]}, {"symmetries_discrete": [HALF_TURN], "symmetries_continuous": [AXIS]}],
)
def test_the_errors_are_those_of_the_definitions(info):
    points, camera = np.random.default_rng(0).normal(0, 30, (300, 3)), Camera(640, 480, 570, 560, 320, 240)
    estimate, truth = map(RigidPose, rotations(2), np.array([(10, -5, 800), (0, 0, 830)]))
    info = ObjectInfo(*[1.0] * 7, **info)
    errors, whole = PoseErrors(points, info), np.c_[points, np.ones(300)]
    a, alike = whole @ estimate.matrix.T, [whole @ (truth.matrix @ each).T for each in symmetry_transforms(info)]
    assert errors.add(estimate, truth) == pytest.approx(np.linalg.norm(a - alike[0], axis=1).mean())
    assert errors.add_s(estimate, truth) == pytest.approx(cdist(alike[0], a).min(1).mean())
    assert errors.largest(estimate, truth) == pytest.approx(min(np.linalg.norm(a - b, axis=1).max() for b in alike))
    in_pixels = min(np.linalg.norm(camera.project(a) - camera.project(b), axis=1).max() for b in alike)
    assert errors.largest(estimate, truth, camera) == pytest.approx(in_pixels)


def test_a_turn_about_a_continuous_axis_is_no_error():
    truth, turn = np.c_[rotations(1)[0], (0, 0, 500)], rotation_about((0, 0, 1), 1.0)
    estimate = truth @ np.r_[np.c_[turn, (0, 2, 0) - turn @ (0, 2, 0)], [[0, 0, 0, 1]]]
    errors = PoseErrors(
        np.random.default_rng(0).uniform(-30, 30, (99, 3)), ObjectInfo(*[1.0] * 7, symmetries_continuous=[AXIS])
    )
    estimate, truth = (RigidPose(each[:, :3], each[:, 3]) for each in (estimate, truth))
    assert errors.largest(estimate, truth) < 0.5 < 10 < errors.add(estimate, truth)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Another camera than the run's, and a model that BOP's conventions move and rescale."""
    folder = tmp_path_factory.mktemp("bop")
    settings = {"size": (160, 120), "intrinsics": (400, 400, 70, 65), "color": True, "randomize": True, "seed": 9}
    render(folder / "data", count=84, **settings)
    export_dataset(ExportConfig(folder / "data", "bop", folder / "my_set", unit="cm"))
    return folder / "my_set"


def test_an_export_is_scored_in_its_own_frame(exported, capsys):
    scores = run_json(capsys, "evaluate", "--run", "bracket", "--data", exported, "--refine")
    assert scores["count"] == 12
    assert scores["rotation_median_deg"] < 3
    assert min(scores["add_recall"], scores["mssd_average_recall"]) > 0.6
    assert scores["results"].endswith("posewright_myset-test.csv")
    with open(scores["results"]) as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
    truths = json.loads((exported / "test/000000/scene_gt.json").read_text())
    pairs = [(row["R"].split(), truths[row["im_id"]][0]["cam_R_m2c"]) for row in rows]
    angles = angle_between(*np.array(pairs, float).reshape(-1, 2, 3, 3).swapaxes(0, 1))
    assert np.degrees(np.median(angles)) == pytest.approx(scores["rotation_median_deg"])


def test_the_true_poses_do_not_reach_the_estimates(exported, tmp_path, capsys):
    path = shutil.copytree(exported, tmp_path / "my_set") / "test/000000/scene_gt.json"
    blind = {"cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [0, 0, 1000], "obj_id": 1}
    path.write_text(json.dumps({key: [blind] for key in json.loads(path.read_text())}))
    tables = []
    for index, data in enumerate((exported, tmp_path / "my_set")):
        job = "evaluate", "--run", "bracket", "--data", data, "--min-visible", 0.99, "--out", f"out{index}"
        lines = (tmp_path / run_json(capsys, *job)["results"]).read_text().splitlines()
        tables.append([line.rpartition(",")[0] for line in lines])
    assert tables[0] == tables[1]
    assert 1 < len(tables[0]) < 13


def test_mistakes_are_named(exported, tmp_path, capsys):
    job = "evaluate", "--run", "bracket", "--data"
    assert "no object 7" in refusal(capsys, *job, exported, "--object", 7)
    assert "such as 0.9" in refusal(capsys, *job, exported, "--min-visible", 90)
    render(tmp_path / "box", write_obj(tmp_path / "box.obj"), count=7)
    export_dataset(ExportConfig(tmp_path / "box", "bop", tmp_path / "boxes", unit="cm"))
    assert "has not the shape" in refusal(capsys, *job, "boxes")
    (shutil.copytree(exported, tmp_path / "cut") / "test/000000/scene_gt_info.json").write_text("{}")
    assert "damaged" in refusal(capsys, *job, "cut")


def test_an_instance_that_the_frame_cuts_is_scored_with_the_others(exported, tmp_path, capsys):
    path = shutil.copytree(exported, tmp_path / "my_set") / "test/000000/scene_gt_info.json"
    infos = json.loads(path.read_text())
    infos["0"][0]["bbox_obj"] = [-70, 30, 90, 60]
    path.write_text(json.dumps(infos))
    assert run_json(capsys, "evaluate", "--run", "bracket", "--data", "my_set")["count"] == 12


def test_an_instance_without_an_answer_counts_as_wrong(exported, tmp_path):
    def never(*_):
        raise NoAnswerError

    scores = BopEvaluation(BopSet(exported), [ObjectModel("bracket", symmetry="none")], None, 0.1, None).run(
        never, tmp_path
    )
    assert (scores["count"], scores["missed"], scores["mssd_average_recall"], scores["accuracy_15deg"]) == (
        12,
        12,
        0,
        0,
    )


def name_sensor(scene, sensor):
    for name in ("scene_gt.json", "scene_gt_info.json", "scene_camera.json", "rgb"):
        path = scene / name
        (shutil.copytree if path.is_dir() else shutil.copy)(path, path.with_stem(f"{path.stem}_{sensor}"))


def test_validation_splits_and_sensors_are_found(exported, tmp_path, capsys):
    job, root = ("evaluate", "--run", "bracket", "--data", "my_set"), shutil.copytree(exported, tmp_path / "my_set")
    scene = shutil.copytree(root / "test", root / "val") / "000000"
    for path in root.glob("test/*/scene_gt*.json"):
        path.unlink()
    wanted = run_json(capsys, *job)
    assert (wanted["count"], wanted["results"][-8:]) == (12, "-val.csv")
    assert "no ground truth" in refusal(capsys, *job[:-1], "my_set/test")

    name_sensor(scene, "cam1")
    name_sensor(scene, "cam2")
    for path in ("scene_gt.json", "scene_gt_info.json", "scene_camera.json"):
        (scene / path).unlink()
    assert "--sensor one of cam1, cam2" in refusal(capsys, *job)
    assert run_json(capsys, *job, "--sensor", "cam2")["add_recall"] == wanted["add_recall"]
    (scene / "scene_camera_cam2.json").unlink()
    assert run_json(capsys, *job)["add_recall"] == wanted["add_recall"]
    shutil.rmtree(root / "val")
    assert "no ground truth" in refusal(capsys, *job)


def test_linemod_has_the_published_instances():
    data = BopSet(outside("lmo"))
    assert [len(data.instances([each], 0.9)) for each in (9, 5)] == [68, 31]
