"""The loops over points, compiled by Numba. Clouds are float32 (clouds, points, 3).

Each inner loop runs over whole rows of x, y and z, with no branch, so that it is compiled to vector instructions.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

compiled = njit(cache=True, nogil=True, error_model="numpy")
_GUESSES, _SPARE = 4, 8
_BYTES_TO_BITS = np.uint64(0x0102040810204080)
"""Times a word of eight 0s and 1s, it gathers them in the top byte."""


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
    order = np.arange(size).astype(np.int32)
    for c in range(len(clouds)):
        rows = np.ascontiguousarray(clouds[c].T)
        nearest[:] = 2**31 - 1
        for step in range(1, count):
            _distances(rows, clouds[c, chosen[c, step - 1]], squared)
            most, first = np.int32(0), np.int32(size)
            for i in range(size):
                nearest[i] = min(nearest[i], bits[i])
                most = max(most, nearest[i])
            for i in range(size):
                first = min(first, order[i] if nearest[i] == most else np.int32(size))
            chosen[c, step] = first
    return chosen


@compiled
def _list_within(squared: np.ndarray, limit: np.float32, flags: np.ndarray, found: np.ndarray) -> int:
    """Put the indices of the values up to `limit` into `found`, and count them. Few are, so it works on bit masks."""
    for i in range(len(squared)):
        flags[i] = squared[i] <= limit
    words = flags.view(np.uint64)
    filled = 0
    for block in range(len(words) // 8):
        mask = np.uint64(0)
        for k in range(8):
            mask |= (words[8 * block + k] * _BYTES_TO_BITS >> np.uint64(56)) << np.uint64(8 * k)
        while mask:
            found[filled] = 64 * block + np.int64(trailing_zeros(mask))  # type: ignore[call-arg]
            filled = filled + 1
            mask = mask & (mask - np.uint64(1))
    return filled


@compiled
def _radius_holding(squared: np.ndarray, count: int, guess: float) -> tuple[np.float32, np.int32]:
    """A squared radius that holds `count` points or a few more, searched from `guess`, and how many it holds.
    Counting is a vector operation."""
    low = np.float32(-1e-30)
    high = np.float32(3e38)
    held = np.int32(len(squared))
    limit = np.float32(guess)
    for tries in range(400):
        inside = np.int32(0)
        for i in range(len(squared)):
            inside = np.int32(inside + (squared[i] <= limit))
        if inside < count:
            low = limit
        else:
            high, held = limit, inside
            if inside <= count + _SPARE:
                break
        # On a surface, the count grows with the squared radius.
        limit = np.float32(limit * (count + _SPARE / 2) / (inside + 0.5))
        if not low < limit < high or (tries > _GUESSES and high < 3e38):
            limit = np.float32(0) if low < 0 else np.float32(0.5 * (low + min(high, 8 * low + 1e-6)))
        if not low < limit < high:
            break
    return high, held


@compiled
def nearest_points(clouds: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and squared distances (clouds, queries, count) of each query's nearest points, in no order."""
    size = clouds.shape[1]
    index = np.empty((len(clouds), queries.shape[1], count), np.int64)
    distance = np.empty(index.shape, np.float32)
    squared = np.empty(size, np.float32)
    found = np.empty(size, np.int64)
    keys = np.empty(size + 32, np.int64)
    flags = np.zeros(-(-size // 64) * 64, np.uint8)
    bits = squared.view(np.int32)
    for c in range(len(clouds)):
        rows = np.ascontiguousarray(clouds[c].T)
        limit = 1.0
        for q in range(queries.shape[1]):
            _distances(rows, queries[c, q], squared)
            radius, within = _radius_holding(squared, count, limit)
            limit = np.float64(radius) * (count + _SPARE / 2) / within if 0 < radius < 3e38 else 1.0
            if within <= count + _SPARE:
                held = _list_within(squared, radius, flags, found)
            else:  # Many points are at the very same distance. They fill what the nearer ones leave.
                held = _list_within(squared, np.nextafter(np.float32(radius), np.float32(-1)), flags, found)
                for i in range(size):
                    if held < count and squared[i] == radius:
                        found[held], held = i, held + 1
            for k in range(held):
                keys[k] = np.int64(bits[found[k]]) << 32 | found[k]
            # Each pass finds the farthest that is left.
            bound = np.int64(2**63 - 1)
            padded = -(-held // 32) * 32
            keys[held:padded] = 0
            for _ in range(held - count):
                farthest = np.int64(0)
                for k in range(padded):
                    farthest = max(farthest, keys[k] if keys[k] < bound else np.int64(0))
                bound = farthest
            filled = 0
            for k in range(held):
                found[filled] = found[k]
                filled += keys[k] < bound
            for k in range(count):
                index[c, q, k], distance[c, q, k] = found[k], squared[found[k]]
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
