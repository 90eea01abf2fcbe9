import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hand_data import write_nyu

import cli
from capsnet import TrainedCapsNet
from handpose import HandEstimator, RenderHandsConfig, render_hands
from posecore.config import Recipe
from posecore.runs import Run
from posecore.training import session
from posecore.training.trainer import Trainer
from support import ROOT, refusal, render, run_json, write_obj
from training_support import BRIEF_HAND_FLAGS, TINY_FLAGS, files_in, interrupting, log_of, steps_taken, weights

FROZEN = ["--learning-rate", 1e-12, "--epochs", 0.01, "--batch-size", 4]


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """Its folder, and its command without --epochs and --out."""
    folder = tmp_path_factory.mktemp("short")
    job = ["train-capsnet", "--data", render(folder / "data", count=70, size=17).folder, "--preset", "quick"]
    job += [*TINY_FLAGS, "--batch-size", 2, "--checkpoint-seconds", 0]
    assert cli.main([*map(str, job), "--epochs", "0.2", "--out", str(folder / "run")]) == 0
    return folder / "run", job


@pytest.fixture
def longer(short_run):
    """The command that takes the finished run in `run` from 6 steps to 30."""
    shutil.copytree(short_run[0], "run")
    return [*short_run[1], "--epochs", 1]


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "hands"
    render_hands(RenderHandsConfig(folder, 100))
    return folder


def test_an_extension_warms_up_and_joins_the_longer_schedule():
    recipe = Recipe(1, 1, 1.0)
    rates = np.array([recipe.rate(step, 2000, 1000) for step in range(1000, 2000)])
    assert (rates[0] < 0.02, rates.argmax(), rates[-1] < 0.001) == (True, 49, True)
    assert rates[50:].tolist() == [recipe.rate(step, 2000) for step in range(1050, 2000)]


def test_more_epochs_extend_a_finished_run(longer, capsys):
    before, scores = log_of("run"), Path("run/scores.json").read_text()
    run_json(capsys, "reconstruct", "--run", "run")
    assert "other settings" in refusal(capsys, *longer, "--out", "run", "--epochs", 0.1)
    assert "other settings" in refusal(capsys, *longer, "--out", "run", "--seed", 1)
    run_json(capsys, *longer, "--out", "run")
    after = log_of("run")
    assert (after[: len(before)], after[-1]["step"]) == (before, 30)
    assert after[-1]["loss"] < before[-1]["loss"]
    assert Path("run/scores.json").read_text() != scores
    assert not Path("run/turntable.gif").exists()
    assert [epochs[""] for epochs in Run("run").extended_from] == [0.2]
    with steps_taken() as rates:
        run_json(capsys, *longer, "--out", "run")
    assert not rates


@pytest.mark.parametrize(("owner", "moment"), [(Trainer, "_save"), (session, "save_tensors")])
def test_an_interrupted_extension_leaves_a_run_that_works_and_continues(owner, moment, longer, short_run, capsys):
    shutil.copytree("run", "whole")
    run_json(capsys, *longer, "--out", "whole")
    with interrupting(owner, moment):
        assert cli.main([*map(str, longer), "--out", "run"]) == 130
    kept = short_run[0] if moment == "_save" else Path("whole")
    torch.testing.assert_close(TrainedCapsNet("run").network.state_dict(), weights(kept))
    assert "extension.json" in refusal(capsys, *longer, "--out", "run", "--epochs", 2)
    run_json(capsys, *longer, "--out", "run")
    torch.testing.assert_close(weights(Path("run")), weights(Path("whole")), rtol=0, atol=0)
    assert log_of("run") == log_of("whole")


def test_a_run_of_0_2_0_is_extended_and_known_afterwards(capsys):
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-2.zip")
    job = "train-capsnet", "--data", "objects", "--out", "default", "--channels", 8, "--batch-size", 4, "--epochs", 11
    with steps_taken() as rates:
        assert run_json(capsys, *job) == run_json(capsys, *job)
    assert len(rates) == 3


def test_two_processes_extend_a_run_as_one_does(longer, capsys):
    shutil.copytree("run", "two")
    run_json(capsys, *longer, "--epochs", 0.4, "--out", "run")
    run_json(capsys, *longer, "--epochs", 0.4, "--out", "two", "--processes", 2)
    assert log_of("two")[-1]["loss"] == pytest.approx(log_of("run")[-1]["loss"], rel=1e-3)


def test_a_hand_run_extends_its_stages_and_trains_again_what_rests_on_them(hands, capsys):
    job = ["train-handpose", "--data", hands, *BRIEF_HAND_FLAGS, "--regressor-epochs", 0.12, "--detector-epochs", 0.08]
    run_json(capsys, *job, "--epochs", 0.08)
    first = weights(Path("runs/hands"))
    with steps_taken() as rates:
        run_json(capsys, *job, "--epochs", 0.16)
    assert len(rates) == 2 + 3  # What the stacks lack, and all of the regressor's.
    changed = {
        name.split(".")[0] for name, values in weights(Path("runs/hands")).items() if (values != first[name]).any()
    }
    assert changed == {"stacks", "regressor"}
    with steps_taken() as rates:
        run_json(capsys, *job, "--epochs", 0.16, "--detector-epochs", 0.12)
    assert len(rates) == 1


