"""How large a set of points is."""

from itertools import combinations

import numpy as np

from posecore.geometry.rotations import dot

_TOLERANCE = 1e-9
_MAX_ROUNDS = 100


def enclosing_ball(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The smallest sphere around the points. It is unique, so it turns with the model and keeps its symmetries."""
    origin = points[0]
    points = points - origin
    support, centre, radius = points[:1], points[0], 0.0
    for _ in range(_MAX_ROUNDS):
        squared = dot(points - centre, points - centre)
        if squared.max() <= (radius * (1 + _TOLERANCE)) ** 2:
            break
        support, centre, radius = _ball_of_few(support, points[squared.argmax()])
    return centre + origin, float(np.linalg.norm(points - centre, axis=1).max())


def _ball_of_few(support: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The smallest sphere around up to four points and a new one, which must lie on it."""
    balls = []
    for size in range(1, min(len(support), 3) + 1):
        for subset in combinations(support, size):
            edges = np.array(subset) - new
            centre = new + np.linalg.lstsq(2 * edges, dot(edges, edges), rcond=None)[0]
            radius = float(np.linalg.norm(np.vstack([support, new]) - centre, axis=1).max())
            balls.append((np.array([*subset, new]), centre, radius))
    return min(balls, key=lambda ball: ball[2])


def diameter(points: np.ndarray) -> float:
    """The largest distance between two points."""
    from scipy.spatial import KDTree

    centre, radius = enclosing_ball(points)
    points = points - centre
    reach = np.linalg.norm(points, axis=1)
    far = points[reach.argmax()]
    at_least = float(np.linalg.norm(points - far, axis=1).max())
    points = points[reach + radius >= at_least * (1 - _TOLERANCE)]
    # Lifted onto a sphere in four dimensions, the point farthest from p is the one nearest to (-p, 0) under
    # |p - q|² = |p|² + |q|² - 2 p·q, with |q|² moved into the extra coordinate.
    squared = dot(points, points)
    lifted = np.column_stack([points, np.sqrt(2 * (squared.max() - squared))])
    _, farthest = KDTree(lifted).query(np.column_stack([-points, np.zeros(len(points))]))
    return float(np.linalg.norm(points - points[farthest], axis=1).max())
