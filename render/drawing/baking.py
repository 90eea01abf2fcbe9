"""Giving a simplified mesh the look of the full one.

Both are drawn from all round. Each pixel pairs a point on a coarse triangle with the normal and colour that the full
mesh shows there, and a least-squares fit gives the vertex values that reproduce those best. Looking, in place of
searching for nearest points, keeps the two sides of a thin wall apart and ignores what is hidden.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import dot, frame_around, sphere_directions
from render.gl.context import Context
from render.gl.rasteriser import Drawing, LoadedSurface, Rasteriser
from render.meshes.mesh import area_vectors
from render.meshes.surface import Surface

VIEWS = 24
LARGEST_GAP = 0.1
"""Pixels whose two depths differ by more, in radii, show different parts of the model."""
SMOOTHING, ANCHORING = 0.02, 0.02
"""In pixels' worth of weight: they decide only the vertices that no view shows."""
ITERATIONS = 25


class Baker:
    def __init__(self, context: Context, full: LoadedSurface, image_side: int) -> None:
        side = int(np.clip(3 * image_side, 96, 320))
        camera = Camera.centred(side, side)
        self._rasteriser = Rasteriser(context, camera)
        self._rotations = frame_around(sphere_directions(VIEWS))
        self._poses = np.dstack([self._rotations, np.tile((0, 0, camera.fitting_distance), (VIEWS, 1))])
        seen = self._rasteriser.layers([Drawing(full, self._poses)])
        self._pixels = np.nonzero(seen[..., 3])
        self._depth = seen[..., 3][self._pixels]
        self._wanted = np.einsum("ni,nij->nj", seen[self._pixels][:, :3], self._rotations[self._pixels[0]])
        if "COLOURS" in full.defines:
            albedo = self._rasteriser.layers([Drawing(full, self._poses)], "ALBEDO")
            self._wanted = np.hstack([self._wanted, albedo[self._pixels][:, :3]])

    def bake(self, coarse: Surface) -> Surface:
        face, weights, paired = self._locate(coarse)
        corners, wanted = coarse.faces[face].astype(np.int64), self._wanted[paired]
        # The shader turns the normal round on a back face, so the fit must turn it the other way.
        view = self._pixels[0][paired]
        to_camera = -self._poses[view, 2, 3, None] * self._rotations[view, 2] - coarse.positions[corners[:, 0]]
        wanted[dot(area_vectors(coarse.positions, coarse.faces)[face], to_camera) < 0, :3] *= -1

        vertices = len(coarse.positions)
        rows = np.arange(len(face) + 1) * 3
        blend = sparse.csr_array((weights.ravel(), corners.ravel(), rows), (len(face), vertices))
        ends = coarse.faces[:, [0, 1, 1, 2, 2, 0]].ravel().astype(np.int64)
        edges = sparse.csr_array(
            (np.tile((1.0, -1.0), len(ends) // 2), ends, np.arange(0, len(ends) + 1, 2)), (len(ends) // 2, vertices)
        )
        mean_colour = wanted[:, 3:].sum(0) / max(len(wanted), 1)
        prior = np.hstack([coarse.normals, np.tile(mean_colour, (vertices, 1))])
        system = blend.T @ blend + SMOOTHING * (edges.T @ edges) + ANCHORING * sparse.eye_array(vertices)
        values = _solve(system.tocsr(), blend.T @ wanted + ANCHORING * prior, prior).astype(np.float32)
        colours = values[:, 3:] if values.shape[1] > 3 else None
        return replace(coarse, normals=values[:, :3], colours=colours, averaged=True)

    def _locate(self, coarse: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Face and barycentric weights under the pixels that show the same part of both meshes, and those pixels."""
        corners, count = coarse.faces.ravel(), len(coarse.faces)
        marks = np.column_stack([np.tile(np.eye(3)[:, :2], (count, 1)), np.arange(count).repeat(3)])
        loose = np.arange(3 * count).reshape(-1, 3)
        marked = Surface(coarse.positions[corners], coarse.normals[corners], loose, coarse.batches, marks)
        drawing = Drawing(LoadedSurface(self._rasteriser.context, marked), self._poses, cull=True)
        seen = self._rasteriser.layers([drawing], "ALBEDO")[self._pixels]
        paired = np.abs(seen[:, 3] - self._depth) < LARGEST_GAP
        first, second, face, _ = seen[paired].T
        weights = np.column_stack([first, second, 1 - first - second]).clip(0, 1).astype(np.float64)
        return np.rint(face).astype(np.int64).clip(0, count - 1), weights, paired


def _solve(system: sparse.csr_array, targets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Conjugate gradients on all columns at once. Unlike SciPy's it calls no BLAS, whose rounding depends on the
    number of threads; shards must arrive at the same bits."""
    diagonal = system.diagonal()[:, None]
    residual = targets - system @ values
    direction, previous = np.zeros_like(values), np.ones(values.shape[1])
    for _ in range(ITERATIONS):
        progress = (residual**2 / diagonal).sum(0) + 1e-30
        direction = residual / diagonal + progress / previous * direction
        moved = system @ direction
        step = progress / ((direction * moved).sum(0) + 1e-30)
        values, residual, previous = values + step * direction, residual - step * moved, progress
    return values
