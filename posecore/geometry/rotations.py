"""Directions and rotations in NumPy. Rotations are (..., 3, 3) matrices that act on column vectors."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1 along the last axis; a zero vector stays zero."""
    length = np.sqrt(dot(vectors, vectors))[..., None]
    return vectors / np.where(length > 0, length, 1)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def _cross_matrix(vectors: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vectors[..., None, :])


def rotation_about(axis: np.ndarray | tuple[float, ...], angle: np.ndarray | float) -> np.ndarray:
    """Rodrigues' formula: turn by `angle` radians, right-handed, about `axis` (..., 3)."""
    cross = _cross_matrix(unit(np.asarray(axis, float)))
    angle = np.asarray(angle)[..., None, None]
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def rotation_from_z(directions: np.ndarray) -> np.ndarray:
    """The shortest rotation that takes +z to each unit direction (..., 3). Not defined for -z."""
    cross = _cross_matrix(np.cross((0.0, 0.0, 1.0), directions))
    return np.eye(3) + cross + cross @ cross / (1 + directions[..., 2, None, None])


def frame_around(direction: np.ndarray) -> np.ndarray:
    """A rotation whose third row is the unit vector `direction` (..., 3)."""
    first = unit(np.cross(np.eye(3)[np.abs(direction).argmin(-1)], direction))
    return np.stack([first, np.cross(direction, first), direction], -2)


def angle_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The angle in radians of the rotation from a to b. The chord form keeps its precision near zero."""
    chord = np.linalg.norm(a - b, axis=(-2, -1))
    return 2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1))


def nearest_rotation(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def sphere_directions(count: int) -> np.ndarray:
    """Unit vectors (count, 3) spread evenly, on a Fibonacci spiral."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    longitude = index * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - z**2)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), z], -1)
