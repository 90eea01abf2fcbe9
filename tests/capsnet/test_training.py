import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from capsnet import EvaluateConfig, ReconstructConfig, TrainConfig, TrainedCapsNet, evaluate, reconstruct, train
from posecore import PosewrightError
from posecore.runs import Run
from posecore.training.checkpoints import load_tensors
from posecore.training.trainer import Trainer
from support import children, is_alive, linux_only, refusal, render, run_json, start, wait_for, write_obj
from training_support import TINY, TINY_FLAGS, log_of, table_in, weights


def test_training_learns_poses(plain_run):
    folder, scores = plain_run
    assert scores["count"] == 200
    assert scores["rotation_median_deg"] < 45  # Chance is 132.
    assert scores["class_accuracy"] > 0.4
    assert scores["scale_error_median"] < 0.04
    assert {path.name for path in folder.glob("*.png")} == {"curves.png", "confusion.png", "errors.png"}


def test_the_scores_are_those_of_the_estimates(plain_run, bracket_data, capsys):
    scores = run_json(capsys, "evaluate", "--run", plain_run[0])
    truth = {name: column[:] for name, column in bracket_data.split("test").items()}
    network = TrainedCapsNet(plain_run[0])
    estimates = network.estimate(truth["image"])
    cosines = (np.einsum("nij,nij->n", estimates.rotation, truth["rotation"]) - 1) / 2
    angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
    error = network.reconstruct(truth["image"])[..., 0] - truth["image"] / 255
    assert scores["rotation_median_deg"] == pytest.approx(np.median(angles))
    assert scores["accuracy_15deg"] == np.mean(angles <= 15)
    assert scores["class_accuracy"] == np.mean(estimates.label == truth["label"])
    assert scores["scale_error_median"] == pytest.approx(np.median(abs(estimates.scale / truth["scale"] - 1)), 1e-4)
    assert scores["reconstruction_psnr_db"] == pytest.approx(-10 * np.log10(np.mean(error**2)), 1e-4)
    relative = np.linalg.norm(estimates.translation - truth["translation"], axis=1) / truth["translation"][:, 2]
    assert np.median(relative) < 0.12


def test_reconstruct_draws_its_pictures(plain_run, tmp_path):
    paths = reconstruct(ReconstructConfig(plain_run[0], tmp_path / "pictures"))
    assert set(paths) == {"reconstructions", "dimensions", "classes", "routing", "turntable"}
    with Image.open(paths["turntable"]) as animation:
        assert animation.n_frames == 72
    assert table_in(paths["dimensions"]).shape[:2] == (16 * 58 + 2, 11 * 58 + 2)
    assert table_in(paths["classes"]).shape[:2] == (2 * 86 + 2, 10 * 86 + 2)
    top, under = (table_in(paths["reconstructions"])[y : y + 84] for y in (2, 88))
    assert 0.7 < np.corrcoef(top.ravel(), under.ravel())[0, 1] < 1


def test_pictures_of_another_run_are_replaced_only_when_asked(plain_run, one_process, capsys):
    for _ in range(2):
        run_json(capsys, "reconstruct", "--run", plain_run[0], "--out", "pictures")
    assert "other results" in refusal(capsys, "reconstruct", "--run", one_process, "--out", "pictures")
    run_json(capsys, "reconstruct", "--run", one_process, "--out", "pictures", "--overwrite")


