from types import SimpleNamespace

import numpy as np
import pytest
import torch

from posecore.training.balancing import Balance, Division


def history(seconds_for, measurements=100):
    """The second process's part, as measurements come in."""
    division, parts = Division(128, 2), []
    for _ in range(measurements):
        division.update(seconds_for(division.parts))
        parts.append(int(division.parts[1]))
    return parts


def test_a_change_that_gains_nothing_is_undone_and_seldom_tried_again():
    parts = history(lambda parts: np.array([0.01, 0.02]) + 1e-6 * parts)
    assert parts[0] < 64
    assert parts[1] == 64
    assert parts.count(64) >= 95


def test_a_slow_device_gets_its_share_but_never_a_tiny_part():
    assert set(history(lambda parts: parts * np.array([1.0, 3.0]))) == {32}
    assert set(history(lambda parts: parts * np.array([1.0, 100.0]))) == {16}


def test_batch_statistics_are_weighted_by_the_parts():
    """The first process has 16 samples and statistics of 0 and 1; the other has 112, and 8 for both."""
    world = SimpleNamespace(rank=0, size=2, sum=lambda own: own + 112 / 128 * 8)
    balance, norm = Balance(world, 128, even=False), torch.nn.BatchNorm1d(3)
    balance.parts[:] = 16, 112
    balance.share_statistics(norm)
    assert norm.running_mean.tolist() == pytest.approx([7] * 3)
    assert norm.running_var.tolist() == pytest.approx([7.125] * 3)
