"""Gauss-Newton steps on poses. Each cue gives normal equations, and the solver adds them up.

A prior holds each pose near its start, as firmly as the cues are unclear: on a clean render it does nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from posecore.geometry.pose import RigidPose

TURN_PRIOR, MOVE_PRIOR, DEPTH_PRIOR = np.radians(6), 0.04, 0.03
"""Standard deviations: of the rotation, of the place in radii, and of the distance as a share of it."""


@dataclass(frozen=True)
class Evidence:
    """What a cue says about n poses, for a step as `RigidPose.stepped` takes it."""

    information: np.ndarray
    """(n, 6, 6)"""
    gradient: np.ndarray
    """(n, 6). Alone, the cue would step by the information's inverse times this."""
    likeness: np.ndarray
    """(n,), up to 1: how well the poses fit as they are."""


class Cue(Protocol):
    def evidence(self, poses: RigidPose, blur_px: float) -> Evidence: ...


def refine(cues: Sequence[Cue], poses: RigidPose, blurs_px: Sequence[float]) -> tuple[RigidPose, np.ndarray]:
    """Take a step at each blur. Returns the poses that fitted best, the starts included, and their likeness."""
    deviations = np.tile([TURN_PRIOR] * 3 + [MOVE_PRIOR] * 2 + [DEPTH_PRIOR], (len(poses), 1))
    deviations[:, 5] *= poses.translation[:, 2]
    moved = np.zeros((len(poses), 6))
    best, best_likeness = poses, np.full(len(poses), -np.inf)
    for blur_px in (*blurs_px, 0.0):  # The last round only judges the last step.
        evidence = [cue.evidence(poses, blur_px) for cue in cues]
        likeness = np.mean([each.likeness for each in evidence], 0)
        better = likeness > best_likeness
        best = best.replaced(better, poses[better])
        best_likeness[better] = likeness[better]

        information = sum(each.information for each in evidence) + np.eye(6) / deviations[:, None] ** 2
        gradient = sum(each.gradient for each in evidence) - moved / deviations**2
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step / deviations).max(1, keepdims=True), 1)
        moved += step
        poses = poses.stepped(step)
    return best, best_likeness
