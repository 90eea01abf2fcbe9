"""The detector: one hourglass network (Newell, Yang and Deng 2016) from a whole depth frame to 2D heat-maps."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from posecore.compute.devices import has_onednn_kernels

STRIDE = 4
WIDTHS = (32, 48, 64, 96)
SPREAD_CELLS = 0.8
RELIEF_MM = 60.0


def _with_relu(layer: nn.Conv2d, like: Tensor) -> Callable[[Tensor], Tensor]:
    """oneDNN keeps the kernel in its own layout, and clips in the same pass."""
    if not (has_onednn_kernels() and like.is_cpu and like.dtype == torch.float32) or torch.is_grad_enabled():
        return nn.Sequential(layer, nn.ReLU(inplace=True))
    form = (layer.padding, layer.stride, layer.dilation, 1)
    operators = torch.ops.mkldnn
    kernel = operators._reorder_convolution_weight(layer.weight, *form, like.shape)
    return lambda maps: operators._convolution_pointwise(maps.float(), kernel, layer.bias, *form, "relu", [], "")


class Convolution(nn.Module):
    """With batch norm and ReLU. Outside training the norm is folded in."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self._folded: list[Callable[[Tensor], Tensor]] = []

    def train(self, mode: bool = True) -> Self:
        self._folded.clear()
        return super().train(mode)

    def forward(self, maps: Tensor) -> Tensor:
        if self.training:
            return self.norm(self.convolution(maps)).relu_()
        if not self._folded:
            self._folded.append(_with_relu(fuse_conv_bn_eval(self.convolution, self.norm), maps))
        return self._folded[0](maps)


def encode_depth(scenes_mm: Tensor) -> Tensor:
    """Nearness, and the relief along x and y, which shows shape the same at any distance. No reading is far away."""
    depth = torch.where(scenes_mm > 0, scenes_mm, 8000).clamp(100, 8000)
    across, down = (torch.tanh((depth - depth.roll(1, axis)) / RELIEF_MM) for axis in (2, 1))
    return torch.stack([(1500 / depth).log(), (600 / depth).clamp_max(3), across, down], -1).permute(0, 3, 1, 2)


class Hourglass(nn.Module):
    def __init__(self, joints: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(Convolution(4, WIDTHS[0], 6, STRIDE), Convolution(WIDTHS[0], WIDTHS[0]))
        steps = list(pairwise(WIDTHS))
        self.down = nn.ModuleList(nn.Sequential(Convolution(a, b, 3, 2), Convolution(b, b)) for a, b in steps)
        self.up = nn.ModuleList(Convolution(b, a) for a, b in steps[::-1])
        head = nn.Conv2d(WIDTHS[0], joints, 1)
        nn.init.constant_(head.get_parameter("bias"), -5.0)
        self.head = nn.Sequential(Convolution(WIDTHS[0], WIDTHS[0]), head)

    def forward(self, scenes_mm: Tensor) -> Tensor:
        """Depth (n, 96, 96) to the logits of a heat-map for each joint, (n, joints, 24, 24)."""
        levels = [self.stem(encode_depth(scenes_mm))]
        for down in self.down:
            levels.append(down(levels[-1]))
        maps = levels.pop()
        for up in self.up:
            maps = levels.pop() + F.interpolate(up(maps), scale_factor=2)
        return self.head(maps).float()


def cell_centres(cells: int, like: Tensor) -> Tensor:
    return torch.arange(cells, device=like.device) * STRIDE + (STRIDE - 1) / 2


def target_maps(joints_px: Tensor, cells: int) -> Tensor:
    """A Gaussian at each joint (n, joints, 2), or nothing where the joints are NaN."""
    along = (-0.5 * ((cell_centres(cells, joints_px) - joints_px[..., None]) / (STRIDE * SPREAD_CELLS)).square()).exp()
    x, y = along.nan_to_num().unbind(2)
    return y[..., None] * x[..., None, :]


def read_maps(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The 2D joints (n, joints, 2) of the likeliest hand, and the mean height of their peaks."""
    heat = logits.sigmoid()
    cells = logits.shape[-1]
    grid = cell_centres(cells, heat)
    # Each joint is looked for around the place where the most joints are, so that two hands do not mix.
    best = F.avg_pool2d(heat.mean(1, keepdim=True), 5, 1, 2).flatten(1).argmax(1, keepdim=True)
    near_x, near_y = (
        (-0.5 * ((grid - grid[at]) / (6 * STRIDE)).square()).exp() for at in (best % cells, best // cells)
    )
    weight = (heat * (near_y[:, :, None] * near_x[:, None])[:, None]).square().square()
    joints = (
        torch.stack([weight.sum(2) @ grid, weight.sum(3) @ grid], -1) / weight.sum((2, 3)).clamp_min(1e-30)[..., None]
    )
    return joints, heat.amax((2, 3)).mean(1)
