"""Images (n, colours, height, width) at another size, or through a homography. Places run from -1 to 1."""

import torch
from torch import Tensor
from torch.nn import functional as F


def pixel_places(size: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / size - 1, 1 - 1 / size, size, device=device)


def resized(images: Tensor, size: int | tuple[int, int]) -> Tensor:
    shape = (size, size) if isinstance(size, int) else size
    if images.shape[-2:] == shape:
        return images
    return F.interpolate(images, shape, mode="bilinear", antialias=True).clamp(0, 1)


def warped(images: Tensor, homographies: Tensor, size: int) -> Tensor:
    """Square images, each of whose places shows what lies where its homography (n, 3, 3) takes it. Outside is black."""
    places = pixel_places(size, images.device)
    x, y = places.repeat(size), places[:, None].expand(-1, size).flatten()
    sources = homographies @ torch.stack([x, y, torch.ones_like(x)])
    grid = (sources[:, :2] / sources[:, 2:].clamp_min(1e-3)).mT.unflatten(1, (size, size))
    return F.grid_sample(images, grid, "bicubic", align_corners=False)
