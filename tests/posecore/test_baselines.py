from pathlib import Path

import numpy as np
import pytest

from posecore.baselines import class_verdict, joint_verdict, rotation_verdict
from support import render


def test_answering_the_commonest_class_is_not_learning():
    labels = np.array([0] * 9 + [1])
    assert class_verdict(0 * labels, labels) == {"learned": False, "constant_guess": {"class_accuracy": 0.9}}
    assert class_verdict(labels, labels)["learned"] is True
    assert class_verdict(0 * labels, 0 * labels)["learned"] is None


def test_in_a_narrow_sweep_a_small_error_may_be_no_better_than_a_guess():
    data = render(Path("narrow"), count=700, size=8, yaw=(0, 40), pitch=(0,), roll=(0,))
    truths, labels = data.split("test")["rotation"][:], data.split("test")["label"][:]
    verdict = rotation_verdict(data.manifest, np.full(100, 8.0), truths, labels)
    assert verdict["learned"] is False
    assert verdict["constant_guess"]["rotation_median_deg"] == pytest.approx(10, abs=2.5)
    assert rotation_verdict(data.manifest, np.full(100, 2.0), truths, labels)["learned"] is True
    assert rotation_verdict(data.manifest, np.full(100, 2.0), truths[[0] * 100], labels) == {}


def test_finding_only_where_a_hand_is_is_not_learning():
    random = np.random.default_rng(0)
    centres = random.normal(0, 500, (50, 1, 3))
    joints = centres + random.normal(0, 30, (50, 21, 3))
    assert joint_verdict(centres + 0 * joints, joints)["learned"] is False
    assert joint_verdict(joints + 3, joints)["learned"] is True
    assert joint_verdict(joints[:1] + 3, joints[:1])["learned"] is None
