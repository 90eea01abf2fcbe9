"""The second stage: from a box in a photograph to hypotheses. The network looks at many views of it, and they vote."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from capsnet.encoding import PoseEncoding
from capsnet.learning import crops
from capsnet.learning.losses import PRESENT
from capsnet.trained import TrainedCapsNet
from objectpose.detection import Detection, NoAnswerError
from objectpose.hypothesis import Hypothesis
from objectpose.voting import Votes, fitted_to_box, gather
from posecore.data.seeded import even_rows
from posecore.geometry.rotations import frame_around, rotation_about, rotation_from_z, sphere_directions, unit
from posecore.geometry.virtual_cameras import Views

ZOOM_STEP, MOST_ZOOMS = 1.25, 8
VIEWS = 16
SILHOUETTE_LEVEL, SILHOUETTE_OVERLAPS = 0.1, (0.7, 0.9)
"""A vote has no weight at the first intersection over union, and all of it at the second."""
FIRST_AIMS = 0.08 * (np.indices((5, 5)).reshape(2, -1).T - 2)
"""From the middle of the box, as shares of its longer side."""


class Proposer:
    def __init__(self, trained: TrainedCapsNet) -> None:
        self._trained = trained
        self._models = trained.models
        self._data = trained.manifest.settings

    def __call__(self, detection: Detection, model: int | None = None) -> list[Hypothesis]:
        """The strongest first. With `model`, the object is known to be that one."""
        observation, box = detection.observation, detection.box
        if not self._data.color:
            detection = Detection(replace(observation, pixels=observation.pixels.convert("L")), box)
        middle = box.corners.mean(0)
        to_sides = np.diag([box.width, box.height]) / 2
        sides = observation.camera.rays(middle + np.array([to_sides, -to_sides]))
        ray, angles = unit(sides.sum((0, 1))), np.linalg.norm(sides[0] - sides[1], axis=1)
        if self._trained.settings.box_crop:
            return self._from_crops(detection, ray, angles, self._trained.settings.box_crop, model)
        return self._from_whole_views(detection, ray, angles.max(), model)

    def _from_crops(
        self, detection: Detection, ray: np.ndarray, angles: np.ndarray, crop: crops.BoxCrop, model: int | None
    ) -> list[Hypothesis]:
        """From views that the box fills, at each quarter turn and with its sides moved a little."""
        camera, spread = self._trained.camera, even_rows(0, "crops", np.arange(VIEWS), 4) - 0.5
        quarters = np.arange(VIEWS) % 4 if self._data.covers_every_roll else np.zeros(VIEWS, int)
        half = np.tan(np.arcsin(angles / 2)) * (1.01 + 0.08 * spread[:, :2])
        rays = np.column_stack([0.08 * half * spread[:, 2:], np.ones(VIEWS)]) @ rotation_from_z(ray).T
        zoom = crop.fill * camera.width / 2 / camera.fx / half.max(1)
        views = Views.towards(camera, unit(rays), zoom, quarters * np.pi / 2)

        images = views.cut(detection.observation.pixels, detection.observation.camera)
        half_in_view = crop.fill * np.where(quarters[:, None] % 2, half[:, ::-1], half) / half.max(1, keepdims=True)
        images[crops.outside(torch.from_numpy(half_in_view), images.shape[1]).numpy()] = crop.grey
        return gather(self._votes(self._trained.read(images, model=model), views, model))

    def _from_whole_views(
        self, detection: Detection, ray: np.ndarray, angle: float, model: int | None
    ) -> list[Hypothesis]:
        """For a network that wants the model framed as in its data set."""
        pixels, camera = detection.observation.pixels, detection.observation.camera

        def vote(centres: np.ndarray, count: int) -> tuple[Votes, PoseEncoding]:
            views = self._views(centres, count)
            encoding = self._trained.read(views.cut(pixels, camera), model=model)
            return self._votes(encoding, views, model), encoding

        if self._trained.normaliser:  # It needs only all of the object in view, at about the size that it knows.
            first, _ = vote(ray[None] * self._box_sides[-1] / angle, VIEWS // 4)
            return gather(vote(gather(first)[0].pose.translation[None], VIEWS)[0])

        # The box gives the model's centre only once the rotation is known, so the first views try several.
        aims = unit(ray + (FIRST_AIMS * angle) @ rotation_from_z(ray)[:, :2].T)
        votes, encoding = vote((aims * (self._box_sides / angle)[:, None, None]).reshape(-1, 3), 1)
        votes = fitted_to_box(votes, detection.box, camera)
        if not self._data.randomize:  # The decoder draws a misread view badly.
            errors = self._redrawing_errors(encoding)
            votes = replace(votes, weights=votes.weights * (errors.min() / errors) ** 4)
        hypotheses = gather(votes)
        for count in (VIEWS // 4, VIEWS):
            votes, _ = vote(hypotheses[0].pose.translation[None], count)
            # A box may be loose, but only a network that has seen shifts can aim the views itself.
            hypotheses = gather(votes if self._data.sweep.shift else fitted_to_box(votes, detection.box, camera))
        return hypotheses

    @cached_property
    def _box_sides(self) -> np.ndarray:
        """The longer sides, in radii, that a model's box may have: a few, a zoom step apart."""
        turns = rotation_about((0, 0, 1), np.arange(100.0)) @ frame_around(sphere_directions(100))
        sides = [np.ptp(model.sketch.outline @ turns[:, :2].mT, axis=1).max(1) for model in self._models]
        low, high = np.log(np.quantile(sides, (0.02, 0.98)))
        count = min(int((high - low) / np.log(ZOOM_STEP)) + 1, MOST_ZOOMS)
        return np.exp(low + (high - low) * (np.arange(count) + 0.5) / count)

    def _views(self, centres: np.ndarray, count: int) -> Views:
        """`count` views of each centre (n, 3), at rolls, scales and small shifts such as the network has seen."""
        camera, spread = self._trained.camera, even_rows(0, "views", np.arange(count), 3)
        scale = np.interp(0.3 + 0.5 * spread[:, 0], (0, 1), self._data.sweep.scales)
        roll, aside = np.zeros(count), np.zeros((count, 3))
        if self._data.covers_every_roll:
            roll = 2 * np.pi * np.arange(count) / count
        if self._data.sweep.shift:
            aside[:, :2] = 0.06 * (spread[:, 1:] - 0.5)
        zoom = np.linalg.norm(centres, axis=1)[:, None] * scale / camera.fitting_distance
        return Views.towards(camera, unit(centres[:, None] + aside), zoom, roll)

    def _redrawing_errors(self, encoding: PoseEncoding) -> np.ndarray:
        return np.square(self._trained.redraw(encoding) - self._trained.originals(encoding)).mean((1, 2, 3)) + 1e-6

    def _silhouettes_agree(self, encoding: PoseEncoding) -> np.ndarray:
        """From 0 to 1. Normalised views of anything at all agree with each other, but the decoder can draw only the
        model."""
        drawn, seen = (
            each.max(-1) > SILHOUETTE_LEVEL
            for each in (self._trained.redraw(encoding), self._trained.originals(encoding))
        )
        overlap = (drawn & seen).sum((1, 2)) / np.maximum((drawn | seen).sum((1, 2)), 1)
        return np.interp(overlap, SILHOUETTE_OVERLAPS, (1e-3, 1))

    def _votes(self, encoding: PoseEncoding, views: Views, model: int | None) -> Votes:
        """Each view's vote weighs as much as its capsule is long."""
        lengths = encoding.lengths
        model_of = self._trained.manifest.model_of(encoding.label) if model is None else np.full(len(lengths), model)
        if len(self._models) == 1:  # Between two regions, their capsules share the evidence.
            strength = np.linalg.norm(lengths, axis=1)
        else:
            strength = lengths[np.arange(len(lengths)), model_of]
        weights = (strength / PRESENT).clip(1e-3, 1)
        if self._trained.normaliser:
            weights *= self._silhouettes_agree(encoding)
        if self._trained.settings.architecture.pose_heads < len(self._models):
            # One head serves all models, and answers for the one whose capsule is longest.
            weights[model_of != encoding.label] = 0
            if not weights.any():
                seen = self._models[encoding.label[0]].name
                raise NoAnswerError(f"The network takes the object for {seen}, and has no pose for another model.")
        return Votes(self._models, model_of, views.to_photograph(encoding.poses), weights)
