"""What training deletes, and when; and that the same command goes on after any interruption."""

import shutil
from pathlib import Path

import pytest
import torch

import cli
from capsnet.commands import evaluate as evaluation
from posecore.training.trainer import Trainer
from support import ROOT, refusal, render, run_json
from training_support import BRIEF_HAND_FLAGS, TINY_FLAGS, files_in, interrupting, steps_taken, weights


@pytest.fixture
def job(bracket_data, one_process):
    """The command that made the finished run in `run`."""
    shutil.copytree(one_process, "run")
    return ["train-capsnet", "--data", bracket_data.folder, "--out", "run", "--epochs", 0.2, *TINY_FLAGS]


@pytest.fixture
def old_release():
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-2.zip")


@pytest.mark.parametrize("flags", ["--batch-size 1", "--device cuda:77", "--fold 2", "--init nowhere", "--init hand"])
def test_a_refused_command_leaves_a_hand_run_as_it_was(flags, old_release, capsys):
    before = files_in("hand")
    refusal(capsys, "train-handpose", "--data", "hands", "--out", "hand", "--overwrite", *flags.split())
    assert files_in("hand") == before


def test_a_batch_too_small_for_the_processes_leaves_the_run(job, capsys):
    before = files_in("run")
    assert "at least 2" in refusal(capsys, *job, "--overwrite", "--processes", 2, "--batch-size", 1)
    assert files_in("run") == before


def test_a_step_that_does_not_fit_in_memory_leaves_the_run(job, capsys, monkeypatch):
    before = files_in("run")
    monkeypatch.setattr(Trainer, "step", lambda *_, **__: torch.empty(2**55))
    assert "out of memory" in refusal(capsys, *job, "--overwrite")
    assert files_in("run") == before


def test_missing_meshes_leave_the_run(job, capsys):
    before = files_in("run")
    render(Path("clutter"), count=14, size=24, randomize=True)
    shutil.rmtree("clutter/source")
    refusal(capsys, *job, "--data", "clutter", "--overwrite")
    assert files_in("run") == before


def test_the_only_copy_of_the_meshes_is_kept(job, bracket_data, capsys):
    before = files_in("run/stored-meshes")
    shutil.copytree(bracket_data.folder, "stripped", ignore=shutil.ignore_patterns("source"))
    run_json(capsys, *job, "--data", "stripped", "--seed", 1, "--overwrite")
    assert files_in("run/stored-meshes") == before != {}


def add_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return list(map(Path, names))


def test_retraining_removes_the_old_results_and_nothing_else(job, one_process, capsys):
    render(Path("other"), count=14, seed=5)
    for more in ([], ["--refine"]):
        run_json(capsys, "evaluate", "--run", "run", "--data", "other", *more)
    (inner,) = Path("run").glob("on-*")
    shutil.copytree(inner / "refined", "run/refined")
    shutil.copytree(inner, "run/kept-by-me")
    shutil.copytree(one_process, "run/on-cow")
    run_json(capsys, "evaluate", "--run", "run/on-cow")
    copies = files_in("run/kept-by-me"), files_in("run/on-cow")
    own = "notes.txt", "turntable.gif", "stages/best/weights.safetensors", "stored-meshes/0.obj", "tensorboard/train/a"
    mine = add_files(*(f"run/{name}" for name in own), inner / "notes.txt")

    run_json(capsys, *job, "--seed", 1, "--overwrite")
    assert all(path.read_text() == "mine" for path in mine)
    assert (files_in("run/kept-by-me"), files_in("run/on-cow")) == copies
    assert [path.name for path in inner.iterdir()] == ["notes.txt"]
    assert not Path("run/refined").exists()
    assert Path("run/stored-meshes/0.mesh.npz").exists()


def test_results_that_0_2_0_wrote_go_too(old_release, capsys):
    for folder in map(Path, ("default/refined", "default/on-other-12ab34")):
        add_files(folder / "curves.png", folder / "errors.png", folder / "confusion.png")
        shutil.copy("default/scores.json", folder)
        (folder / ".posewright-EvaluateConfig").write_text('{"run": "default"}')
    add_files("default/turntable.gif")
    Path("default/.posewright-ReconstructConfig").write_text('{"run": "default"}')
    run_json(
        capsys, "train-capsnet", "--data", "objects", "--out", "default", *TINY_FLAGS, "--epochs", 1, "--overwrite"
    )
    assert not [*Path("default").glob("refined"), *Path("default").glob("on-*"), *Path("default").glob("*.gif")]


def test_retraining_a_hand_run_keeps_the_users_files_in_its_stages(old_release, capsys):
    mine = add_files("hand/stages/stacks/notes.txt", "hand/stages/mine/metrics.jsonl", "hand/predictions.txt")
    run_json(capsys, "train-handpose", "--data", "hands", "--out", "hand", *BRIEF_HAND_FLAGS, "--overwrite")
    assert all(path.read_text() == "mine" for path in mine)


@pytest.mark.parametrize(("owner", "moment", "left"), [(Trainer, "_save", 12), (evaluation, "draw_curves", 0)])
def test_an_interrupted_overwrite_continues(owner, moment, left, job, capsys):
    job += ["--epochs", 1, "--overwrite", "--checkpoint-seconds", 0, "--plain"]
    with interrupting(owner, moment):
        assert cli.main(list(map(str, job))) == 130
    with steps_taken() as rates:
        run_json(capsys, *job)
    assert len(rates) == left
    run_json(capsys, *job, "--out", "whole")
    torch.testing.assert_close(weights(Path("run")), weights(Path("whole")), rtol=0, atol=0)
