import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capsnet import TrainConfig, train
from capsnet.network import spectral
from posecore.runs import Run
from posecore.training.balancing import divide, least_part
from posecore.training.trainer import Trainer
from support import linux_only
from training_support import TINY, TINY_FLAGS, log_of, weights


@pytest.fixture
def direct_convolution(monkeypatch):
    """A small part of a batch always takes the direct convolution. The other way rounds differently."""
    monkeypatch.setattr(spectral, "LEAST_BATCH", sys.maxsize)


def assert_same_training(folder, reference, leaving_out=()):
    for got, wanted in zip(log_of(folder), log_of(reference), strict=True):
        assert got.pop("split") == wanted.pop("split")
        assert got == pytest.approx(wanted, rel=1e-3)
    for name, wanted in weights(reference).items():
        if not name.startswith(leaving_out):
            assert (weights(folder)[name] - wanted).norm() <= 1e-3 * wanted.norm(), name


def test_two_processes_match_one_at_the_same_batch(bracket_data, one_process, tmp_path):
    """The batch of 33 divides unevenly. The final fit, which one process makes, magnifies the rounding."""
    scores = train(TrainConfig(bracket_data.folder, tmp_path / "two", epochs=0.2, processes=2, **TINY))
    assert scores["count"] == 200
    assert_same_training(tmp_path / "two", one_process, leaving_out=("head", "decoder"))
    alone = json.loads((one_process / "scores.json").read_text())
    for key in ("rotation_mean_deg", "reconstruction_psnr_db"):
        assert scores[key] == pytest.approx(alone[key], rel=0.05)


@given(st.integers(1, 300), st.lists(st.floats(0.01, 100), min_size=1, max_size=6))
def test_no_other_division_ends_sooner(extra, speeds):
    speeds, total = np.array(speeds), 2 * len(speeds) + extra
    parts = divide(total, speeds)
    least = least_part(total, len(speeds))
    assert (parts.sum(), parts.min() >= least >= 2) == (total, True)
    assert np.max(parts / speeds, where=parts > least, initial=0) <= ((parts + 1) / speeds).min() * (1 + 1e-9)


SLOW_SECOND_NODE = """
import os, sys, time
import cli
from capsnet.learning.objective import PoseObjective
from capsnet.network import spectral

def slowed(objective, batch, forward=PoseObjective.forward):
    time.sleep(0.004 * len(batch["label"]) * objective.training * int(os.environ["RANK"]))
    return forward(objective, batch)

PoseObjective.forward = slowed
spectral.LEAST_BATCH = sys.maxsize
sys.exit(cli.main())
"""


@linux_only
def test_two_unequal_nodes_split_by_speed_and_match_one_process(bracket_data, tmp_path, direct_convolution):
    """The rate is low, so that rounding does not grow over the 37 steps. A wrong weight would show all the same."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "node.py").write_text(SLOW_SECOND_NODE)
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    job = [
        "node.py",
        "train-capsnet",
        "--data",
        bracket_data.folder,
        "--epochs",
        1,
        "--learning-rate",
        3e-4,
        *TINY_FLAGS,
        "--plain",
        "--json",
    ]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    nodes = [
        subprocess.Popen([*launcher, f"--node-rank={rank}", *map(str, job)], env=environment, **options)
        for rank in (0, 1)
    ]
    (first, errors), (second, more_errors) = (node.communicate(timeout=200) for node in nodes)
    assert [node.returncode for node in nodes] == [0, 0], errors + more_errors
    assert (json.loads(first)["count"], second) == (200, "")
    even, uneven = (row["parts"] for row in Run("runs/bracket").metrics() if "parts" in row)
    assert even == [17, 16]
    assert uneven[0] > 1.5 * uneven[1]
    train(
        TrainConfig(
            bracket_data.folder, tmp_path / "one", epochs=1, learning_rate=3e-4, processes=1, plain=True, **TINY
        )
    )
    assert_same_training(tmp_path / "runs/bracket", tmp_path / "one")


def test_a_run_continues_with_another_number_of_processes(bracket_data, tmp_path, monkeypatch, direct_convolution):
    options = TINY | {"epochs": 1, "learning_rate": 3e-4, "checkpoint_seconds": 0, "plain": True}
    train(TrainConfig(bracket_data.folder, tmp_path / "whole", processes=1, **options))

    def interrupted(*arguments, save=Trainer._save):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(TrainConfig(bracket_data.folder, tmp_path / "run", processes=1, **options))
    train(TrainConfig(bracket_data.folder, tmp_path / "run", processes=2, even_split=True, **options))
    assert [row.get("parts") for row in Run("run").metrics() if row["split"] == "train"] == [None, [17, 16]]
    assert_same_training(tmp_path / "run", tmp_path / "whole")


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 2])
def test_gpus_match_the_cpu(bracket_data, one_process, tmp_path, count):
    if torch.cuda.device_count() < count:
        pytest.skip(f"needs {count} CUDA devices")
    train(TrainConfig(bracket_data.folder, tmp_path / "run", ",".join(map(str, range(count))), epochs=0.2, **TINY))
    assert log_of(tmp_path / "run")[-1]["loss"] == pytest.approx(log_of(one_process)[-1]["loss"], rel=0.02)
