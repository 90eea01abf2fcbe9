"""Cutting polygons into triangles."""

import mapbox_earcut
import numpy as np

from posecore.geometry.rotations import dot, frame_around, unit


def triangulate(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corner indices (triangles, 3) and the polygon of each. `points` has a row for every corner."""
    starts = np.cumsum(sizes) - sizes
    triangles, owners = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        which = np.flatnonzero(sizes == size)
        fan = np.column_stack([np.zeros(size - 2, np.int64), np.arange(1, size - 1), np.arange(2, size)])
        if size > 3:
            ring = points[starts[which, None] + np.arange(size)] - points[starts[which], None]
            slices = np.cross(ring[:, 1:-1], ring[:, 2:])
            normals = unit(slices.sum(1))
            # A fan is right unless one of its slices faces backwards. Those polygons are concave.
            concave = (dot(slices, normals[:, None]) < 0).any(1)
            flat = ring[concave] @ frame_around(normals[concave])[:, :2].mT
            for polygon, outline in zip(which[concave], flat, strict=True):
                ears = mapbox_earcut.triangulate_float64(outline, np.array([size], np.uint32)).reshape(-1, 3)
                triangles.append(starts[polygon] + ears.astype(np.int64))
                owners.append(np.full(len(ears), polygon))
            which = which[~concave]
        triangles.append((starts[which, None, None] + fan).reshape(-1, 3))
        owners.append(np.repeat(which, size - 2))
    return np.concatenate(triangles), np.concatenate(owners)


def cut_twins_alike(
    points: np.ndarray, sizes: np.ndarray, looks: np.ndarray, triangles: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give a polygon that lies on an earlier one, and looks different, that one's diagonals.

    Only triangles that share all their corners are known as the front and back of one sheet. `looks` has a row for
    each polygon; the other arguments and the results are those of `triangulate`.
    """
    starts = np.cumsum(sizes) - sizes
    places = _hashes(points)
    for size in np.unique(sizes[sizes > 3]):
        which = np.flatnonzero(sizes == size)
        rings = starts[which, None] + np.arange(size)
        _, first, alike = np.unique(places[rings].sum(1), return_index=True, return_inverse=True)
        is_twin = ~np.isclose(looks[which], looks[which[first[alike]]]).all(1)
        if not is_twin.any():
            continue
        twins, originals = which[is_twin], which[first[alike]][is_twin]
        twin_rings, original_rings = rings[is_twin], rings[first[alike]][is_twin]
        # For each corner of an original, the corner of its twin in the same place.
        rank = np.argsort(np.argsort(places[original_rings], 1), 1)
        matching = np.take_along_axis(np.argsort(places[twin_rings], 1), rank, 1)
        runs_backwards = (matching[:, 1] - matching[:, 0]) % size == size - 1

        counts = np.bincount(owners, minlength=len(sizes))
        rows = np.argsort(owners, kind="stable")[
            ragged_index((np.cumsum(counts) - counts)[originals], counts[originals])
        ]
        pair = np.repeat(np.arange(len(twins)), counts[originals])
        within_original = triangles[rows] - starts[originals[pair], None]
        copies = starts[twins[pair], None] + matching[pair[:, None], within_original]
        copies = np.where(runs_backwards[pair, None], copies[:, ::-1], copies)
        kept = ~np.isin(owners, twins)
        triangles, owners = np.concatenate([triangles[kept], copies]), np.concatenate([owners[kept], twins[pair]])
    return triangles, owners


def ragged_index(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges start to start + size, one after the other."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def _hashes(points: np.ndarray) -> np.ndarray:
    """A number for each point that is the same only for the same place."""
    hashes = np.zeros(len(points), np.uint64)
    without_negative_zero = points + 0.0
    for bits in without_negative_zero.view(np.uint64).T:
        hashes = (hashes ^ bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
