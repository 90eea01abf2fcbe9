"""The cue of a picture's colours: draw the model and compare, estimating the light and the background on the way.

The picture is explained as the model under smooth light, in front of a background that continues its surroundings.
What that leaves unexplained (occluders, shadows, highlights) loses its weight.
"""

from functools import cache

import numpy as np

from objectpose.refine.shading import TERMS, light_basis, pose_derivatives
from objectpose.refine.solver import Evidence
from posecore.geometry.pose import RigidPose
from render.drawing.surface_samples import SurfaceSampler

PIXELS_PER_OBSERVATION = 24.0
"""What is left unexplained is no white noise. About this many pixels make one independent error."""
OUTLIER, HIDDEN = 2.0, 1.4
"""The weight is half at so many standard deviations: of a pixel, and of the model's surface around it."""
BACKGROUND_BLUR = 0.04
"""As a share of the image's side."""


@cache
def _blur_matrix(size: int, sigma: float, stride: int) -> np.ndarray:
    places = np.arange(-(-size // stride)) * stride + (stride - 1) / 2
    weights = np.exp(-0.5 * np.minimum(np.square((np.arange(size) - places[:, None]) / sigma), 60))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _blurred(values: np.ndarray, sigma: float, stride: int = 1) -> np.ndarray:
    """Of an array (n, height, width, ...)."""
    if not sigma:
        return values
    count, height, width = values.shape[:3]
    down, across = _blur_matrix(height, sigma, stride), _blur_matrix(width, sigma, stride)
    rows = (down @ values.reshape(count, height, -1)).reshape(count, len(down), width, -1)
    return (across @ rows).reshape(count, len(down), len(across), *values.shape[3:])


def _surroundings(images: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """The image where the model is not, continued smoothly under it."""
    clear = (_blurred(covered, 0.6) < 0.02).astype(np.float32)
    sigma = BACKGROUND_BLUR * max(images.shape[1:3])
    return _blurred(images * clear, sigma) / (_blurred(clear, sigma) + 1e-20)


def _gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted products of the columns (n, pixels, colours, k) for each colour: (n, colours, k, k)."""
    by_colour = columns.transpose(0, 2, 1, 3)
    return ((by_colour * weights[:, None, :, None]).mT @ by_colour).astype(np.float64)


def _without_light(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The light that best explains each further column, and the products of what it leaves of them."""
    own, shared = gram[..., :TERMS, :TERMS], gram[..., :TERMS, TERMS:]
    light = np.linalg.solve(own + (1e-6 * own[..., -1:, -1:] + 1e-9) * np.eye(TERMS), shared)
    return light, gram[..., TERMS:, TERMS:] - shared.mT @ light


def _edge_likeness(images: np.ndarray, drawn: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The cosine between the two pictures' gradients on the model, with strong edges counting little more."""

    def edges(values: np.ndarray) -> np.ndarray:
        steps = np.concatenate(np.gradient(values, axis=(1, 2)), -1)
        return near * steps / np.sqrt(np.square(steps).sum(-1, keepdims=True) + 0.03**2)

    a, b = (edges(each).reshape(len(images), -1) for each in (images, drawn))
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1) + 1e-12)


def _compare(sampler: SurfaceSampler, images: np.ndarray, poses: RigidPose, blur: float, noise: float) -> Evidence:
    count, colours = len(images), images.shape[-1]
    surface, albedo = sampler.draw(poses)
    basis = light_basis(surface, albedo, sampler.samples)
    covered = np.ascontiguousarray(basis[..., :1, -1])
    background = _surroundings(images, covered)
    target = (images - (1 - covered) * background)[..., None]

    def flat(*columns: np.ndarray) -> np.ndarray:
        return np.concatenate([each.reshape(count, -1, colours, each.shape[-1]) for each in columns], -1)

    light = _without_light(_gram(flat(basis, target), covered.reshape(count, -1) ** 2))[0].astype(np.float32)
    residual = target - np.einsum("nyxck,nck->nyxc", basis, light[..., 0])[..., None]
    derivatives = pose_derivatives(
        surface,
        albedo,
        sampler.samples,
        light[..., 0],
        background,
        np.ascontiguousarray(poses.translation),
        sampler.intrinsics,
    )
    near = _blurred(covered, 0.8) > 0.02
    likeness = _edge_likeness(images, images - residual[..., 0], near)

    stride = max(1, round(blur))
    columns = flat(*(_blurred(each, blur, stride) for each in (basis, derivatives, residual)))
    support = _blurred(near.astype(np.float32), blur, stride).reshape(count, -1)
    errors, weights = columns[..., -1], support
    inner = (_blurred(covered, max(blur, 0.6))[:, ::stride, ::stride] > 0.85).astype(np.float32)
    reach = BACKGROUND_BLUR * max(inner.shape[1:3])
    for _ in range(3):  # Shadows change brightness and spare hue, so the colours' errors are weighed together.
        spread = (errors * weights[..., None]).mT @ errors / (weights.sum(1)[:, None, None] + 1e-9)
        precision = np.linalg.inv(spread + np.float32(noise**2) * np.eye(colours, dtype=np.float32))
        squared = ((errors @ precision) * errors).mean(-1)
        # Where an occluder hides the surface, the outline beside it would pull the model away.
        around = _blurred(inner * squared.reshape(inner.shape), reach) / (_blurred(inner, reach) + 0.02)
        weights = support / (1 + squared / OUTLIER**2) / (1 + np.square(around.reshape(count, -1) / HIDDEN**2))
    whitened = np.linalg.cholesky(precision).mT[:, None] @ columns[..., TERMS:]
    products = _without_light(_gram(np.concatenate([columns[..., :TERMS], whitened], -1), weights))[1].sum(1)
    products *= stride**2 / (PIXELS_PER_OBSERVATION + 4 * blur**2)
    return Evidence(products[:, :6, :6], products[:, :6, 6], likeness)


class PhotometricCue:
    def __init__(self, sampler: SurfaceSampler, images: np.ndarray, least_noise: float) -> None:
        """`images` are bytes (n, height, width[, 3]), one for each pose. Differences under `least_noise`, as a share
        of white, are never outliers."""
        self._sampler = sampler
        self._images = images.reshape(*images.shape[:3], -1) / np.float32(255)
        self._least_noise = least_noise

    def evidence(self, poses: RigidPose, blur_px: float) -> Evidence:
        return _compare(self._sampler, self._images, poses, blur_px, self._least_noise)
