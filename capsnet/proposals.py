"""From a box in a photograph to a pose. The network looks at many views of the box, and they vote."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from PIL import Image

from capsnet.learning import crops
from capsnet.learning.losses import PRESENT
from capsnet.learning.objective import covers_every_roll
from capsnet.trained import Reading, TrainedCapsNet
from posecore.data.seeded import even_rows
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import (
    frame_around,
    nearest_rotation,
    rotation_about,
    rotation_from_z,
    sphere_directions,
    unit,
)
from posecore.geometry.virtual_cameras import Views
from render.dataset.sweeps import Sweep
from render.models.object_model import StoredModel

AGREEMENT = np.radians(20)
"""Votes this close together are one opinion."""
ZOOM_STEP, MOST_ZOOMS = 1.25, 8
VIEWS = 16
FIRST_AIMS = 0.08 * (np.indices((5, 5)).reshape(2, -1).T - 2)
"""From the middle of the box, as shares of its longer side."""


@dataclass(frozen=True)
class Opinion:
    """The mean of votes that agree. `centre` is that of the enclosing sphere, in radii, in the photograph's camera."""

    model: int
    rotation: np.ndarray
    centre: np.ndarray
    support: float
    """From 0 to 1: the share of all votes that it has, each weighed by its capsule's length."""


@dataclass(frozen=True)
class _Votes:
    model: np.ndarray
    rotation: np.ndarray
    centre: np.ndarray
    weight: np.ndarray
    reading: Reading


