"""Giving a simplified mesh the shape and the look of the full one.

Both are drawn from all round. Each pixel pairs a point on a coarse triangle with the point, normal and colour that the
full mesh shows there, and least-squares fits give the vertex values that reproduce those best. Looking, in place of
searching for nearest points, keeps the two sides of a thin wall apart and ignores what is hidden.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import dot, sphere_directions, unit
from render.drawing.full_surface import FullSurface, views_from_all_round
from render.gl.context import Context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface, eyes
from render.meshes.mesh import NO_TEXTURE, area_vectors
from render.meshes.surface import Sides, Surface, build_surface

LARGEST_GAP = 0.1
"""Pixels whose two depths differ by more, in radii, show different parts of the model."""
LARGEST_PULL = 0.04
"""In radii. Only points that are this near to a face's plane move it."""
STIFFNESS, SMOOTHING, ANCHORING = 4.0, 0.5, 0.02
"""In pixels' worth of weight: they decide only the vertices that few views show."""
ITERATIONS = 15
HOLE_VIEWS = 200


@dataclass(frozen=True)
class _Pairs:
    """The pixels that show the same part of both meshes."""

    pixels: np.ndarray
    """Among those that show the full mesh."""
    faces: np.ndarray
    weights: np.ndarray


class Baker:
    def __init__(self, context: Context, full: FullSurface, image_side: int) -> None:
        side = int(np.clip(3 * image_side, 96, 320))
        camera = Camera.centred(side, side)
        self._rasteriser = Rasteriser(context, camera)
        self._poses = views_from_all_round(camera)
        seen = full.labels(self._rasteriser, self._poses, normals=True)
        assert seen.normals is not None
        self._pixels = np.flatnonzero(seen.depth)
        self._depth = seen.depth.take(self._pixels)
        view, row, column = np.unravel_index(self._pixels, seen.depth.shape)
        rotations = self._poses[view, :, :3]
        rays = camera.rays(np.column_stack([column, row]))
        self._rays = np.einsum("ni,nij->nj", rays, rotations)
        self._points = eyes(self._poses)[view] + self._rays * (self._depth / rays[:, 2])[:, None]
        self._wanted = np.einsum("ni,nij->nj", self._at_pixels(seen.normals).astype(float), rotations)
        if full.loaded.coloured:
            albedo = self._rasteriser.layers([Drawing(full.loaded, self._poses)], "ALBEDO")
            self._wanted = np.hstack([self._wanted, self._at_pixels(albedo)[:, :3]])

    def _at_pixels(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(-1, images.shape[-1]).take(self._pixels, 0)

    def bake(self, vertices: np.ndarray, faces: np.ndarray) -> Surface:
        """Every corner gets a vertex of its own. That costs little to draw, and lets the fit follow creases."""
        coarse = build_surface(self._fit_shape(vertices, faces), faces)
        corners = coarse.faces.ravel()
        face_normals = unit(area_vectors(coarse.positions, coarse.faces))
        pairs = self._locate(coarse.positions, coarse.faces)
        wanted = self._wanted[pairs.pixels]
        # The shader turns the normal round on a back face, so the fit must turn it the other way.
        wanted[dot(face_normals[pairs.faces], self._rays[pairs.pixels]) > 0, :3] *= -1
        mean_colour = wanted[:, 3:].sum(0) / max(len(wanted), 1)
        prior = np.hstack([face_normals, np.tile(mean_colour, (len(face_normals), 1))])
        values = _fit_corners(pairs, wanted, prior).reshape(len(corners), -1).astype(np.float32)
        return replace(
            coarse,
            positions=coarse.positions[corners],
            faces=np.arange(len(corners), dtype=np.uint32).reshape(-1, 3),
            normals=values[:, :3],
            colours=values[:, 3:] if values.shape[1] > 3 else None,
            averaged=True,
        )

    def _fit_shape(self, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Move the vertices so that the faces' planes pass through the points of the full mesh that they stand for."""
        from scipy import sparse

        pairs = self._locate(vertices, faces)
        normals = unit(area_vectors(vertices, faces))
        heights = dot(normals, vertices[faces[:, 0]])
        gaps = dot(self._points[pairs.pixels], normals[pairs.faces]) - heights[pairs.faces]
        near = np.abs(gaps) < LARGEST_PULL
        products, sums = _sums_by_face(pairs.faces[near], pairs.weights[near], gaps[near, None], len(faces))

        # A face's rise at a corner is the move of that vertex along the face's normal.
        size = vertices.size
        unknowns = 3 * faces.astype(np.int64)[:, :, None] + np.arange(3)
        blocks = np.einsum("fab,fi,fj->faibj", products, normals, normals)
        rows, columns = np.broadcast_arrays(unknowns[:, :, :, None, None], unknowns[:, None, None])
        system = sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (size, size))
        targets = np.bincount(unknowns.ravel(), (sums * normals[:, None]).ravel(), size)
        return vertices + _solve(system + STIFFNESS * sparse.eye_array(size), targets).reshape(-1, 3)

    def _locate(self, vertices: np.ndarray, faces: np.ndarray) -> _Pairs:
        count = len(faces)
        marks = np.column_stack([np.tile(np.eye(3)[:, :2], (count, 1)), np.arange(count).repeat(3)])
        corners = vertices[faces.ravel()]
        batches = np.array([[0, count, NO_TEXTURE, Sides.BOTH]])
        marked = Surface(corners, corners, np.arange(3 * count).reshape(-1, 3), batches, marks)
        drawing = Drawing(LoadedSurface(self._rasteriser.context, marked), self._poses)
        seen = self._at_pixels(self._rasteriser.layers([drawing], "ALBEDO"))
        paired = np.flatnonzero(np.abs(seen[:, 3] - self._depth) < LARGEST_GAP)
        first, second, face, _ = seen.take(paired, 0).T
        weights = np.column_stack([first, second, 1 - first - second]).clip(0, 1).astype(np.float64)
        return _Pairs(paired, np.rint(face).astype(np.int64).clip(0, count - 1), weights)


def with_open_views(context: Context, surface: Surface, image_side: int) -> Surface:
    """Find by looking where the holes show back faces. Their planes alone cannot tell that the body hides them."""
    side = int(np.clip(image_side, 32, 96))
    camera = Camera.centred(side, side)
    rasteriser, poses = Rasteriser(context, camera), views_from_all_round(camera, HOLE_VIEWS)
    fronts = surface.batches.copy()
    fronts[:, 3] = Sides.FRONT
    both, front = (
        rasteriser.labels([Drawing(LoadedSurface(context, each), poses)], False).depth
        for each in (surface, replace(surface, batches=fronts))
    )
    pixels_lost = (np.abs(both - front) > 1e-3).sum((1, 2)) * (image_side / side) ** 2
    nearest = np.einsum("ki,ni->kn", sphere_directions(HOLE_VIEWS), eyes(poses)).argmax(1)
    return replace(surface, openings=None, open_views=pixels_lost[nearest] > 1)


def _sums_by_face(
    faces: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of fitting each face's corners to `values`: (count, 3, 3) and (count, 3, columns)."""
    columns = np.ascontiguousarray(np.hstack([weights, values]).T)
    sums = np.array([[np.bincount(faces, weight * column, count) for column in columns] for weight in columns[:3]])
    sums = sums.transpose(2, 0, 1)
    return sums[..., :3], sums[..., 3:]


def _fit_corners(pairs: _Pairs, wanted: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The values (faces, 3, columns) at the corners. `prior` (faces, columns) is for faces that no pixel shows."""
    products, sums = _sums_by_face(pairs.faces, pairs.weights, wanted, len(prior))
    system = products + SMOOTHING * (np.eye(3) - 1 / 3) + ANCHORING * np.eye(3)
    return np.linalg.solve(system, sums + ANCHORING * prior[:, None])


def _solve(system: Any, targets: np.ndarray) -> np.ndarray:
    """Conjugate gradients on a sparse system. Unlike SciPy's it calls no BLAS, whose rounding depends on the number of
    threads; shards must arrive at the same bits."""
    diagonal = system.diagonal()
    values, direction = np.zeros((2, len(targets)))
    residual = targets
    previous = 1.0
    for _ in range(ITERATIONS):
        progress = (residual**2 / diagonal).sum() + 1e-30
        direction = residual / diagonal + progress / previous * direction
        moved = system @ direction
        step = progress / ((direction * moved).sum() + 1e-30)
        values = values + step * direction
        residual = residual - step * moved
        previous = progress
    return values
