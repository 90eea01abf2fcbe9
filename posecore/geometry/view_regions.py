"""Classes for a single model: regions of viewing direction."""

import numpy as np

from posecore.geometry.rotations import dot, unit
from posecore.geometry.symmetry import Symmetry

_ROUNDS = 30


def _closeness(directions: np.ndarray, centres: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    return dot(symmetry.alike_directions(directions, centres), centres)


def region_of(directions: np.ndarray, centres: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """The nearest centre to each direction. Directions that look alike share a region."""
    return _closeness(directions, centres, symmetry).argmax(1)


def region_centres(directions: np.ndarray, count: int, symmetry: Symmetry) -> np.ndarray:
    """Centres (count, 3) that divide the directions into compact regions: k-means, from farthest points."""
    centres, nearness = directions[:1], np.full(len(directions), -1.0)
    while len(centres) < count:
        nearness = np.maximum(nearness, _closeness(directions, centres[-1:], symmetry)[:, 0])
        centres = np.vstack([centres, directions[nearness.argmin()]])
    for _ in range(_ROUNDS):
        alike = symmetry.alike_directions(directions, centres)
        members = dot(alike, centres).argmax(1)[:, None] == np.arange(count)
        centres = unit(np.einsum("nk,nki->ki", members, alike) + 1e-9 * centres)
    return centres
