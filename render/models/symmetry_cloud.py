"""Points on a mesh's surface, and how well a rotation puts them on it again."""

import numpy as np

from posecore.data.seeded import generator
from posecore.geometry.rotations import dot, frame_around, sphere_directions, unit
from render.meshes.brightness import LUMA
from render.meshes.mesh import Mesh, area_vectors
from render.meshes.scattering import scatter
from render.meshes.transparency import FAINTEST

POINTS, PROBES = 80_000, 6_000
DISTANCE_TOLERANCE = 0.012
"""In radii: a sixth of a pixel at 28x28, and under one at 128x128."""
COLOUR_TOLERANCE = 0.12
PLAINLY_APART = 1.5
"""In tolerances. Between 1 and this, a mismatch may come from how a curve was cut into faces."""
NEIGHBOURS = 6
FAR = 0.12
"""In radii. Larger distances count as this."""


class Cloud:
    """Inside the unit sphere. What is cut out has no points."""

    def __init__(self, mesh: Mesh, colour: bool) -> None:
        from scipy.spatial import KDTree

        count = POINTS
        if mesh.alpha_cutoff is not None:
            share = np.mean(mesh.opacity_at(*scatter(mesh, PROBES)) >= FAINTEST)
            count = int(POINTS / max(float(share), 0.1))
        faces, weights = scatter(mesh, count)
        opacity = mesh.opacity_at(faces, weights)
        there = opacity >= FAINTEST
        if there.sum() > NEIGHBOURS:
            faces, weights, opacity = faces[there], weights[there], opacity[there]

        vertices = mesh.unit_vertices
        areas = area_vectors(vertices, mesh.faces)
        self.points = np.einsum("nk,nki->ni", weights, vertices[mesh.faces[faces]])
        self.normals = unit(areas[faces])
        self.spacing = float(np.sqrt(np.linalg.norm(areas, axis=1).sum() / count))
        self.reach = PLAINLY_APART * DISTANCE_TOLERANCE + 3 * self.spacing
        """No farther point can be a match."""
        colours = mesh.colours_at(faces, weights)
        self.colours = colours if colour else colours @ LUMA
        if mesh.alpha_cutoff is not None:
            self.colours = np.column_stack([self.colours, opacity])
        self.coloured = bool(np.ptp(self.colours, axis=0).max() > COLOUR_TOLERANCE)
        self.tree = KDTree(self.points, balanced_tree=False)
        if self.coloured and self._on_twin_faces(np.arange(0, len(faces), 40)).any():
            # Each side of a sheet is moved out, or its points would lie among those of the other side's colour.
            twins = self._on_twin_faces(np.arange(len(faces)))
            self.points[twins] += 2 * self.spacing * self.normals[twins]
            self.tree = KDTree(self.points, balanced_tree=False)
        self.visible = _visible(self.points, self.spacing, opacity > 0.9)
        self.probes = generator(0, "probes").permutation(np.flatnonzero(self.visible))[:PROBES]

    def _on_twin_faces(self, chosen: np.ndarray) -> np.ndarray:
        """Whether each chosen point lies back to back with a surface of another colour."""
        _, near = self.tree.query(self.points[chosen], min(3 * NEIGHBOURS, len(self.points)))
        normals = self.normals[chosen, None]
        opposite = dot(self.normals[near], normals) < -0.99
        in_plane = np.abs(dot(self.points[near] - self.points[chosen, None], normals)) < 1e-4
        different = np.abs(self.colours[near] - self.colours[chosen, None]).max(2) > COLOUR_TOLERANCE
        return (opposite & in_plane & different).any(1)

    def mismatch(
        self, chosen: np.ndarray, rotations: np.ndarray, centre: np.ndarray, neighbours: int, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """In shape and in colour, for each rotation and chosen point, in units of the tolerances."""
        moved = (self.points[chosen] - centre) @ rotations.mT + centre
        distance, near = self.tree.query(moved, range(1, neighbours + 1), 0.5, distance_upper_bound=reach)
        near = near % len(self.points)
        # Close to a point, the distance from its plane tells more than the distance from the point itself.
        from_plane = np.abs(dot(moved[:, :, None] - self.points[near], self.normals[near]))
        shape = np.maximum(from_plane, distance - 2 * self.spacing).min(2).clip(0, FAR) / DISTANCE_TOLERANCE
        if not self.coloured:
            return shape, np.zeros_like(shape)
        own, around = self.colours[chosen], self.colours[near]
        return shape, np.maximum(around.min(2) - own, own - around.max(2)).max(2) / COLOUR_TOLERANCE

    def unmatched(self, chosen: np.ndarray, rotation: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Whether a rotation takes each chosen point plainly off the surface, or to another colour."""
        result = np.ones(len(chosen), bool)
        for neighbours in (1, NEIGHBOURS):  # The nearest alone settles most points, and is quicker to find.
            shape, colour = self.mismatch(chosen[result], rotation[None], centre, neighbours, self.reach)
            result[result] = np.maximum(shape, colour)[0] > PLAINLY_APART
        return result


def _visible(points: np.ndarray, spacing: float, opaque: np.ndarray) -> np.ndarray:
    """The points that no opaque ones hide from every direction."""
    cell = max(3 * spacing, 0.02)
    side = int(2.2 / cell) + 1
    visible = np.zeros(len(points), bool)
    for frame in frame_around(sphere_directions(32)[:16]):
        x, y, z = np.einsum("ij,nj->in", frame, points)
        pixel = ((x + 1.1) / cell).astype(np.int64) * side + ((y + 1.1) / cell).astype(np.int64)
        for depth in (z, -z):
            front = np.full(side * side, np.inf)
            np.minimum.at(front, pixel, np.where(opaque, depth, np.inf))
            visible |= depth < front[pixel] + 1.5 * cell
    return visible
