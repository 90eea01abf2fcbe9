"""One hierarchical PointNet: three set abstractions, three feature propagations, and fields for every point.

The first layer of each block is linear, so it is applied before points are gathered or interpolated, where there are
far fewer rows. Outside training, batch normalisation is folded into the weights.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.clouds import Hierarchy
from handpose.config import Architecture, Widths
from posecore.devices import has_cpu_bfloat16

FirstLayer = Callable[[Tensor, Tensor | None], Tensor]
"""Applies a weight (outputs, inputs) and a bias to a block's input, however that is put together."""
_FUSED_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if has_cpu_bfloat16() else None


class SharedMlp(nn.Module):
    """Linear, batch norm and ReLU for each width, the same for every point."""

    def __init__(self, inputs: int, widths: Widths) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise((inputs, *widths)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self._folded: dict[tuple[torch.dtype, torch.device], list[tuple[Tensor, Tensor | None]]] = {}

    def train(self, mode: bool = True) -> Self:
        self._folded.clear()
        return super().train(mode)

    def _layers(self, like: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        if self.training:
            return [(linear.get_parameter("weight").to(like.dtype), None) for linear in self.linears]
        key = like.dtype, like.device
        if key not in self._folded:
            self._folded[key] = []
            for linear, norm in zip(self.linears, self.norms, strict=True):
                state = norm.state_dict()
                scale = state["weight"] * (state["running_var"] + 1e-5).rsqrt()
                weight, bias = (
                    linear.state_dict()["weight"] * scale[:, None],
                    state["bias"] - state["running_mean"] * scale,
                )
                self._folded[key].append((weight.to(like.dtype), bias.to(like.dtype)))
        return self._folded[key]

    def forward(self, first: FirstLayer, like: Tensor, pool: int = 1) -> Tensor:
        """Returns (clouds, rows, width), after taking the maximum over each run of `pool` rows."""
        (weight, bias), *later = self._layers(like)
        rows = first(weight, bias).flatten(0, -2)
        if self.training:
            rows = self.norms[0](rows)
            for (weight, _), norm in zip(later, self.norms[1:], strict=True):
                rows = norm(F.linear(rows.relu_(), weight))
            return _pooled(rows, len(like), pool).relu()
        rows.relu_()
        for weight, bias in later[:-1]:
            rows = _linear_relu(rows, weight, bias)
        if not later:
            return _pooled(rows, len(like), pool)
        weight, bias = later[-1]
        assert bias is not None
        return _pooled(F.linear(rows, weight), len(like), pool).add_(bias).relu_()  # Both can wait for the maximum.


def _linear_relu(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Where oneDNN multiplies, it adds the bias and clips in the same pass."""
    if rows.is_cpu and rows.dtype == torch.bfloat16 and _FUSED_LINEAR and not rows.requires_grad:
        return _FUSED_LINEAR(rows, weight, bias, "relu", [], "")
    return F.linear(rows, weight, bias).relu_()


def _pooled(rows: Tensor, clouds: int, pool: int) -> Tensor:
    if pool > 1:
        # On a CPU, pooling with the channels last is many times faster than max or amax. Torch only sees that layout
        # in the gradient if an image has more than one row.
        images = rows.view(clouds if len(rows) > pool * clouds else 1, -1, pool, rows.shape[1])
        rows = F.max_pool2d(images.permute(0, 3, 1, 2), (1, pool)).permute(0, 2, 3, 1).contiguous()
    return rows.view(clouds, -1, rows.shape[-1])


def abstract(mlp: SharedMlp, points: Tensor, features: Tensor, groups: Tensor) -> Tensor:
    """For each centre, the maximum over its group of the MLP of (point - centre, features)."""
    clouds, centres, neighbours = groups.shape

    def first(weight: Tensor, bias: Tensor | None) -> Tensor:
        placed = F.linear(points, weight[:, :3])
        whole = (F.linear(features, weight[:, 3:], bias) + placed).flatten(0, 1)
        gathered = whole.index_select(0, groups.flatten()).view(clouds, centres, neighbours, -1)
        # Changing a view in place would make autograd copy it.
        add = torch.add if gathered.requires_grad else Tensor.add_
        return add(gathered, -placed[:, :centres, None])

    return mlp(first, features, neighbours)


def summarise(mlp: SharedMlp, points: Tensor, features: Tensor) -> Tensor:
    inputs = torch.cat([points, features], -1)
    return mlp(lambda weight, bias: F.linear(inputs, weight, bias), features, points.shape[1])


def propagate(mlp: SharedMlp, skipped: Tensor, coarse: Tensor, blend: Tensor | None) -> Tensor:
    """The MLP of (skip link, interpolated coarse features). Without `blend`, one coarse row serves all points."""

    def first(weight: Tensor, bias: Tensor | None) -> Tensor:
        own, passed = weight.split([skipped.shape[2], coarse.shape[2]], 1)
        below, above = F.linear(skipped, own), F.linear(coarse, passed, bias)
        return below + above if blend is None else torch.baddbmm(below, blend, above)

    return mlp(first, skipped)


class PointNet(nn.Module):
    def __init__(self, inputs: int, joints: int, architecture: Architecture) -> None:
        super().__init__()
        down, up = architecture.abstractions, architecture.propagations
        skips = [inputs, *(widths[-1] for widths in down)]
        self.down = nn.ModuleList(SharedMlp(3 + skip, widths) for skip, widths in zip(skips, down, strict=False))
        if architecture.method != "regression":
            coarse = [skips[3], up[0][-1], up[1][-1]]
            self.up = nn.ModuleList(SharedMlp(skips[2 - level] + coarse[level], up[level]) for level in range(3))
            self.head = nn.Linear(up[2][-1], 4 * joints)
            nn.init.normal_(self.head.weight, std=0.01)
            nn.init.zeros_(self.head.bias)

    def encode(self, cloud: Hierarchy, features: Tensor) -> list[Tensor]:
        """The features of every level, from the points' own to the global one."""
        levels, mlps = [features], _mlps(self.down)
        for mlp, groups in zip(mlps, cloud.groups, strict=False):
            levels.append(abstract(mlp, cloud.points[:, : levels[-1].shape[1]].contiguous(), levels[-1], groups))
        return [*levels, summarise(mlps[2], cloud.points[:, : levels[-1].shape[1]], levels[-1])]

    def decode(self, cloud: Hierarchy, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Each point's features and its 4 J outputs."""
        features = levels[3]
        for mlp, skipped, blend in zip(_mlps(self.up), levels[2::-1], (None, *cloud.blends[::-1]), strict=True):
            features = propagate(mlp, skipped, features, blend)
        return features, F.linear(features, self.head.weight.to(features.dtype), self.head.bias.to(features.dtype))


def _mlps(modules: nn.ModuleList) -> list[SharedMlp]:
    return [module for module in modules if isinstance(module, SharedMlp)]
