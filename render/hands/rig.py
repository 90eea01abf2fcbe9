"""A right hand that can be posed: a mesh, its 21 joints, and how each vertex follows 17 bones.

Lengths are millimetres. The frame has the wrist at the origin, y towards the middle finger's knuckle, z out of the
palm and x towards the thumb. The bones are the forearm, the palm, and three for each digit from the thumb on.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from posecore.errors import require
from posecore.geometry.rotations import unit
from posecore.io.files import read_arrays

JOINTS, BONES = 21, 17
FOREARM, PALM = 0, 1
WRIST, INDEX_KNUCKLE, MIDDLE_KNUCKLE, LITTLE_KNUCKLE = 0, 5, 9, 17


def hand_frame(joints: np.ndarray) -> np.ndarray:
    """The rotation from the frame that `joints` are in to the rig's."""
    y = unit(joints[MIDDLE_KNUCKLE] - joints[WRIST])
    z = unit(np.cross(joints[INDEX_KNUCKLE] - joints[LITTLE_KNUCKLE], y))
    return np.array([np.cross(y, z), y, z])


@dataclass(frozen=True)
class Rig:
    points: np.ndarray
    """(21 + 1 + vertices, 3): the joints, the elbow, and then the mesh's vertices."""
    faces: np.ndarray
    """Wound outwards."""
    weights: np.ndarray
    """(vertices, 17), each row summing to 1."""
    morphs: np.ndarray
    """(morphs, points, 3): displacements, each of which is mixed in with a weight from -1 to 1."""

    @property
    def has_forearm(self) -> bool:
        return bool(self.weights[:, FOREARM].any())

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Rig":
        arrays, names = read_arrays(path), [field.name for field in fields(cls)]
        require(set(names) <= set(arrays), f"A hand rig has the arrays {', '.join(names)}, and {path} does not.")
        rig = cls(*(arrays[name] for name in names))
        vertices = len(rig.points) - JOINTS - 1
        require(
            rig.points.shape[1:] == rig.faces.shape[1:] == (3,)
            and rig.weights.shape == (vertices, BONES)
            and rig.morphs.shape[1:] == rig.points.shape
            and len(rig.faces)
            and 0 <= rig.faces.min() <= rig.faces.max() < vertices,
            f"The arrays of {path} do not fit together. docs/hands.md has the format.",
        )
        return rig
