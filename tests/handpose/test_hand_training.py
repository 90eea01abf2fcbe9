import numpy as np
import pytest
import torch
from hand_data import write_msra, write_nyu

from handpose import HandEstimator, RenderHandsConfig, TrainHandConfig, render_hands, train_handpose
from handpose.data.result_files import read_rows, to_camera
from posecore.runs import Stage
from posecore.training.checkpoints import load_tensors
from support import refusal, run_json, start, wait_for

BRIEF = ["--batch-size", 4, "--epochs", 0.01, "--regressor-epochs", 0.01, "--detector-epochs", 0.01]


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "hands"
    render_hands(RenderHandsConfig(folder, 400))
    return folder


def test_every_stage_learns_and_a_killed_run_continues_to_the_same_bits(hands, tmp_path, capsys):
    job = ["train-handpose", "--data", hands, "--processes", 1, "--batch-size", 8, "--epochs", 2]
    job += ["--regressor-epochs", 6, "--detector-epochs", 1.5]
    assert run_json(capsys, *job, "--out", "whole")["count"] == 8
    for stage in ("stacks", "regressor", "detector"):
        losses = [row["loss"] for row in Stage(tmp_path / "whole/stages" / stage).metrics() if row["split"] == "train"]
        assert losses[-1] < 0.95 * losses[0], stage

    for stage in ("stacks", "regressor"):
        process = start(*job, "--out", "killed", "--checkpoint-seconds", 0)
        wait_for((tmp_path / "killed/stages" / stage / "checkpoint.safetensors").exists, process)
        process.kill()
        process.communicate()
    assert "other settings" in refusal(capsys, *job, "--out", "killed", "--seed", 1)
    run_json(capsys, *job, "--out", "killed")
    whole, killed = (load_tensors(tmp_path / name / "weights.safetensors")[0] for name in ("whole", "killed"))
    assert all(torch.equal(killed[name], values) for name, values in whole.items())


@pytest.mark.parametrize(
    "flags", ["--preset paper", "--modules 1 --method offsets --augment none", "--method regression", "--processes 2"]
)
def test_presets_and_ablations_train_and_reload(hands, flags, capsys):
    scores = run_json(capsys, "train-handpose", "--data", hands, *BRIEF, *flags.split())
    assert 10 < scores["mean_error_mm"] < 150
    again = run_json(capsys, "evaluate-hand", "--run", "runs/hands")
    assert again["mean_error_mm"] == pytest.approx(scores["mean_error_mm"], rel=0.02)
    changed = run_json(capsys, "evaluate-hand", "--run", "runs/hands", "--votes", 3, "--components", 2)
    assert changed["mean_error_mm"] != again["mean_error_mm"]


def test_a_download_trains_and_its_results_file_scores_the_same(tmp_path, capsys):
    truth = write_nyu(tmp_path / "nyu")
    train_handpose(TrainHandConfig(tmp_path / "nyu", tmp_path / "run", epochs=2, batch_size=4, detector_epochs=0))
    assert len(HandEstimator(tmp_path / "run").skeleton.names) == 14
    scores = run_json(capsys, "evaluate-hand", "--run", "run", "--out", "results")
    assert (scores["count"], scores["hand_found_by"]) == (3, "nearest")
    written = to_camera(read_rows(tmp_path / "results/predictions.txt", 42)[1], "nyu")
    assert np.linalg.norm(written - truth["test"], axis=-1).mean() == pytest.approx(scores["mean_error_mm"], abs=0.01)
    assert run_json(capsys, "evaluate-hand", "--run", "run", "--out", "results") == scores
    assert "other results" in refusal(capsys, "evaluate-hand", "--run", "run", "--out", "results", "--votes", 2)


def test_msra_needs_a_fold_and_tests_on_that_subject(tmp_path, capsys):
    write_msra(tmp_path / "msra")
    assert "nine folds" in refusal(capsys, "train-handpose", "--data", "msra", *BRIEF)
    scores = run_json(capsys, "train-handpose", "--data", "msra", "--fold", 3, *BRIEF)
    assert scores["count"] == run_json(capsys, "evaluate-hand", "--run", scores["run"])["count"] == 3
    assert "not a hand data set" in refusal(capsys, "train-handpose", "--data", "runs")