def differing(network, origin):
    """The parameters that did not come from the origin."""
    theirs = dict(origin.named_parameters())
    return [
        name
        for name, values in network.named_parameters()
        if values.shape != theirs[name].shape or not torch.allclose(values, theirs[name], atol=1e-6)
    ]


@pytest.mark.parametrize("name", ["default", "deep", "cnn", "sabour"])
def test_a_run_of_0_2_0_is_fine_tuned_with_its_own_architecture(name, capsys):
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-2.zip")
    before = files_in(name)
    render(Path("data"), count=14)
    run_json(capsys, "train-capsnet", "--data", "data", "--init", name, *FROZEN)
    tuned, origin = TrainedCapsNet("runs/data"), TrainedCapsNet(name)
    assert tuned.settings.architecture == origin.settings.architecture
    assert not differing(tuned.network, origin.network)
    assert files_in(name) == before


def test_other_models_remake_only_the_layers_that_depend_on_them(tmp_path, capsys):
    render(Path("pair"), ["bracket", write_obj(tmp_path / "box.obj")], count=14, size=32, color=True, randomize=True)
    run_json(capsys, "train-capsnet", "--data", "pair", "--init", "bracket", *FROZEN)
    tuned, origin = TrainedCapsNet("runs/pair"), TrainedCapsNet("bracket")
    assert (tuned.settings.architecture.classes, tuned.settings.box_crop) == (2, origin.settings.box_crop)
    remade = differing(tuned.network, origin.network)
    assert "transforms" in remade
    assert all(tuned.network.get_parameter(name).shape != origin.network.get_parameter(name).shape for name in remade)


def test_a_network_that_does_not_fit_is_refused(bracket_data, one_process, capsys):
    shutil.copytree(one_process, "runs/bracket")
    job = "train-capsnet", "--data", bracket_data.folder, "--init", "runs/bracket"
    assert "take the place" in refusal(capsys, *job, "--overwrite")
    assert "--channels 16 does not fit" in refusal(capsys, *job, "--channels", 16)
    assert "another network" in refusal(capsys, *job, "--preset", "deep")
    assert "--color" in refusal(capsys, *job, "--init", "bracket")
    assert "not a handpose one" in refusal(capsys, "train-handpose", "--init", "runs/bracket")
    assert files_in("runs/bracket") == files_in(one_process)


def test_the_bundled_hand_is_fine_tuned_for_other_joints(tmp_path, capsys):
    write_nyu(tmp_path / "nyu")
    job = "train-handpose", "--data", "nyu", "--init", "hand", "--out", "run", *FROZEN, "--detector-epochs", 0
    assert "--modules 3 does not fit" in refusal(capsys, *job, "--modules", 3)
    run_json(capsys, *job)
    remade = [name for name in differing(HandEstimator("run").network, HandEstimator().network) if "stacks" in name]
    assert remade
    assert all("head" in name or (name.startswith("stacks.stacks.1") and "linears.0" in name) for name in remade)


def test_a_run_too_short_to_learn_says_so(bracket_data, hands, plain_run, capsys):
    jobs = [
        ["train-capsnet", "--data", bracket_data.folder, "--epochs", 0.03, *TINY_FLAGS],
        ["train-capsnet", "--data", bracket_data.folder, "--epochs", 0.03, *TINY_FLAGS, "--preset", "sabour"],
        ["train-handpose", "--data", hands, *BRIEF_HAND_FLAGS],
    ]
    for index, job in enumerate(jobs):
        assert cli.main([*map(str, job), "--out", str(index), "--json"]) == 0
        printed = capsys.readouterr()
        assert json.loads(printed.out)["learned"] is False
        assert "too short" in printed.err
    assert plain_run[1]["learned"] is True
    assert plain_run[1]["constant_guess"]["rotation_median_deg"] == pytest.approx(125, abs=12)


def test_tensorboard_reads_each_step_once_after_an_interruption(longer, capsys):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with interrupting(Trainer, "_validate"):
        assert cli.main([*map(str, longer), "--out", "run"]) == 130
    run_json(capsys, *longer, "--out", "run")
    for split in ("train", "test"):
        events = reader.EventAccumulator(f"run/tensorboard/{split}").Reload().Scalars("loss")
        rows = [row for row in log_of("run") if row["split"] == split]
        assert [(each.step, each.value) for each in events] == [
            (row["step"], pytest.approx(row["loss"])) for row in rows
        ]


def test_training_needs_no_tensorboard(bracket_data, monkeypatch, capsys):
    monkeypatch.setattr("posecore.training.tensorboard_log.find_spec", lambda _: None)
    run_json(capsys, "train-capsnet", "--data", bracket_data.folder, "--epochs", 0.03, *TINY_FLAGS)
    assert not Path("runs/bracket/tensorboard").exists()
