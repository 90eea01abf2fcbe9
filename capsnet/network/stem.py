"""A residual stem with batch normalisation, for images in which the object has to be told from clutter."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LARGEST_GRID = 4
LANES = 16
"""Widths are multiples of a vector register."""


def stage_sides(image_size: int) -> list[int]:
    """The side of the feature map after each halving."""
    sides = [image_size]
    while sides[-1] > LARGEST_GRID:
        sides.append((sides[-1] + 1) // 2)
    return sides[1:]


class _Convolution(nn.Module):
    """Convolution and batch normalisation. The kernel is kept as a matrix, which is what Muon trains."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> None:
        super().__init__()
        self._shape, self._stride = (outputs, kernel, kernel, inputs), stride
        self.weight = nn.Parameter(torch.randn(outputs, kernel**2 * inputs) * (kernel**2 * inputs) ** -0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def muon_weights(self) -> list[nn.Parameter]:
        return [self.weight]

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.to(features.dtype).view(self._shape).permute(0, 3, 1, 2)
        return self.norm(F.conv2d(features, kernel, stride=self._stride, padding=self._shape[1] // 2))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _Convolution(width, width), _Convolution(width, width)
        nn.init.constant_(self.second.norm.weight, 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu_())).relu_()


class Stem(nn.Module):
    """Images (batch, colours, size, size) to features (batch, outputs, grid, grid), with a grid of 3 or 4."""

    def __init__(self, image_size: int, colours: int, channels: int, outputs: int) -> None:
        super().__init__()
        sides, inputs = stage_sides(image_size), colours
        self.layers = nn.Sequential()
        for remaining in reversed(range(len(sides))):
            width = max((channels >> remaining) // LANES * LANES, LANES) if remaining else channels
            self.layers += nn.Sequential(_Convolution(inputs, width, 2, 3 if self.layers else 5), nn.ReLU(inplace=True))
            if remaining in (1, 2):
                self.layers.append(_Residual(width))
            inputs = width
        self.last = _Convolution(channels, outputs)

    def forward(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        standard = F.layer_norm(images.permute(0, 2, 3, 1), (*images.shape[2:], images.shape[1]), eps=1e-3)
        return self.last(self.layers(standard.to(dtype).permute(0, 3, 1, 2)))