def fit_box(
    model: StoredModel, rotation: np.ndarray, corners: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """Where the model fills the box `corners` (2, 2) at each rotation, and how unlike the two boxes' shapes are."""
    turned, size, middle = model.sketch.outline @ rotation.mT, corners[1] - corners[0], corners.mean(0)
    aim = np.tile(middle, (len(rotation), 1))
    distance = np.full(len(rotation), max(2 * camera.fx / size.max(), 2.0))
    for _ in range(4):
        points = turned + (camera.rays(aim) * distance[:, None])[:, None]
        pixels = camera.project(np.maximum(points, (-np.inf, -np.inf, 0.05)))
        low, high = pixels.min(1), pixels.max(1)
        aim += middle - (low + high) / 2
        distance = np.maximum(distance * (high - low).sum(1) / size.sum(), 1.2)
    return camera.rays(aim) * distance[:, None], np.abs((high - low) - size).sum(1) / size.sum()


class Locator:
    def __init__(self, trained: TrainedCapsNet) -> None:
        self._trained, self._models = trained, trained.models
        sweep = Sweep(**trained.manifest["settings"]["sweep"])
        self._scales, self._shifts = sweep.scales, sweep.shift > 0
        self._plain = not trained.manifest["settings"]["randomize"]
        self._rolls = covers_every_roll(trained.manifest)
        self._boxed = trained.takes_boxes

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
        scale = np.interp(0.3 + 0.5 * spread[:, 0], (0, 1), self._scales)
        roll = 2 * np.pi * np.arange(count) / count * self._rolls
        aside = np.column_stack([0.06 * self._shifts * (spread[:, 1:] - 0.5), np.zeros(count)])
        zoom = np.linalg.norm(centres, axis=1)[:, None] * scale / camera.fitting_distance
        return Views.towards(camera, unit(centres[:, None] + aside), zoom, roll)

    def _crops(self, ray: np.ndarray, angles: np.ndarray) -> tuple[Views, np.ndarray]:
        """Views that a box of these angles fills, at each quarter turn and with its sides moved a little; and half
        its width and height in each."""
        camera, spread = self._trained.camera, even_rows(0, "crops", np.arange(VIEWS), 4) - 0.5
        quarters = np.arange(VIEWS) % 4 * self._rolls
        half = np.tan(np.arcsin(angles / 2)) * (1.01 + 0.08 * spread[:, :2])
        rays = (rotation_from_z(ray) @ np.column_stack([0.08 * half * spread[:, 2:], np.ones(VIEWS)]).T).T
        views = Views.towards(
            camera, unit(rays), crops.FILL * camera.width / 2 / camera.fx / half.max(1), quarters * np.pi / 2
        )
        return views, crops.FILL * np.where(quarters[:, None] % 2, half[:, ::-1], half) / half.max(1, keepdims=True)

    def _vote(
        self, photograph: Image.Image, camera: Camera, views: Views, half: np.ndarray | None = None, *, only: int | None
    ) -> _Votes:
        images = views.cut(photograph, camera)
        if half is not None:
            images[crops.outside(torch.from_numpy(half), images.shape[1]).numpy()] = crops.GREY
        reading = self._trained.read(images)
        votes = self._votes(reading, only)
        return _Votes(votes.model, *views.to_photograph(votes.rotation, votes.centre), votes.weight, reading)

    def _redrawn(self, votes: _Votes) -> _Votes:
        """Weighed by how well the decoder draws each view again. It draws a misread one badly."""
        drawn = self._trained.decode(votes.reading.capsules, votes.reading.label)
        errors = np.square(drawn - self._trained.as_seen(votes.reading.seen)).mean((1, 2, 3)) + 1e-6
        return replace(votes, weight=votes.weight * (errors.min() / errors) ** 4)

    def _votes(self, reading: Reading, only: int | None) -> _Votes:
        lengths = np.linalg.norm(reading.capsules, axis=-1)
        if len(self._models) == 1:  # Between two regions, their capsules share the evidence.
            model, strength = np.zeros(len(lengths), int), np.linalg.norm(lengths, axis=1)
        else:
            model = lengths.argmax(1) if only is None else np.full(len(lengths), only)
            strength = lengths[np.arange(len(lengths)), model]
        return _Votes(model, reading.rotation, reading.centre, (strength / PRESENT).clip(1e-3, 1), reading)

    def _fitted(self, votes: _Votes, corners: np.ndarray, camera: Camera) -> _Votes:
        """Placed where their rotations fill the box, and weighed by how well they do."""
        centre, misfit = np.empty_like(votes.centre), np.empty(len(votes.centre))
        for index in np.unique(votes.model):
            own = votes.model == index
            centre[own], misfit[own] = fit_box(self._models[index], votes.rotation[own], corners, camera)
        return replace(votes, centre=centre, weight=votes.weight / (1 + (misfit / 0.1) ** 2))

    def _opinions(self, votes: _Votes) -> list[Opinion]:
        """The strongest first."""
        count = len(votes.weight)
        first, second = np.divmod(np.arange(count**2), count)
        near: np.ndarray = np.eye(count, dtype=bool).ravel()
        for index in np.unique(votes.model):
            pairs = (votes.model[first] == index) & (votes.model[second] == index)
            angles = self._models[index].symmetry.error(votes.rotation[first[pairs]], votes.rotation[second[pairs]])
            near[pairs] = angles < AGREEMENT
        near, left, opinions = near.reshape(count, count), votes.weight.copy(), []
        while left.any():
            leader = (near @ left * (left > 0)).argmax()
            weight, model = left * near[leader], int(votes.model[leader])
            alike = self._models[model].symmetry.nearest(votes.rotation, votes.rotation[leader])
            rotation = nearest_rotation(np.einsum("n,nij->ij", weight, alike))
            opinions.append(Opinion(model, rotation, weight @ votes.centre / weight.sum(), float(weight.sum() / count)))
            left -= weight
        return opinions

    def read_whole(self, image: np.ndarray, only: int | None) -> list[Opinion]:
        """For an image from the run's own camera."""
        return self._opinions(self._votes(self._trained.search(image[None]), only))

    def locate(
        self, photograph: Image.Image, camera: Camera, corners: np.ndarray, only: int | None = None
    ) -> list[Opinion]:
        """`corners` (2, 2) are the box's, in pixel coordinates. With `only`, the object is known to be that model."""
        middle = corners.mean(0)
        sides = camera.rays(middle + np.diag(corners[1] - middle) * np.array([[[1]], [[-1]]]))
        ray, angles = unit(sides.sum((0, 1))), np.linalg.norm(sides[0] - sides[1], axis=1)
        if self._boxed:
            return self._opinions(self._vote(photograph, camera, *self._crops(ray, angles), only=only))

        # The box gives the model's centre only once the rotation is known, so the first views try several.
        aside = rotation_from_z(ray)[:, :2] @ (FIRST_AIMS * angles.max()).T
        guesses = (unit(ray + aside.T) * (self._box_sides / angles.max())[:, None, None]).reshape(-1, 3)
        votes = self._fitted(self._vote(photograph, camera, self._views(guesses, 1), only=only), corners, camera)
        opinions = self._opinions(self._redrawn(votes) if self._plain else votes)
        for count in (VIEWS // 4, VIEWS):
            votes = self._vote(photograph, camera, self._views(opinions[0].centre[None], count), only=only)
            # A box may be loose, but only a network that has seen shifts can aim the views itself.
            opinions = self._opinions(votes if self._shifts else self._fitted(votes, corners, camera))
        return opinions
