"""Finding a mesh's rotational symmetries.

Points are scattered over the surface. A rotation is a symmetry if it takes nearly all of the visible ones onto the
surface again, at a place of the same colour. The axes to try are the principal axes of the shape and of its colours
and, where those are not distinct (as on a cube), the best of a search over all directions.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from posecore.data.seeded import even_rows, generator
from posecore.geometry.rotations import dot, frame_around, rotation_about, sphere_directions, unit
from posecore.geometry.symmetry import Symmetry, symmetry_of_axes
from render.meshes.mesh import Mesh, area_vectors

POINTS, PROBES = 80_000, 6_000
DISTANCE_TOLERANCE = 0.012
"""In radii: a sixth of a pixel at 28x28, and under one at 128x128."""
COLOUR_TOLERANCE = 0.12
STRAY_SHARE = 0.002
"""The share of the visible surface that may fail to match."""
HIGHEST_ORDER = 128
LUMA = np.array([[0.299], [0.587], [0.114]])
_FAR = 0.12
_MOMENT_TOLERANCE = 0.06
_SEARCH_DIRECTIONS, _MOST_REFINEMENTS = 1500, 24
_ODD_ANGLES = 2 * np.pi * (np.arange(1, 8) * (np.sqrt(5) - 1) / 2 % 1)
Axes = list[tuple[np.ndarray, float]]


class _Cloud:
    def __init__(self, mesh: Mesh, colour: bool) -> None:
        vertices = mesh.unit_vertices
        areas = area_vectors(vertices, mesh.faces)
        total = np.cumsum(np.linalg.norm(areas, axis=1))
        faces = np.searchsorted(total, (np.arange(POINTS) + 0.5) / POINTS * total[-1])
        a, b = even_rows(0, "surface", np.arange(POINTS), 2).T
        weights = np.column_stack([1 - np.sqrt(a), np.sqrt(a) * (1 - b), np.sqrt(a) * b])
        self.points = np.einsum("nk,nki->ni", weights, vertices[mesh.faces[faces]])
        self.normals, self.spacing = unit(areas[faces]), float(np.sqrt(total[-1] / POINTS))
        colours = mesh.colours_at(faces, weights)
        self.colours = colours if colour else colours @ LUMA
        self.coloured = bool(np.ptp(self.colours, axis=0).max() > COLOUR_TOLERANCE)
        self.tree = KDTree(self.points, balanced_tree=False)
        self.visible = _visible(self.points, self.spacing)
        self.probes = generator(0, "probes").permutation(np.flatnonzero(self.visible))[:PROBES]


def _visible(points: np.ndarray, spacing: float) -> np.ndarray:
    """The points that are near the front from some direction."""
    cell = max(3 * spacing, 0.02)
    side = int(2.2 / cell) + 1
    visible = np.zeros(len(points), bool)
    for frame in frame_around(sphere_directions(32)[:16]):
        x, y, z = np.einsum("ij,nj->in", frame, points)
        pixel = ((x + 1.1) / cell).astype(np.int64) * side + ((y + 1.1) / cell).astype(np.int64)
        for depth in (z, -z):
            front = np.full(side * side, np.inf)
            np.minimum.at(front, pixel, depth)
            visible |= depth < front[pixel] + 1.5 * cell
    return visible


class _Search:
    """The symmetries about the centroid of the chosen points."""

    def __init__(self, cloud: _Cloud, centre: np.ndarray, moments: np.ndarray, chosen: np.ndarray | slice) -> None:
        self._cloud, self._centre, self._moments = cloud, centre, moments
        self._offsets, self._colours = cloud.points[chosen] - centre, cloud.colours[chosen]
        self.axes: Axes = []
        self.symmetry = Symmetry(centre)

    def _mismatch(self, rotations: np.ndarray, count: int, reach: float = _FAR) -> np.ndarray:
        """For each rotation and probe (rotations, count), the mismatch in units of the tolerance."""
        cloud = self._cloud
        probes = cloud.probes[:count]
        moved = (cloud.points[probes] - self._centre) @ rotations.mT + self._centre
        distance, near = cloud.tree.query(moved, 6 if count > 500 else [1], 0.5, distance_upper_bound=reach)
        near = near % POINTS
        # Close to a point, the distance from its plane tells more than the distance from the point itself.
        from_plane = np.abs(dot(moved[:, :, None] - cloud.points[near], cloud.normals[near]))
        mismatch = np.maximum(from_plane, distance - 2 * cloud.spacing).min(2).clip(0, _FAR) / DISTANCE_TOLERANCE
        if cloud.coloured:
            own, around = cloud.colours[probes], cloud.colours[near]
            outside = np.maximum(around.min(2) - own, own - around.max(2)).max(2)
            mismatch = np.maximum(mismatch, outside / COLOUR_TOLERANCE)
        return mismatch

    def _holds(self, axis: np.ndarray, angles: Sequence[float] | np.ndarray) -> bool:
        reach = DISTANCE_TOLERANCE + 3 * self._cloud.spacing
        return all(
            (self._mismatch(rotation[None], count, reach) > 1).mean() <= allowed
            for count, allowed in ((60, 0.3), (600, 0.02), (PROBES, STRAY_SHARE))
            for rotation in rotation_about(axis, np.asarray(angles))
        )

    def _order(self, axis: np.ndarray) -> float:
        if self._holds(axis, _ODD_ANGLES):
            return np.inf
        order = 1
        for prime in (n for n in range(2, HIGHEST_ORDER) if all(n % d for d in range(2, n))):
            while (wanted := order * prime) <= HIGHEST_ORDER:
                # A small turn always fits nearly; its multiples show whether it really does.
                turns = dict.fromkeys((wanted // 2, wanted // 3 + 1, wanted // 5 + 1, 1))
                if not self._holds(axis, [2 * np.pi * turn / wanted for turn in turns]):
                    break
                order = wanted
        return order

    def _known(self, rotations: np.ndarray, degrees: float) -> np.ndarray:
        return self.symmetry.error(rotations, np.broadcast_to(np.eye(3), rotations.shape)) < np.radians(degrees)

    def _consider(self, axis: np.ndarray) -> None:
        if len(self.symmetry.continuous_axes) > 1 or (order := self._order(axis)) == 1:
            return
        axes = [*self.axes, (axis * np.sign(axis[np.abs(axis).argmax()]), order)]
        larger = symmetry_of_axes(self._centre, axes)
        if larger is not None and rank(larger) > rank(self.symmetry):
            self.axes, self.symmetry = axes, larger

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
            self._consider(axis)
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
                self._consider(axis)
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


def _in_file_frame(symmetry: Symmetry, mesh: Mesh) -> Symmetry:
    centre, radius = mesh.ball
    return Symmetry(centre + radius * symmetry.centre, symmetry.continuous_axes, symmetry.rotations)


def find_symmetry(mesh: Mesh, colour: bool = True) -> Symmetry:
    """The symmetries of what can be seen of the mesh, in colour or in grey."""
    cloud = _Cloud(mesh, colour)
    found = _Search(cloud, *_surface_moments(mesh), slice(None)).run()
    if cloud.visible.mean() < 0.99:  # Hidden parts may have moved the centroid off the axes.
        seen = cloud.points[cloud.visible]
        found = max(found, _Search(cloud, seen.mean(0), np.cov(seen.T), cloud.visible).run(), key=rank)
    return _in_file_frame(found, mesh)


def surface_centroid(mesh: Mesh) -> np.ndarray:
    return _in_file_frame(Symmetry(_surface_moments(mesh)[0]), mesh).centre
