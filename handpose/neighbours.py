"""The loops over points, compiled by Numba. Clouds are float32 (clouds, points, 3).

Each inner loop runs over whole rows of x, y and z, with no branch, so that it is compiled to vector instructions.
"""

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
_GUESSES = 4


@compiled
def _distances(rows: np.ndarray, point: np.ndarray, squared: np.ndarray) -> None:
    xs, ys, zs, x, y, z = rows[0], rows[1], rows[2], point[0], point[1], point[2]
    for i in range(len(squared)):
        dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
        squared[i] = dx * dx + dy * dy + dz * dz


@compiled
def farthest_points(clouds: np.ndarray, count: int) -> np.ndarray:
    """Indices (clouds, count), from point 0 on, each the farthest from those before. Every prefix is such a sample."""
    size = clouds.shape[1]
    chosen = np.zeros((len(clouds), count), np.int64)
    squared, nearest = np.empty(size, np.float32), np.empty(size, np.int32)
    bits = squared.view(np.int32)  # Floats that are not negative sort as their bits do.
    for c in range(len(clouds)):
        rows = np.ascontiguousarray(clouds[c].T)
        nearest[:] = 2**31 - 1
        for step in range(1, count):
            _distances(rows, clouds[c, chosen[c, step - 1]], squared)
            best = 0
            for i in range(size):
                nearest[i] = min(nearest[i], bits[i])
                best = max(best, (np.int64(nearest[i]) << 32) + size - i)
            chosen[c, step] = size - (best & 0xFFFFFFFF)
    return chosen


@compiled
def nearest_points(clouds: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and squared distances (clouds, queries, count) of each query's nearest points, in no order.

    In place of sorting, it searches for the radius that holds `count` points: counting is a vector operation.
    """
    size = clouds.shape[1]
    index = np.empty((len(clouds), queries.shape[1], count), np.int64)
    distance = np.empty(index.shape, np.float32)
    squared, found = np.empty(size, np.float32), np.empty(size + 1, np.int64)
    for c in range(len(clouds)):
        rows = np.ascontiguousarray(clouds[c].T)
        limit = np.float32(1)
        for q in range(queries.shape[1]):
            _distances(rows, queries[c, q], squared)
            low, high, tries = np.float32(-1e-30), np.float32(3e38), 0
            while True:
                inside = np.int32(0)
                for i in range(size):
                    inside = np.int32(inside + (squared[i] <= limit))
                if inside == count:
                    low = high = limit
                    break
                low, high = (limit, high) if inside < count else (low, limit)
                tries += 1
                # On a surface, the count grows with the squared radius.
                limit = np.float32(limit * (count + 0.5) / (inside + 0.5))
                if not low < limit < high or (tries > _GUESSES and high < 3e38):
                    limit = np.float32(0) if low < 0 else np.float32(0.5 * (low + min(high, 8 * low + 1e-6)))
                if not low < limit < high:
                    break
            filled = 0
            for i in range(size):
                found[filled] = i
                filled += squared[i] <= low
            for i in range(size):  # Points at the very same distance fill what is left.
                if filled == count:
                    break
                found[filled] = i
                filled += not (squared[i] <= low or squared[i] > high)
            for k in range(count):
                index[c, q, k], distance[c, q, k] = found[k], squared[found[k]]
            limit = high if 0 < high < 3e38 else np.float32(1)
    return index, distance


@compiled
def plane_normals(cloud: np.ndarray, neighbourhoods: np.ndarray) -> np.ndarray:
    """The unit normal, of either sign, of the plane that fits each neighbourhood (queries, count) of one cloud."""
    normals = np.empty((len(neighbourhoods), 3), np.float32)
    for q in range(len(neighbourhoods)):
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        count = neighbourhoods.shape[1]
        for i in neighbourhoods[q]:
            x, y, z = np.float64(cloud[i, 0]), np.float64(cloud[i, 1]), np.float64(cloud[i, 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        xx, xy, xz = xx - sx * sx / count, xy - sx * sy / count, xz - sx * sz / count
        yy, yz, zz = yy - sy * sy / count, yz - sy * sz / count, zz - sz * sz / count
        # The adjugate's largest eigenvector is the scatter's smallest, and squaring leaves only that one.
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy + 1e-9
        for _ in range(7):
            scale = 1 / (a + d + f) ** 2
            a, b, c, d, e, f = (
                (a * a + b * b + c * c) * scale,
                (a * b + b * d + c * e) * scale,
                (a * c + b * e + c * f) * scale,
                (b * b + d * d + e * e) * scale,
                (b * c + d * e + e * f) * scale,
                (c * c + e * e + f * f) * scale,
            )
        x, y, z = (a, b, c) if a >= max(d, f) else (b, d, e) if d >= f else (c, e, f)
        length = np.sqrt(x * x + y * y + z * z)
        normals[q, 0], normals[q, 1], normals[q, 2] = x / length, y / length, z / length
    return normals
