"""The other things in a scene: boxes, cans, balls, bottles, cups, bowls, rings and cones, in several proportions."""

from functools import cache

import numpy as np

from render.meshes.mesh import Mesh

_ARC, _CIRCLE = np.linspace(0, np.pi, 9), np.linspace(0, 2 * np.pi, 9)
_PRISM = (0, 0), (1, 0), (1, 1), (0, 1)
_BALL = np.column_stack([np.sin(_ARC), -np.cos(_ARC) / 2])
_RING = np.column_stack([0.75 + 0.25 * np.cos(_CIRCLE), np.sin(_CIRCLE) / 2])
_BOTTLE = (0, 0), (1, 0), (1, 0.55), (0.85, 0.66), (0.4, 0.78), (0.35, 1), (0, 1)
_CUP = (0, 0), (0.75, 0), (1, 1), (0.92, 1), (0.68, 0.08), (0, 0.08)
_BOWL = (0, 0), (0.45, 0), (0.8, 0.4), (1, 1), (0.94, 1), (0.74, 0.47), (0.42, 0.12), (0, 0.12)
_CONE = (0, 0), (1, 0), (0.15, 1), (0, 1)
_ROUND = 18
_RECIPES = (
    *((_PRISM, 4, size) for size in ((1, 1, 1.4), (1, 0.6, 0.25), (1, 0.35, 1.9), (1, 0.2, 0.2), (1, 0.7, 0.6))),
    *((_PRISM, _ROUND, (1, 1, height)) for height in (0.5, 3, 12)),
    (_PRISM, 3, (1, 1, 2)),
    (_PRISM, 6, (1, 1, 1)),
    (_BALL, _ROUND, (1, 1, 2)),
    (_BALL, _ROUND, (1, 0.6, 0.9)),
    (_RING, _ROUND, (1, 1, 0.5)),
    (_BOTTLE, _ROUND, (1, 1, 5.5)),
    (_BOTTLE, _ROUND, (1, 0.6, 3)),
    (_CUP, _ROUND, (1, 1, 2.2)),
    (_BOWL, _ROUND, (1, 1, 0.7)),
    (_CONE, _ROUND, (1, 1, 2.2)),
)
"""A profile of radii and heights, the number of sides, and a stretch along each axis."""


def _turned(profile: np.ndarray, sides: int, stretch: tuple[float, float, float]) -> Mesh:
    angles = 2 * np.pi * (np.arange(sides) + 0.5) / sides
    radii, heights = profile.T[..., None]
    vertices = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), -1) * stretch
    grid = np.arange(len(profile) * sides).reshape(-1, sides)
    beside = np.roll(grid, -1, 1)
    on_axis = profile[:, 0] < 1e-9
    lower = np.stack([grid[:-1], beside[:-1], beside[1:]], -1)[~on_axis[:-1]]
    upper = np.stack([grid[:-1], beside[1:], grid[1:]], -1)[~on_axis[1:]]
    return Mesh(vertices.reshape(-1, 3), np.concatenate([lower, upper]).reshape(-1, 3))


@cache
def solids() -> tuple[Mesh, ...]:
    return tuple(_turned(np.array(profile, float), sides, stretch) for profile, sides, stretch in _RECIPES)
