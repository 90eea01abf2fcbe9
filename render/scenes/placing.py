"""Putting bodies where they pass through nothing, in a world whose z points up and whose table is at z = 0.

Two convex bodies are apart if some direction separates them. Only a fixed set of directions is tried, which may leave
a small gap between bodies that should touch, but never lets them overlap.
"""

from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import frame_around, rotation_about, sphere_directions, unit
from render.scenes.shapes import THINNEST, Shape

_SPIRAL = sphere_directions(240)
_UPWARD = np.vstack([(0, 0, 1), _SPIRAL[_SPIRAL[:, 2] > 0]]).astype(np.float32)
TRIES, PILE_TILTS, LARGEST_TILT = 12, 2, np.radians(70)
TALLEST_PILE = 1.6
"""A body lies no higher above the table than this many of its radii, or piles would grow into towers."""


@dataclass(frozen=True)
class Placement:
    rotation: np.ndarray
    centre: np.ndarray


def random_rotation(random: np.random.Generator) -> np.ndarray:
    return _about_z(random) @ frame_around(unit(random.normal(size=3)))


def _about_z(random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _stable_pose(random: np.random.Generator, shape: Shape) -> tuple[np.ndarray, float]:
    """A rotation, and the height of the unit model's origin."""
    pose = min(int(np.searchsorted(shape.probabilities.cumsum(), random.random())), len(shape.downs) - 1)
    return _about_z(random) @ frame_around(-shape.downs[pose]), shape.heights[pose]


class _Turned:
    """A body in one rotation: how far it reaches from its centre, against and along each direction."""

    def __init__(self, shape: Shape, radius: float, rotation: np.ndarray) -> None:
        self.rotation = rotation
        along = (shape.outline @ (radius * rotation.T)).astype(np.float32) @ _UPWARD.T
        self.least = along.min(0) - THINNEST * radius
        self.most = along.max(0)


class World:
    """Each method places one body at one of `spots` (TRIES, 3), or gives None if it finds no room."""

    def __init__(self, eye: np.ndarray, forward: np.ndarray, nearest: float) -> None:
        self._forward = forward
        self._least_depth = eye @ forward + nearest
        self._least = np.empty((0, len(_UPWARD)), np.float32)
        self._most = np.empty((0, len(_UPWARD)), np.float32)

    def _blocked_heights(self, body: _Turned, spots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Between which heights (spots, bodies) the centre may not be, above each spot. If the body passes another
        by, the first is above the second."""
        sideways = (spots[:, :2].astype(np.float32) @ _UPWARD[:, :2].T)[:, None]
        low = ((self._least - body.most - sideways) / _UPWARD[:, 2]).max(2)
        high = ((self._most - body.least - sideways) / _UPWARD[:, 2]).min(2)
        return low, high

    def _landing_heights(self, body: _Turned, spots: np.ndarray) -> np.ndarray:
        """Where the centre stops when the body is lowered onto the others; minus infinity if it meets none."""
        low, high = self._blocked_heights(body, spots)
        return np.where(low < high, high, -np.inf).max(1, initial=-np.inf)

    def _in_front(self, centres: np.ndarray, radius: float) -> np.ndarray:
        return centres @ self._forward - radius > self._least_depth

    def _add(self, body: _Turned, centre: np.ndarray) -> Placement:
        along = _UPWARD @ centre.astype(np.float32)
        self._least = np.vstack([self._least, body.least + along])
        self._most = np.vstack([self._most, body.most + along])
        return Placement(body.rotation, centre)

    def _add_at_first_free(self, body: _Turned, radius: float, centres: np.ndarray) -> Placement | None:
        low, high = self._blocked_heights(body, centres)
        heights = centres[:, 2:]
        free = ~((low < heights) & (heights < high)).any(1) & self._in_front(centres, radius)
        return self._add(body, centres[free.argmax()]) if free.any() else None

    def hang(self, random: np.random.Generator, shape: Shape, radius: float, spots: np.ndarray) -> Placement | None:
        """In the air, in any rotation."""
        return self._add_at_first_free(_Turned(shape, radius, random_rotation(random)), radius, spots)

    def rest(self, random: np.random.Generator, shape: Shape, radius: float, spots: np.ndarray) -> Placement | None:
        """On the table, in a stable pose."""
        rotation, height = _stable_pose(random, shape)
        centres = np.column_stack([spots[:, :2], np.full(len(spots), radius * height)])
        return self._add_at_first_free(_Turned(shape, radius, rotation), radius, centres)

    def drop(self, random: np.random.Generator, shape: Shape, radius: float, spots: np.ndarray) -> Placement | None:
        """As low as it gets: stable on the table or on others, or tilted against them."""
        rotation, height = _stable_pose(random, shape)
        level = _Turned(shape, radius, rotation)
        options = [(level, np.maximum(self._landing_heights(level, spots), radius * height))]
        for _ in range(PILE_TILTS):
            tilt = rotation_about((*random.normal(size=2), 0), random.uniform(0.1, LARGEST_TILT))
            tilted = _Turned(shape, radius, tilt @ rotation)
            heights = self._landing_heights(tilted, spots)
            # On the table alone, it would stand on a corner.
            options.append((tilted, np.where(heights >= -tilted.least[0], heights, np.inf)))
        body, heights = min(options, key=lambda option: option[1].min())
        centre = np.append(spots[heights.argmin(), :2], heights.min())
        if centre[2] + body.least[0] > TALLEST_PILE * radius or not self._in_front(centre, radius):
            return None
        return self._add(body, centre)
