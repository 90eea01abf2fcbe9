"""What placing a body needs to know of it: its convex hull, and the ways in which it can lie on a table."""

from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import dot, sphere_directions
from render.meshes.mesh import area_vectors

OUTLINE_DIRECTIONS = 400
THINNEST = 0.004
"""In radii. A sheet lies this far above the table, so that it is not drawn into it."""
UPRIGHT_SHARE = 0.5


@dataclass(frozen=True)
class Shape:
    """Of a unit model."""

    outline: np.ndarray
    """(points, 3): the outermost vertices."""
    downs: np.ndarray
    """(poses, 3): the direction of gravity in each stable pose."""
    heights: np.ndarray
    """(poses,): of the origin above the table."""
    probabilities: np.ndarray


def shape_of(unit_vertices: np.ndarray, faces: np.ndarray, up: np.ndarray | None = None) -> Shape:
    """With `up`, the stable pose that is nearest to upright is the usual one."""
    columns = np.ascontiguousarray(unit_vertices.T)
    outermost = np.unique([(direction @ columns).argmax() for direction in sphere_directions(OUTLINE_DIRECTIONS)])
    outline = unit_vertices[outermost]
    # Meshes are often open and have no volume, so the mass is taken to lie in the surface.
    areas = np.linalg.norm(area_vectors(unit_vertices, faces), axis=1)
    centre_of_mass = np.average(unit_vertices[faces].mean(1), 0, areas)
    downs, shares = stable_poses(outline - centre_of_mass)
    # People stand things up in ways in which they would seldom fall, so the rare poses are made less rare.
    probabilities = np.sqrt(shares) / np.sqrt(shares).sum()
    if up is not None:
        probabilities *= 1 - UPRIGHT_SHARE
        probabilities[dot(downs, up).argmin()] += UPRIGHT_SHARE
    heights = np.array([max((down @ columns).max(), THINNEST) for down in downs])
    return Shape(outline, downs, heights, probabilities)


def stable_poses(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outward normals of the hull's faces on which it rests with its mass at the origin, and the share of all
    drops that end on each. A drop lands on a face by its solid angle, and topples until its mass is above one."""
    from scipy.spatial import ConvexHull

    if len(points) < 4 or np.linalg.matrix_rank(points, 1e-6) < 3:
        normal = np.linalg.svd(points)[2][-1]
        return np.array([normal, -normal]), np.array([0.5, 0.5])
    hull = ConvexHull(points)
    normals, heights, corners = hull.equations[:, :3], -hull.equations[:, 3], points[hull.simplices]
    # Where gravity meets each face's plane, as weights of its corners. A negative one says which edge it tips over.
    weights = (np.linalg.pinv(corners.mT) @ (normals * heights[:, None])[..., None])[..., 0]
    own = np.arange(len(normals))
    ends_on = np.where(weights.min(1) >= -1e-9, own, hull.neighbors[own, weights.argmin(1)])
    for _ in range(len(own).bit_length()):
        ends_on = ends_on[ends_on]

    a, b, c = (corners / np.linalg.norm(corners, axis=2, keepdims=True)).transpose(1, 0, 2)
    solid_angles = 2 * np.arctan2(np.abs(dot(a, np.cross(b, c))), 1 + dot(a, b) + dot(b, c) + dot(c, a))
    shares = np.bincount(ends_on, solid_angles, len(own)) / solid_angles.sum()
    likely = shares > 0.1 / len(own)
    return normals[likely], shares[likely]
