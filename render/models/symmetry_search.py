"""Finding the rotations under which a mesh as a whole looks the same. symmetry_features.py then looks closer.

Points are scattered over the surface. A rotation is a symmetry if it takes nearly all of the visible ones onto the
surface again, at a place of the same colour. The axes to try are the principal axes of the shape and of its colours
and, where those are not distinct (as on a cube), the best of a search over all directions.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from posecore.geometry.rotations import frame_around, rotation_about, sphere_directions, unit
from posecore.geometry.symmetry import Symmetry, symmetry_of_axes
from render.meshes.mesh import Mesh
from render.models.symmetry_cloud import FAR, NEIGHBOURS, PROBES, Cloud

STRAY_SHARE = 0.002
"""The share of the visible surface that may fail to match."""
MARK_SHARE = 0.03
HIGHEST_ORDER = 128
_MOMENT_TOLERANCE = 0.06
_SEARCH_DIRECTIONS, _MOST_REFINEMENTS = 1500, 24
ODD_ANGLES = 2 * np.pi * (np.arange(1, 8) * (np.sqrt(5) - 1) / 2 % 1)
Axes = list[tuple[np.ndarray, float]]


class Search:
    """The symmetries about the centroid of the chosen points."""

    def __init__(self, cloud: Cloud, centre: np.ndarray, moments: np.ndarray, chosen: np.ndarray | slice) -> None:
        self._cloud = cloud
        self.centre = centre
        self._moments = moments
        self._offsets = cloud.points[chosen] - centre
        self._colours = cloud.colours[chosen]
        self.axes: Axes = []
        self.symmetry = Symmetry(centre)
        self.marks = np.empty(0, int)
        """Points of small features. A symmetry must find a match for nearly all of these too."""

    def _mismatch(self, rotations: np.ndarray, count: int, reach: float = FAR) -> np.ndarray:
        """For each rotation and probe (rotations, count), the mismatch in units of the tolerance."""
        neighbours = NEIGHBOURS if count > 500 else 1
        probes = self._cloud.probes[:count]
        return np.maximum(*self._cloud.mismatch(probes, rotations, self.centre, neighbours, reach))

    def _holds(self, axis: np.ndarray, angles: Sequence[float] | np.ndarray) -> bool:
        rotations = rotation_about(axis, np.asarray(angles))
        if len(self.marks) and any(
            self._cloud.unmatched(self.marks, rotation, self.centre).mean() > MARK_SHARE for rotation in rotations
        ):
            return False
        return all(
            (self._mismatch(rotation[None], count, self._cloud.reach) > 1).mean() <= allowed
            for count, allowed in ((60, 0.3), (600, 0.02), (PROBES, STRAY_SHARE))
            for rotation in rotations
        )

    def _order(self, axis: np.ndarray) -> float:
        if self._holds(axis, ODD_ANGLES):
            return np.inf
        order = 1
        for prime in (n for n in range(2, HIGHEST_ORDER) if all(n % d for d in range(2, n))):
            while order * prime <= HIGHEST_ORDER:
                wanted = order * prime
                # A small turn always fits nearly; its multiples show whether it really does.
                turns = dict.fromkeys((wanted // 2, wanted // 3 + 1, wanted // 5 + 1, 1))
                if not self._holds(axis, [2 * np.pi * turn / wanted for turn in turns]):
                    break
                order = wanted
        return order

    def _known(self, rotations: np.ndarray, degrees: float) -> np.ndarray:
        return self.symmetry.error(rotations, np.broadcast_to(np.eye(3), rotations.shape)) < np.radians(degrees)

    def consider(self, axis: np.ndarray) -> None:
        """Add the turns about an axis that hold, if they make the symmetry larger."""
        if len(self.symmetry.continuous_axes) > 1:
            return
        order = self._order(axis)
        if order == 1:
            return
        axes = [*self.axes, (axis * np.sign(axis[np.abs(axis).argmax()]), order)]
        larger = symmetry_of_axes(self.centre, axes)
        if larger is not None and rank(larger) > rank(self.symmetry):
            self.axes, self.symmetry = axes, larger

    def start_again(self, marks: np.ndarray) -> None:
        self.axes = []
        self.symmetry = Symmetry(self.centre)
        self.marks = marks

    def _principal_axes(self) -> Iterator[np.ndarray]:
        values, vectors = np.linalg.eigh(self._moments)
        # The most distinct axis first: where two moments are equal, their axes are arbitrary.
        yield from vectors.T[[0, 1, 2] if values[1] - values[0] > values[2] - values[1] else [2, 1, 0]]
        if self._cloud.coloured:
            for weight in (self._colours - self._colours.mean(0)).T:
                weighted = self._offsets * weight[:, None]
                yield unit(weighted.mean(0) + 1e-12)
                yield from np.linalg.eigh(np.einsum("ni,nj->ij", weighted, self._offsets))[1].T

    def _refine(self, axis: np.ndarray, angle: float) -> np.ndarray:
        around = np.linspace(0, 2 * np.pi, 6, endpoint=False)
        step = np.radians(3.0)
        for _ in range(24):
            ring = np.column_stack([np.cos(around), np.sin(around)]) @ frame_around(axis)[:2]
            trials = unit(np.vstack([axis, axis + step * ring]))
            best = np.square(self._mismatch(rotation_about(trials, angle), 400).clip(0, 4)).mean(1).argmin()
            axis, step = trials[best], step if best else step / 2
            if step < np.radians(0.02):
                break
        return axis

    def run(self) -> Symmetry:
        for axis in self._principal_axes():
            self.consider(axis)
        values = np.linalg.eigvalsh(self._moments)
        if len(self.symmetry.continuous_axes) or np.diff(values).min() > _MOMENT_TOLERANCE * values[2]:
            return self.symmetry

        # Every other group has a turn of a half, a third or a fifth, and a symmetry keeps the moments.
        directions = np.tile(sphere_directions(2 * _SEARCH_DIRECTIONS)[:_SEARCH_DIRECTIONS], (3, 1))
        angles = np.repeat(2 * np.pi / np.array([2, 3, 5]), _SEARCH_DIRECTIONS)
        turns = rotation_about(directions, angles)
        change = np.abs(turns @ self._moments @ turns.mT - self._moments).max((1, 2))
        open_ = np.flatnonzero(change < 2 * _MOMENT_TOLERANCE * values[2])
        open_ = open_[np.argsort(self._mismatch(turns[open_], 24).mean(1))[:300]]
        open_ = open_[np.argsort(self._mismatch(turns[open_], 200).mean(1))]
        failures = 0
        for _ in range(_MOST_REFINEMENTS):
            open_ = open_[~self._known(turns[open_], 8)]
            if not len(open_) or failures == 5:
                break
            before, best = self.symmetry, open_[0]
            axis = self._refine(directions[best], angles[best])
            if self._holds(axis, [angles[best]]):
                self.consider(axis)
            failures = failures + 1 if self.symmetry is before else 0
            open_ = open_[np.abs(directions[open_] @ directions[best]) < np.cos(np.radians(8))]
        return self.symmetry


def rank(symmetry: Symmetry) -> tuple[int, int]:
    return len(symmetry.continuous_axes), len(symmetry.rotations)


def _surface_moments(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The exact centroid and covariance of the surface, inside the unit sphere."""
    corners, weight = mesh.unit_vertices[mesh.faces], mesh.face_areas
    weight = weight / weight.sum()
    centre = np.einsum("f,fki->i", weight, corners) / 3
    corners = corners - centre
    terms = np.concatenate([corners, corners.sum(1, keepdims=True)], 1)
    return centre, np.einsum("fki,fkj->ij", terms * weight[:, None, None], terms) / 12


def in_file_frame(symmetry: Symmetry, mesh: Mesh) -> Symmetry:
    centre, radius = mesh.ball
    return Symmetry(centre + radius * symmetry.centre, symmetry.continuous_axes, symmetry.rotations)


def search_whole(mesh: Mesh, cloud: Cloud) -> Search:
    """The finished search that found most."""
    searches = []
    if mesh.alpha_cutoff is None:
        searches.append(Search(cloud, *_surface_moments(mesh), slice(None)))
    if not searches or cloud.visible.mean() < 0.99:  # Hidden or cut-out parts may have moved the centroid off the axes.
        seen = cloud.points[cloud.visible]
        searches.append(Search(cloud, seen.mean(0), np.cov(seen.T), cloud.visible))
    return max(searches, key=lambda search: rank(search.run()))


def surface_centroid(mesh: Mesh) -> np.ndarray:
    return in_file_frame(Symmetry(_surface_moments(mesh)[0]), mesh).centre
