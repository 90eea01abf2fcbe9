"""A mesh's symmetries, with its small features counted.

The search lets a few points go unmatched, as a scan's noise needs. A hole, a lug or a mark may be as few points, but
they lie together. Those that can be seen take away the turns that do not keep them.
"""

import math
from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import rotation_about, unit
from posecore.geometry.symmetry import Symmetry
from render.meshes.mesh import Mesh
from render.meshes.topology import components
from render.models.symmetry_cloud import NEIGHBOURS, Cloud
from render.models.symmetry_search import ODD_ANGLES, Search, in_file_frame, rank, search_whole

FEWEST_POINTS = 8
SMALLEST_PIXELS = 0.75
"""The area of the smallest feature that can be seen."""
MOST_ROUNDS = 4


@dataclass(frozen=True)
class Finding:
    symmetry: Symmetry
    remark: str | None
    """On a feature that decides the matter. It follows the model's name."""


def find_symmetry(mesh: Mesh, colour: bool = True) -> Symmetry:
    """The symmetries of what can be seen of the mesh, in colour or in grey."""
    return search_symmetry(mesh, colour).symmetry


def search_symmetry(mesh: Mesh, colour: bool = True, pixels_per_radius: float = math.inf) -> Finding:
    """Features that are too small to see, when the model's radius is so many pixels, do not count."""
    cloud = Cloud(mesh, colour)
    search = search_whole(mesh, cloud)
    roughly = search.symmetry
    fewest_seen = SMALLEST_PIXELS / (cloud.spacing * pixels_per_radius) ** 2
    features = _features(cloud, search)
    if not features:
        return Finding(in_file_frame(roughly, mesh), None)

    centre, radius = mesh.ball
    place = centre + radius * cloud.points[features[0]].mean(0)
    feature = f"a small feature near ({', '.join(f'{value:.4g}' for value in place)})"
    for _ in range(MOST_ROUNDS):
        seen = [points for points in features if len(points) >= fewest_seen]
        if not seen:
            break
        _keep_turns_that_fit(cloud, search, seen)
        features = _features(cloud, search)
    if rank(search.symmetry) == rank(roughly):
        remark = (
            f"is only nearly symmetric: it has {feature}, too small to see at this size. Raise --size to have it count."
        )
    else:
        remark = f"is nearly symmetric ({roughly}), but {feature} tells its poses apart."
    return Finding(in_file_frame(search.symmetry, mesh), remark)


def _features(cloud: Cloud, search: Search) -> list[np.ndarray]:
    """The groups of points that the turns which generate the symmetry leave unmatched, largest first."""
    visible = np.flatnonzero(cloud.visible)
    features = []
    for axis, order in search.axes:
        # An odd angle moves a feature far. The smallest turn of a high order may leave it nearly in place.
        angles = ODD_ANGLES[:1] if order == np.inf else 2 * np.pi / order * np.unique([1, order // 2])
        for rotation in rotation_about(axis, angles):
            features += _groups(cloud, visible[cloud.unmatched(visible, rotation, search.centre)])
    return sorted(features, key=len, reverse=True)


def _groups(cloud: Cloud, unmatched: np.ndarray) -> list[np.ndarray]:
    if len(unmatched) < FEWEST_POINTS:
        return []
    _, near = cloud.tree.query(cloud.points[unmatched], NEIGHBOURS + 1)
    among = np.isin(near, unmatched)
    links, _ = np.nonzero(among)
    group = components(len(unmatched), links, np.searchsorted(unmatched, near[among]))
    # Where two colours meet, a thin line of points may find no match. A feature has an inside.
    with_inside = np.unique(group[among.all(1)])
    groups = (unmatched[group == label] for label in with_inside)
    return [points for points in groups if len(points) >= FEWEST_POINTS]


def _keep_turns_that_fit(cloud: Cloud, search: Search, features: list[np.ndarray]) -> None:
    """Search again among the axes that were found, and those that the features suggest."""
    axes = [axis for axis, _ in search.axes]
    if len(search.symmetry.continuous_axes):
        offsets = cloud.points[np.concatenate(features)] - search.centre
        towards = [unit(cloud.points[points].mean(0) - search.centre) for points in features[:4]]
        axes += [*towards, *np.linalg.eigh(offsets.T @ offsets)[1].T]
    elif search.axes:
        # A rotation's axis is the direction that it leaves in place.
        axes += list(np.linalg.svd(search.symmetry.rotations[1:] - np.eye(3))[2][:, -1])
    search.start_again(np.union1d(search.marks, np.concatenate(features)))
    tried: list[np.ndarray] = []
    for axis in axes:
        if all(abs(axis @ earlier) < 0.99999 for earlier in tried):
            tried.append(axis)
            search.consider(axis)
