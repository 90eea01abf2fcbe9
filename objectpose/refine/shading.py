"""How a drawn model looks under unknown light, and how that picture changes with the pose.

Both loops read a model's samples, `surface` (n, rows, columns, 4) with normals and depth and `albedo` (n, rows,
columns, colours), and average `samples` x `samples` of them into each pixel.
"""

import numpy as np
from numba import njit

TERMS = 11
"""Light is a sum of nine harmonics of the normal, the plain renderer's own lamp, and a haze that has no albedo."""
LAMP = tuple(np.array([-0.3, -0.45, -0.85]) / np.linalg.norm([-0.3, -0.45, -0.85]))
"""TO_LIGHT in surface.glsl."""


@njit(cache=True, fastmath=True, inline="always")
def _terms(x: float, y: float, z: float) -> tuple[float, ...]:
    lamp = max(x * LAMP[0] + y * LAMP[1] + z * LAMP[2], 0.0)
    return 1.0, 1.0 * x, 1.0 * y, 1.0 * z, 1.0 * x * x, 1.0 * y * y, 1.0 * x * y, 1.0 * x * z, 1.0 * y * z, lamp


@njit(cache=True, fastmath=True, nogil=True)
def light_basis(surface: np.ndarray, albedo: np.ndarray, samples: int) -> np.ndarray:
    """The picture under each term alone: (n, height, width, colours, TERMS). The last is the share that is covered."""
    count, rows, columns, colours = albedo.shape
    basis = np.zeros((count, rows // samples, columns // samples, colours, TERMS), np.float32)
    share = 1 / samples**2
    for n in range(count):
        for row in range(rows):
            for column in range(columns):
                if surface[n, row, column, 3] <= 0:
                    continue
                terms = _terms(surface[n, row, column, 0], surface[n, row, column, 1], surface[n, row, column, 2])
                y, x = row // samples, column // samples
                for c in range(colours):
                    for k in range(TERMS - 1):
                        basis[n, y, x, c, k] += share * albedo[n, row, column, c] * terms[k]
                    basis[n, y, x, c, TERMS - 1] += share
    return basis


@njit(cache=True, fastmath=True, nogil=True)
def pose_derivatives(
    surface: np.ndarray,
    albedo: np.ndarray,
    samples: int,
    light: np.ndarray,
    background: np.ndarray,
    centres: np.ndarray,
    intrinsics: tuple[float, float, float, float],
) -> np.ndarray:
    """(n, height, width, colours, 6): by a turn about the model's centre, then by a move, along the camera's axes.

    `light` is (n, colours, TERMS), and `background` (n, height, width, colours). `intrinsics` are the samples'.
    """
    count, rows, columns, colours = albedo.shape
    fx, fy, cx, cy = intrinsics
    result = np.zeros((count, rows // samples, columns // samples, colours, 6), np.float32)
    value, share = np.empty((rows, columns, colours), np.float32), 1 / samples**2
    for n in range(count):
        for row in range(rows):
            for column in range(columns):
                py, px = row // samples, column // samples
                if surface[n, row, column, 3] <= 0:
                    for c in range(colours):
                        value[row, column, c] = background[n, py, px, c]
                    continue
                x, y, z = surface[n, row, column, 0], surface[n, row, column, 1], surface[n, row, column, 2]
                terms = _terms(x, y, z)
                for c in range(colours):
                    w, paint, shade = light[n, c], albedo[n, row, column, c], 0.0
                    for k in range(TERMS - 1):
                        shade += w[k] * terms[k]
                    value[row, column, c] = paint * shade + w[TERMS - 1]
                    # A turn changes the shading even where nothing moves: by normal x gradient.
                    lit = w[9] if terms[9] > 0 else 0.0
                    gx = w[1] + 2 * w[4] * x + w[6] * y + w[7] * z + lit * LAMP[0]
                    gy = w[2] + 2 * w[5] * y + w[6] * x + w[8] * z + lit * LAMP[1]
                    gz = w[3] + w[7] * x + w[8] * y + lit * LAMP[2]
                    result[n, py, px, c, 0] += share * paint * (y * gz - z * gy)
                    result[n, py, px, c, 1] += share * paint * (z * gx - x * gz)
                    result[n, py, px, c, 2] += share * paint * (x * gy - y * gx)

        # The step between two neighbouring samples moves with the nearer of them.
        for down in range(2):
            for row in range(rows - down):
                for column in range(columns - 1 + down):
                    row2, column2 = row + down, column + 1 - down
                    a, b = surface[n, row, column, 3], surface[n, row2, column2, 3]
                    if a <= 0 and b <= 0:
                        continue
                    depth = min(a, b) if a > 0 and b > 0 else max(a, b)
                    u, v = ((column + column2) / 2 - cx) / fx, ((row + row2) / 2 - cy) / fy
                    x, y, z = u * depth - centres[n, 0], v * depth - centres[n, 1], depth - centres[n, 2]
                    gx, gy = fx * (1 - down) / depth, fy * down / depth
                    gz = -gx * u - gy * v
                    flow = (y * gz - z * gy, z * gx - x * gz, x * gy - y * gx, gx, gy, gz)
                    for c in range(colours):
                        step = share / 2 * (value[row, column, c] - value[row2, column2, c])
                        for k in range(6):
                            result[n, row // samples, column // samples, c, k] += step * flow[k]
                            result[n, row2 // samples, column2 // samples, c, k] += step * flow[k]
    return result
