"""Changing stored images at each step, so that a network cannot learn them by heart."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

PAPER_SHIFT = 2
COLOUR_NUMBERS, SHADE_CELLS = 8, 5


def draw_lighting(random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    """The random part of `relight`."""
    colour = random.uniform(-1, 1, (count, COLOUR_NUMBERS, 1, 1))
    shade = random.normal(0, 1, (count, 3, SHADE_CELLS, SHADE_CELLS)) * random.random((count, 3, 1, 1))
    return {"colour": colour.astype(np.float32), "shade": shade.astype(np.float32)}


def relight(images: Tensor, colour: Tensor, shade: Tensor) -> Tensor:
    """Occluders and shadows, then a camera's sharpening, white balance, saturation, exposure, haze and response."""
    cells = torch.eye(SHADE_CELLS, device=images.device)[None, None]
    spread = F.interpolate(cells, (images.shape[-1], SHADE_CELLS), mode="bicubic", align_corners=True)[0, 0]
    soft, hard, hidden = (spread @ shade @ spread.T).split(1, 1)
    # An occluder is a piece of another image, in colours that the object does not have.
    other = 1 - images.roll((1, 1, images.shape[-1] // 2, images.shape[-1] // 2), (0, 1, 2, 3))
    images = torch.lerp(images, other, (40 * (hidden - 0.9)).sigmoid())
    images = images * ((0.2 * soft).exp() * (1 - 0.4 * (12 * (hard - 0.5)).sigmoid()))

    balance, (sharpness, saturation, exposure, haze, gamma) = colour[:, : images.shape[1]], colour[:, 3:].split(1, 1)
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    around = padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1] + padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]
    images = torch.lerp(images, around / 4, 0.8 * sharpness - 0.2)
    images = torch.lerp(images.mean(1, keepdim=True), images, (0.4 * saturation).exp())
    images = images.mul_((0.1 * balance + 0.35 * exposure).exp()).add_(0.04 * haze)
    return images.clamp_(1e-3, 1).log_().mul_((0.25 * gamma).exp()).exp_()


def shift(images: Tensor, steps: Tensor) -> Tensor:
    """Move each image by whole pixels, filling with zeros. `steps` (n, 2) are from 0 to 2 * PAPER_SHIFT."""
    size = images.shape[-1]
    windows = F.pad(images, (PAPER_SHIFT,) * 4).unfold(2, size, 1).unfold(3, size, 1)
    return windows[torch.arange(len(images), device=images.device), :, steps[:, 0], steps[:, 1]]
