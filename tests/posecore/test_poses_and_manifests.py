import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posecore import PosewrightError, RigidPose
from posecore.data.manifest import read_manifest
from posecore.geometry.pose import ModelFrame
from support import rotations


@given(st.integers(0, 2**31))
def test_a_pose_puts_a_point_on_the_same_ray_in_every_frame(seed):
    random = np.random.default_rng(seed)
    frame, points = ModelFrame(random.normal(0, 50, 3), random.uniform(0.01, 100)), random.normal(size=(5, 3))
    in_file = RigidPose(rotations(4, seed), random.normal(0, 100, (4, 3)))
    pose = frame.from_file(in_file)
    assert frame.unit * pose.apply(frame.points(points)) == pytest.approx(in_file.apply(points))
    assert frame.to_file(pose).matrix == pytest.approx(in_file.matrix)
    assert pose[2].apply(pose[2].distance * pose[2].view_direction[None]) == pytest.approx(0, abs=1e-6)


def test_a_manifest_is_written_as_it_was_read(bracket_data):
    assert bracket_data.manifest.to_json() == json.loads((bracket_data.folder / "manifest.json").read_text())


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"shards": "one"}, "shards"),
        ({"splits": {"train": 5}}, "splits"),
        ({"kind": []}, "kind"),
        ({"models": [{}]}, "name"),
    ],
)
def test_a_manifest_with_a_wrong_entry_is_named(bracket_data, tmp_path, change, named):
    (tmp_path / "manifest.json").write_text(json.dumps(bracket_data.manifest.to_json() | change))
    with pytest.raises(PosewrightError, match=f"manifest.json is damaged .*{named}"):
        read_manifest(tmp_path)
