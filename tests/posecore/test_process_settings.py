"""What belongs to the whole process, and running out of its memory."""

import ctypes
import logging
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import render
from capsnet import EvaluateConfig, ExportConfig, TrainConfig, TrainedCapsNet, evaluate, export, train
from handpose import HandEstimator
from posecore.training import launch
from posecore.training.trainer import Trainer
from support import linux_only, refusal, run_json
from training_support import TINY, TINY_FLAGS


@linux_only
def test_only_the_command_line_changes_malloc(bracket_data, tmp_path, monkeypatch, capsys):
    changes, load = [], ctypes.CDLL
    libc = SimpleNamespace(mallopt=lambda *setting: changes.append(setting))
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *more, **options: libc if name == "libc.so.6" else load(name, *more, **options)
    )
    train(TrainConfig(bracket_data.folder, tmp_path / "run", epochs=0.03, **TINY))
    evaluate(EvaluateConfig(tmp_path / "run"))
    HandEstimator()
    assert not changes
    run_json(capsys, "inspect", "run")
    assert changes


def cudnn_settings():
    return torch.backends.cudnn.benchmark, torch.backends.cudnn.conv.fp32_precision


def test_training_on_a_gpu_puts_back_the_settings_of_cudnn(monkeypatch):
    monkeypatch.setattr(launch, "chosen_devices", lambda _: [torch.device("cuda:0")])
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    assert launch.launch(lambda _: cudnn_settings(), TrainConfig()) == (True, "ieee")
    assert cudnn_settings() == (False, "tf32")


def test_networks_answer_without_tf32():
    trained, hands, seen = TrainedCapsNet("bracket"), HandEstimator(), []
    for network in (trained.network, hands.detector):
        network.register_forward_pre_hook(lambda *_: seen.append(cudnn_settings()[1]))
    trained.estimate(np.zeros((1, *trained.manifest.fields["image"].shape), np.uint8))
    hands(np.full((48, 48), 500.0), (150, 150, 24, 24))
    assert set(seen) == {"ieee"}
    assert cudnn_settings()[1] == "tf32"


def test_an_export_leaves_the_logging_level(one_process, monkeypatch):
    pytest.importorskip("onnxscript")
    logger = logging.getLogger("torch.onnx")
    monkeypatch.setattr(logger, "level", logging.INFO)
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        export(ExportConfig(run=one_process, format="onnx"))
    assert logger.level == logging.INFO


@pytest.mark.parametrize("allocate", [torch.empty, np.empty, bytearray])
def test_running_out_of_memory_is_one_message(allocate, bracket_data, monkeypatch, capsys):
    monkeypatch.setattr(Trainer, "step", lambda *_: allocate(2**55))
    monkeypatch.setattr(render, "doctor", lambda _: allocate(2**55))
    message = refusal(capsys, "train-capsnet", "--data", bracket_data.folder, *TINY_FLAGS)
    assert "out of memory. Lower --batch-size" in message
    assert "out of memory" in refusal(capsys, "doctor")
