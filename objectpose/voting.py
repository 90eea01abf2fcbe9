"""From many estimates of one object's pose to a few hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from objectpose.detection import Box
from objectpose.hypothesis import Hypothesis
from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import nearest_rotation
from render.models.object_model import ObjectModel

AGREEMENT = np.radians(20)
"""Votes this close together are one hypothesis."""
FITTING_STEPS = 4
HALF_WEIGHT_MISFIT = 0.1


@dataclass(frozen=True)
class Votes:
    models: Sequence[ObjectModel]
    model_of: np.ndarray
    """(n,), indices into `models`."""
    poses: RigidPose
    weights: np.ndarray
    """(n,), from 0 to 1."""


def fit_box(model: ObjectModel, rotations: np.ndarray, box: Box, camera: Camera) -> tuple[RigidPose, np.ndarray]:
    """The poses in which the model fills the box at these rotations, and how unlike the two boxes' shapes are."""
    size, middle = np.array([box.width, box.height]), box.corners.mean(0)
    aim = np.tile(middle, (len(rotations), 1))
    distance = np.full(len(rotations), max(2 * camera.fx / size.max(), 2.0))
    for _ in range(FITTING_STEPS):
        corners = model.box_corners(RigidPose(rotations, camera.rays(aim) * distance[:, None]), camera)
        sizes = corners[:, 1] - corners[:, 0]
        aim += middle - corners.mean(1)
        distance = np.maximum(distance * sizes.sum(1) / size.sum(), 1.2)
    return RigidPose(rotations, camera.rays(aim) * distance[:, None]), np.abs(sizes - size).sum(1) / size.sum()


def fitted_to_box(votes: Votes, box: Box, camera: Camera) -> Votes:
    """Placed where their rotations fill the box, and weighed by how well they do."""
    poses, misfit = votes.poses, np.empty(len(votes.weights))
    for index in np.unique(votes.model_of):
        own = votes.model_of == index
        fitted, misfit[own] = fit_box(votes.models[index], poses.rotation[own], box, camera)
        poses = poses.replaced(own, fitted)
    return replace(votes, poses=poses, weights=votes.weights / (1 + (misfit / HALF_WEIGHT_MISFIT) ** 2))


def _agreement(votes: Votes) -> np.ndarray:
    """Whether each two votes (n, n) are for the same model, and look alike within AGREEMENT."""
    count, rotations = len(votes.weights), votes.poses.rotation
    first, second = np.divmod(np.arange(count**2), count)
    agree = first == second
    for index in np.unique(votes.model_of):
        pairs = (votes.model_of[first] == index) & (votes.model_of[second] == index)
        agree[pairs] |= (
            votes.models[index].symmetry.error(rotations[first[pairs]], rotations[second[pairs]]) < AGREEMENT
        )
    return agree.reshape(count, count)


def gather(votes: Votes) -> list[Hypothesis]:
    """The means of the votes that agree, the strongest first. Support is 1 if all agree, at full weight."""
    agree, unused, hypotheses = _agreement(votes), votes.weights.copy(), []
    while unused.any():
        leader = (agree @ unused * (unused > 0)).argmax()
        weights, model = unused * agree[leader], votes.models[votes.model_of[leader]]
        alike = model.symmetry.nearest(votes.poses.rotation, votes.poses.rotation[leader])
        rotation = nearest_rotation(np.einsum("n,nij->ij", weights, alike))
        translation = weights @ votes.poses.translation / weights.sum()
        hypotheses.append(Hypothesis(model, RigidPose(rotation, translation), float(weights.mean())))
        unused -= weights
    return hypotheses
