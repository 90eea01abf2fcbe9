import json
import pickle
import runpy
import sys
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from capsnet import score_module, train_module
from posecore import PoseDataset, PosewrightError, TrainingOptions
from posecore.training.trainer import Trainer
from support import ROOT, render, write_obj
from training_support import interrupting, steps_taken


def dense(outputs=9):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, outputs))


def test_the_example_learns(bracket_data, monkeypatch, capsys):
    flags = f"--epochs 8 --batch-size 32 --precision fp32 --data {bracket_data.folder}"
    monkeypatch.setattr(sys, "argv", ["own_network.py", *flags.split()])
    runpy.run_path(str(ROOT / "examples/own_network.py"), run_name="__main__")
    scores = json.loads(capsys.readouterr().out)
    assert (Path(scores["run"]), scores["count"], scores["learned"]) == (Path("runs/bracket-SmallCnn"), 200, True)
    assert scores["rotation_median_deg"] < 45


def test_a_module_continues_and_is_left_with_the_runs_weights(bracket_data):
    options = TrainingOptions(bracket_data.folder, epochs=1, batch_size=40, checkpoint_seconds=0)
    with interrupting(Trainer, "_save"), pytest.raises(KeyboardInterrupt):
        train_module(dense(), options)
    with steps_taken() as rates:
        scores, again = train_module(dense(), options), dense()
        assert train_module(again, options) == scores
    assert len(rates) == 5
    assert score_module(again, bracket_data.folder) | {"run": scores["run"]} == scores
    with pytest.raises(PosewrightError, match="other settings"):
        train_module(dense().append(nn.Tanh()), options)
    options.overwrite = True
    with pytest.raises(PosewrightError, match=r"gave \(40, 4\)"):
        train_module(dense(4), options)
    assert Path(scores["run"], "weights.safetensors").exists()


def test_tied_weights_train_in_two_processes_and_lazy_ones_are_refused(bracket_data):
    shared = nn.Linear(9, 9)
    network, before = dense().extend([shared, shared]), shared.weight.clone()
    assert train_module(network, TrainingOptions(bracket_data.folder, epochs=0.2, processes=2))["count"] == 200
    assert not torch.equal(shared.weight, before)
    with pytest.raises(PosewrightError, match="lazy"):
        train_module(nn.LazyLinear(9), TrainingOptions(bracket_data.folder))


class Knowing(nn.Module):
    def __init__(self, answers):
        super().__init__()
        self.answers = torch.from_numpy(answers)

    def forward(self, images):
        return self.answers


def test_scores_count_poses_that_look_alike_as_equal(tmp_path):
    box = render(tmp_path / "box", write_obj(tmp_path / "box.obj"), count=70)
    turned = box.split("test")["rotation"][:] @ np.diag([1.0, -1, -1])
    assert score_module(Knowing(turned), box.folder)["rotation_mean_deg"] < 0.1


def test_a_class_of_the_script_cannot_go_to_other_processes(bracket_data):
    scripted = type("Scripted", (nn.Module,), {"__module__": "__main__"})
    with pytest.raises(PosewrightError, match="torchrun"):
        train_module(scripted(), TrainingOptions(bracket_data.folder, processes=2))


def test_a_data_set_transforms_each_sample_and_pickles_small(bracket_data):
    plain = PoseDataset(bracket_data.folder)
    pickled = pickle.dumps(PoseDataset(bracket_data.folder, transform=itemgetter("image", "label")))
    assert len(pickled) < 1000
    pairs = pickle.loads(pickled)
    images, labels = next(iter(torch.utils.data.DataLoader(pairs, batch_size=3)))
    assert torch.equal(images[2], plain[2]["image"])
    assert labels[1] == pairs[1][1] == plain[1]["label"]