def test_training_and_pictures_need_no_opengl(bracket_data, tmp_path):
    script = (
        "import sys; sys.modules['OpenGL'] = sys.modules['glfw'] = None; import cli\n"
        f"assert cli.main(['train-capsnet', '--data', {str(bracket_data.folder)!r}, '--out', 'run', '--epochs', '0.1', "
        "'--channels', '8']) == 0\n"
        "assert cli.main(['reconstruct', '--run', 'run']) == 0"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nearest stored images" in done.stderr
    assert (tmp_path / "run/turntable.gif").exists()


def test_a_killed_run_continues_to_the_same_bits(bracket_data, tmp_path, capsys):
    job = ["train-capsnet", "--data", bracket_data.folder, "--epochs", 8, "--processes", 1, *TINY_FLAGS]
    run_json(capsys, *job, "--out", "whole")
    process = start(*job, "--out", "killed", "--checkpoint-seconds", 0)
    wait_for((tmp_path / "killed/checkpoint.safetensors").exists, process)
    process.kill()
    process.communicate()
    assert "unfinished" in refusal(capsys, "evaluate", "--run", "killed")
    with (tmp_path / "killed/metrics.jsonl").open("a") as log:
        log.write('{"step": 9')

    run_json(capsys, *job, "--out", "killed")
    assert log_of(tmp_path / "killed") == log_of(tmp_path / "whole")
    for name, wanted in weights(tmp_path / "whole").items():
        assert torch.equal(weights(tmp_path / "killed")[name], wanted), name


@linux_only
def test_a_dead_worker_ends_the_run_with_one_message(bracket_data, tmp_path):
    job = ["train-capsnet", "--data", bracket_data.folder, "--out", "run", "--epochs", 500, *TINY_FLAGS]
    process = start(*job, "--processes", 2, "--checkpoint-seconds", 0)
    wait_for((tmp_path / "run/checkpoint.safetensors").exists, process)
    workers = children(process)
    os.kill(workers[1], signal.SIGKILL)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 2
    assert "Worker process 1 was killed" in errors
    assert "Traceback" not in errors
    assert not any(map(is_alive, workers))
    assert load_tensors(tmp_path / "run/checkpoint.safetensors")[1]["step"] > 0


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(bracket_data, tmp_path, monkeypatch):
    step = Trainer.step

    def poisoned(trainer, batch, rate):
        return step(trainer, batch | {"scale": batch["scale"] * (np.nan if trainer._step == 30 else 1)}, rate)

    monkeypatch.setattr(Trainer, "step", poisoned)
    with pytest.raises(PosewrightError, match="no longer finite"):
        train(TrainConfig(bracket_data.folder, tmp_path / "run", epochs=3, checkpoint_seconds=0, **TINY))
    tensors, facts = load_tensors(tmp_path / "run/checkpoint.safetensors")
    assert facts["step"] == 25
    assert all(values.isfinite().all() for values in tensors.values())
    assert not Run(tmp_path / "run").finished


@linux_only
def test_a_full_disk_is_one_message(bracket_data, tmp_path):
    job = ["train-capsnet", "--data", bracket_data.folder, "--out", "run", "--epochs", 0.1, *TINY_FLAGS]
    process = start(*job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)))
    _, errors = process.communicate()
    assert process.returncode == 2
    assert errors.splitlines()[-1].startswith("error: The disk is full")
    assert not list((tmp_path / "run").glob("*safetensors*"))


def test_a_finished_run_is_replaced_only_when_asked(bracket_data, one_process, tmp_path, capsys):
    folder = shutil.copytree(one_process, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    job = ["train-capsnet", "--data", bracket_data.folder, "--out", folder, "--epochs", 0.2, *TINY_FLAGS]
    written = (folder / "weights.safetensors").stat().st_mtime_ns
    assert run_json(capsys, *job)["count"] == 200
    assert "seed was 0 and is now 1" in refusal(capsys, *job, "--seed", 1)
    assert (folder / "weights.safetensors").stat().st_mtime_ns == written
    run_json(capsys, *job, "--seed", 1, "--overwrite")
    assert not torch.equal(weights(folder)["first"], weights(one_process)["first"])
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_truncated_weights_file_is_named(one_process, tmp_path):
    path = shutil.copytree(one_process, tmp_path / "run") / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(PosewrightError, match=r"weights\.safetensors is damaged"):
        evaluate(EvaluateConfig(tmp_path / "run"))


def test_an_absent_gpu_is_refused_before_anything_is_written(capsys, tmp_path):
    assert "There is no GPU 77" in refusal(capsys, "train-capsnet", "--gpus", "77,78")
    assert not list(tmp_path.iterdir())


def test_several_models_in_colour_train_and_the_data_set_is_found(tmp_path, capsys):
    box = write_obj(tmp_path / "$x^$.obj")
    render(tmp_path / "datasets/pair", ["bracket", box], count=700, size=(48, 36), color=True, shift=3)
    scores = run_json(capsys, "train-capsnet", "--epochs", 10, "--channels", 32, "--batch-size", 16)
    assert scores["run"] == "runs/pair"
    assert scores["class_accuracy"] > 0.7
    assert {name: each["count"] for name, each in scores["models"].items()} == {"bracket": 50, "$x^$": 50}
    for key in ("class_accuracy", "rotation_mean_deg"):
        assert np.mean([each[key] for each in scores["models"].values()]) == pytest.approx(scores[key])
    assert run_json(capsys, "inspect", "runs/pair")["settings"]["architecture"]["classes"] == 2

    render(tmp_path / "datasets/other", count=14)
    assert "datasets/other, datasets/pair" in refusal(capsys, "train-capsnet")
    assert "other models" in refusal(capsys, "evaluate", "--run", "runs/pair", "--data", "datasets/other")


def test_another_data_set_does_not_replace_the_runs_scores(plain_run, tmp_path):
    folder, own = plain_run
    render(tmp_path / "low", count=70, pitch=(0, 30), seed=5)
    scores = evaluate(EvaluateConfig(folder, tmp_path / "low"))
    assert scores["count"] == 10
    assert json.loads((folder / "scores.json").read_text())["count"] == own["count"]


def test_float16_with_loss_scaling_trains(bracket_data, tmp_path):
    train(TrainConfig(bracket_data.folder, tmp_path / "run", epochs=1.5, **TINY | {"precision": "fp16"}))
    losses = [row["loss"] for row in log_of(tmp_path / "run") if row["split"] == "train"]
    assert losses[-1] < losses[0]
