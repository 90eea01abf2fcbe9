"""The meta device stands in for a GPU: it computes nothing, but refuses to mix with tensors left on the CPU."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from capsnet import Architecture
from capsnet.training import build_objective
from handpose import TrainHandConfig
from handpose.estimator import build_network
from handpose.records import record_fields
from handpose.training import choose_settings, make_objective


@pytest.fixture(autouse=True)
def without_autocast(monkeypatch):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def assert_trains_elsewhere(objective, fields, batch_device):
    objective.to("meta").random = np.random.default_rng(0)
    batch = {
        name: torch.from_numpy(objective.random.uniform(0, 9, (4, *field["shape"])).astype(field["dtype"])).to(
            batch_device
        )
        for name, field in fields.items()
    }
    objective(batch)["loss"].sum().backward()
    assert all(parameter.grad.is_meta for parameter in objective.network.parameters())


def test_the_capsnet_keeps_to_its_device(bracket_data):
    objective = build_objective(Architecture(channels=8), bracket_data, 0)
    assert_trains_elsewhere(objective, bracket_data.manifest["fields"], "meta")


@pytest.mark.parametrize(("stage", "batch_device"), [("stacks", "cpu"), ("regressor", "cpu"), ("detector", "meta")])
def test_the_hand_stages_keep_to_their_device(stage, batch_device):
    settings = choose_settings(TrainHandConfig(), "rendered")
    assert_trains_elsewhere(
        make_objective(stage, build_network(settings, 21), settings), record_fields(21), batch_device
    )
