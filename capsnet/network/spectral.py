"""The two convolutions of the CapsNet, with the second done in the frequency domain.

A 9x9 convolution of stride 2 is the sum of four 5x5 convolutions, one on each phase (even or odd row and column) of
its input. On an n x n phase, the convolution theorem turns that into one product per frequency. A complex product
takes three real ones and conjugate frequencies repeat each other, so 28-pixel images need 148 matrix products of
1024 x 256 where the direct method needs the equal of 729. Every transform is a small real matrix, so it all runs
in bfloat16 and autograd supplies the gradients.

Frequencies evaluate a polynomial at complex points. At real points (Toom-Cook, or Winograd's way) each costs one
product, 100 in all, but rounding errors grow five hundredfold. Single precision can afford that.
"""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posecore.compute.autotune import fastest

KERNEL = 9
PHASE_KERNEL = (KERNEL + 1) // 2
LEAST_BATCH, LARGEST_SIZE = 24, 48
"""Transforming the kernel never pays for fewer images, and the dense bases grow with the size's fourth power."""
MOST_REAL_POINTS = 10
"""On a side. The error is then 3e-5 of the result, and each further point triples it."""


@cache
def fourier_bases(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matrices A, B, C with `C @ ((A @ x) * (B @ w))` the valid correlation of x (side²) with w (5²)."""

    def waves(frequency: tuple[int, int], extent: int) -> np.ndarray:
        y, x = np.indices((extent, extent)).reshape(2, -1)
        return np.exp(2j * np.pi * (frequency[0] * y + frequency[1] * x) / side)

    products = []
    for fy, fx in np.ndindex(side, side):
        conjugate = (-fy % side, -fx % side)
        if conjugate < (fy, fx):
            continue
        x, w = waves((fy, fx), side).conj(), waves((fy, fx), PHASE_KERNEL)
        y = waves((fy, fx), side - PHASE_KERNEL + 1) / side**2
        if conjugate == (fy, fx):
            products.append((x.real, w.real, y.real))
            continue
        # Re(x w y) from three products. Taken at phases a third of a half turn apart, they are equally large, which
        # loses less to rounding than Gauss's choice does.
        for turn in np.exp(1j * np.pi * np.arange(3) / 3):
            products.append(((x * turn).real, (w * turn).real, 8 / 3 * (y / turn**2).real))
    to_input, to_kernel, to_output = map(np.array, zip(*products, strict=True))
    return to_input, to_kernel, np.ascontiguousarray(to_output.T)


def real_point_bases(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same as `fourier_bases`, with side² products."""
    angles = np.pi * np.arange(side)[:, None] / side  # The points are their tangents, which spreads them best.

    def evaluation(coefficients: int) -> np.ndarray:
        powers = np.arange(coefficients)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    to_input = np.linalg.inv(evaluation(side)).T
    to_kernel, to_output = evaluation(PHASE_KERNEL), evaluation(side - PHASE_KERNEL + 1).T
    return np.kron(to_input, to_input), np.kron(to_kernel, to_kernel), np.kron(to_output, to_output)


@cache
@torch.inference_mode(False)
def _bases_on(side: int, device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    # A GPU may multiply single precision with ten bits (TF32).
    precise = device.type == "cpu" and dtype in (torch.float32, torch.float64)
    bases = real_point_bases(side) if precise and side <= MOST_REAL_POINTS else fourier_bases(side)
    return [torch.tensor(basis, device=device, dtype=dtype) for basis in bases]


def spectral_convolutions(images: Tensor, first: Tensor, first_bias: Tensor, second: Tensor) -> Tensor:
    """`conv(relu(conv(images, first) + first_bias), second, stride=2)`.

    Images are (batch, colours, size, size). The kernels are (9, 9, inputs, outputs), and their type is the one that
    the products use. The result is (positions, batch, outputs).
    """
    batch, colours, size, _ = images.shape
    hidden = first.shape[-1]
    side = (size - 2 * KERNEL + 1) // 2 + PHASE_KERNEL
    to_input, to_kernel, to_output = _bases_on(side, first.device, first.dtype)

    # One 10x10 patch holds the four 9x9 windows of a position's phases, so the first layer yields them side by side.
    images = F.pad(images.to(first.dtype), (0, size % 2, 0, size % 2))
    patches = images.unfold(2, KERNEL + 1, 2).unfold(3, KERNEL + 1, 2).permute(2, 3, 0, 4, 5, 1)
    patches = F.pad(patches.reshape(side * side * batch, -1), (0, 1), value=1.0)
    shifted = torch.stack([F.pad(first, (0, 0, 0, 0, x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)], 3)
    first = torch.cat([shifted.reshape((KERNEL + 1) ** 2 * colours, -1), first_bias.repeat(4)[None]])
    phases = (patches @ first).relu_().view(side * side, -1)

    second = F.pad(second, (0, 0, 0, 0, 0, 1, 0, 1)).view(PHASE_KERNEL, 2, PHASE_KERNEL, 2, -1).transpose(1, 2)
    kernels = (to_kernel @ second.reshape(PHASE_KERNEL**2, -1)).view(len(to_kernel), 4 * hidden, -1)
    spectrum = (to_input @ phases).view(-1, batch, 4 * hidden) @ kernels
    return (to_output @ spectrum.flatten(1)).view(len(to_output), batch, -1)


def direct_convolutions(images: Tensor, first: Tensor, first_bias: Tensor, second: Tensor) -> Tensor:
    """The same as `spectral_convolutions`, through the device's own convolution."""
    hidden = F.conv2d(images.to(first.dtype), first.permute(3, 2, 0, 1), first_bias).relu_()
    return F.conv2d(hidden, second.permute(3, 2, 0, 1), stride=2).flatten(2).permute(2, 0, 1)


_WAYS = {"direct": direct_convolutions, "spectral": spectral_convolutions}


def convolutions(images: Tensor, *weights: Tensor) -> Tensor:
    """By whichever of the two ways is measured to be faster on this device."""
    if torch.compiler.is_exporting() or len(images) < LEAST_BATCH or images.shape[-1] > LARGEST_SIZE:
        return direct_convolutions(images, *weights)
    training = torch.is_grad_enabled() and weights[0].requires_grad

    def trial(name: str) -> None:
        copies = [each.detach().requires_grad_(training) for each in weights]
        features = _WAYS[name](images.detach(), *copies)
        if training:
            features.backward(features.detach())

    job = f"{len(images).bit_length()} {images.shape[1:]} {weights[-1].shape} {weights[0].dtype} {training}"
    return _WAYS[fastest(job, {name: partial(trial, name) for name in _WAYS}, images.device)](images, *weights)
