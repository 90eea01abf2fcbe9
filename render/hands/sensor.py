"""What a depth camera does to true depth. Each picture gets a sensor of its own, from nearly clean to poor."""

import numpy as np
from PIL import Image

EDGE_MM = 25.0


def _smooth_noise(random: np.random.Generator, shape: tuple[int, ...], cell: float) -> np.ndarray:
    """Noise of about unit variance that changes over `cell` pixels."""
    coarse = random.standard_normal([int(side / cell) + 2 for side in shape], np.float32)
    return 1.4 * np.asarray(Image.fromarray(coarse).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _around(depth: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """The least or greatest of each pixel and its four neighbours."""
    result = depth.copy()
    for whole, picked in ((depth, result), (depth.T, result.T)):
        pick(picked[1:], whole[:-1], out=picked[1:])
        pick(picked[:-1], whole[1:], out=picked[:-1])
    return result


def degrade(depth_mm: np.ndarray, pixel_mm: float, random: np.random.Generator) -> np.ndarray:
    """One picture, with 0 for no reading. `pixel_mm` is the width of a pixel at the hand."""
    shape, nothing = depth_mm.shape, np.float32(1e5)
    depth = np.where(depth_mm > 0, depth_mm, nothing)
    merging, swelling, ragged, flying, grazing, holes, shadow = random.random(7)
    patches, grain = _smooth_noise(random, shape, random.uniform(2.5, 6)), random.standard_normal(shape, np.float32)

    # Structured light matches small windows, so thin things swell and near fingers merge.
    near = _around(depth, np.minimum)
    if merging < 0.3:
        depth = _around(near, np.maximum)
    if swelling < 0.3:
        depth = np.where((patches > random.uniform(-1, 1)) & (depth - near > EDGE_MM), near, depth)
    if ragged < 0.6:
        reach = random.uniform(0.4, 1.5) / pixel_mm
        dy, dx = (np.rint(reach * noise).astype(np.int32) for noise in (patches[::-1], patches[:, ::-1]))
        depth = depth.take(np.arange(depth.size).reshape(shape) + dy * shape[1] + dx, mode="clip")

    near, far = _around(depth, np.minimum), _around(depth, np.maximum)
    step = far - near
    if flying < 0.4:  # Time of flight mixes the two sides of an edge.
        mixed = near + np.minimum(step, 150) * np.square(random.random(shape, np.float32))
        depth = np.where((step > EDGE_MM) & (grain > random.uniform(0, 1.5)), mixed, depth)
    lost = depth > nothing / 2
    if grazing < 0.5:
        lost |= (step > 2 * pixel_mm * random.uniform(2, 6)) & (patches + 0.5 * grain > random.uniform(-1, 1))
    if holes < 0.25:
        lost |= _smooth_noise(random, shape, 6) > random.uniform(1.7, 2.6)
    if shadow < 0.4:  # The projector is beside the camera.
        lost |= depth - np.roll(depth, random.choice([-3, -2, -1, 1, 2, 3]), 1) > 2 * EDGE_MM

    depth = depth + random.uniform(0.2, 2.2) * grain[::-1] + random.uniform(0, 2) * patches[::-1, ::-1]
    quantum = random.choice([1.0, 1.0, 2.0, 3.0, 4.0])
    return np.where(lost, 0, np.rint(depth / quantum) * quantum).astype(np.float32)
