"""What --randomize varies. Everything about sample i follows from one row of random numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from posecore.data.seeded import uniform_rows
from posecore.geometry.rotations import frame_around, rotation_about, rotation_from_z, sphere_directions, unit
from render.gl.context import Context
from render.gl.objects import Texture
from render.gl.rasteriser import Effects
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.surface import build_surface

NUMBERS_PER_SAMPLE = 72
OCCLUDER_CHANCE = 0.22
"""For each of the two shapes."""
OCCLUDER_DISTANCE = 0.55
"""As a share of the model's distance."""


def random_numbers(seed: int, split: str, rows: range) -> np.ndarray:
    return uniform_rows(seed, f"{split} variation", rows, NUMBERS_PER_SAMPLE)


@dataclass(frozen=True)
class Variation:
    lighting: np.ndarray
    occluders: list[Drawing]
    effects: Effects


class _Dice:
    """Hands out the columns of a table of random numbers, one after the other."""

    def __init__(self, numbers: np.ndarray) -> None:
        self._columns: Iterator[np.ndarray] = iter(numbers.T)

    def between(self, low: float, high: float) -> np.ndarray:
        return low + (high - low) * next(self._columns)

    def vector(self, low: float, high: float, size: int = 3) -> np.ndarray:
        return np.column_stack([self.between(low, high) for _ in range(size)])

    def direction(self, least_z: float = -1, most_z: float = 1) -> np.ndarray:
        z, longitude = self.between(least_z, most_z), self.between(0, 2 * np.pi)
        return np.column_stack([np.sqrt(1 - z**2) * np.cos(longitude), np.sqrt(1 - z**2) * np.sin(longitude), z])

    def light(self, low: float, high: float, cast: float) -> np.ndarray:
        return self.between(low, high)[:, None] * self.vector(1 - cast, 1 + cast)


class Randomiser:
    def __init__(self, context: Context, backgrounds: np.ndarray) -> None:
        from scipy.spatial import ConvexHull

        self._pictures = len(backgrounds)
        with context.current():
            self._backgrounds = Texture(context, backgrounds)
        box, ball = np.array(list(product((-1, 1), repeat=3))) / np.sqrt(3), sphere_directions(64)
        self._shapes = [
            LoadedSurface(context, build_surface(points, ConvexHull(points).simplices, None, 50, np.inf))
            for points in (box, ball)
        ]

    def vary(self, numbers: np.ndarray, centres: np.ndarray) -> Variation:
        """`centres` (images, 3) is where the model is, in radii."""
        dice = _Dice(numbers)
        lighting = _lighting(dice)
        occluders = [_occluder(dice, shape, centres, lighting) for shape in self._shapes]
        return Variation(lighting, occluders, Effects(self._backgrounds, _effects(dice, self._pictures)))


def headlight(count: int) -> np.ndarray:
    """White light from the camera, on a matt surface of its own colour."""
    lighting = np.zeros((count, 6, 4))
    lighting[:, 0] = 0, 0, -1, 1
    lighting[:, 1, :3], lighting[:, 4, :3], lighting[:, 5, :3] = 0.8, 0.2, 1
    return lighting


def sample_lighting(count: int) -> np.ndarray:
    return _lighting(_Dice(random_numbers(0, "probe", range(count))))


def _lighting(dice: _Dice) -> np.ndarray:
    key = np.column_stack([dice.direction(most_z=0.1), 2 ** dice.between(2, 6.5)])
    lighting = np.zeros((len(key), 6, 4))
    lighting[:, 0] = key
    lighting[:, 1] = np.column_stack([dice.light(0.15, 0.9, 0.12), 0.7 * dice.between(0, 1) ** 2])
    lighting[:, 2, :3], lighting[:, 3, :3] = dice.direction(), dice.light(0, 0.4, 0.15)
    lighting[:, 4, :3] = dice.light(0.15, 0.75, 0.1)
    lighting[:, 5] = np.column_stack([dice.light(0.55, 1.05, 0.12), dice.between(-0.2, 0.3)])
    return lighting


def _occluder(dice: _Dice, shape: LoadedSurface, centres: np.ndarray, lighting: np.ndarray) -> Drawing:
    """A solid between the camera and the model's edge, lit like the model."""
    shown = dice.between(0, 1) < OCCLUDER_CHANCE
    aside = dice.direction(0, 0) * dice.between(0.5, 1.0)[:, None]
    position = centres + np.einsum("nij,nj->ni", rotation_from_z(unit(centres)), aside)
    turn = rotation_about((0, 0, 1), dice.between(0, 2 * np.pi)) @ frame_around(dice.direction())
    poses = OCCLUDER_DISTANCE * np.dstack([turn * dice.vector(0.15, 0.6)[:, None], position])
    own = lighting.copy()
    own[:, 5, :3] = dice.vector(0.05, 1.0)
    return Drawing(shape, poses, own, shown, cull=True)


def _effects(dice: _Dice, pictures: int) -> np.ndarray:
    # At most 0.35 from the middle in each direction, a crop stays inside its picture at any angle.
    half, angle, mirror = 0.35 * 2 ** dice.between(-1.5, 0), dice.between(0, 2 * np.pi), np.sign(dice.between(-1, 1))
    cos, sin = half * np.cos(angle), half * np.sin(angle)
    middle = 0.5 + dice.vector(-1, 1, 2) * (0.5 - np.sqrt(2) * half)[:, None]
    crop = [cos * mirror, sin * mirror, -sin, cos, middle, np.floor(dice.between(0, pictures)), np.zeros_like(half)]
    tone = [dice.light(0.6, 1.35, 0.12), dice.between(-0.2, 0.5)]
    sensor = [0.2 + 0.5 * dice.between(0, 1) ** 2, 0.035 * dice.between(0, 1) ** 3, 2 ** dice.between(-0.35, 0.35)]
    return np.column_stack([*crop, *tone, *sensor, np.floor(dice.between(0, 2**24))]).reshape(-1, 4, 4)
