"""One hierarchical PointNet: three set abstractions, three feature propagations, and fields for every point."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.config import Architecture
from handpose.networks.mlp import SharedMlp, is_cpu_bfloat16
from handpose.networks.moments import normalised_differences
from handpose.points.clouds import Blend, Hierarchy

QUANTISED_ROWS = 4096
"""From this many grouped rows in a cloud, 8-bit integers pay for the conversions."""


def _differences(members: Tensor, centres: Tensor, groups: Tensor) -> Tensor:
    """Each group's members less its centre: (clouds, centres, neighbours, width)."""
    return members.flatten(0, 1).index_select(0, groups.flatten()).view(*groups.shape, -1) + -centres[:, :, None]


def abstract(mlp: SharedMlp, points: Tensor, features: Tensor, groups: Tensor) -> Tensor:
    """For each centre, the maximum over its group of the MLP of (point - centre, features)."""
    placed, carried = mlp.begin(points, features)
    members = placed + carried
    centres = placed[:, : groups.shape[1]]
    if mlp.in_integers and groups[0].numel() >= QUANTISED_ROWS:
        return mlp.quantised(members, centres, groups)
    if not mlp.is_lean(members, groups.numel()):
        return mlp(_differences(members, centres, groups), groups.shape[2])
    members, centres = normalised_differences(members, centres, groups, mlp.norm(0))
    return mlp(_differences(members, centres, groups).relu_(), groups.shape[2], normalised=True)


def summarise(mlp: SharedMlp, points: Tensor, features: Tensor) -> Tensor:
    return mlp(torch.add(*mlp.begin(points, features)), points.shape[1])


def propagate(mlp: SharedMlp, skipped: Tensor, coarse: Tensor, blend: Blend | None) -> Tensor:
    """The MLP of (skip link, interpolated coarse features). Without `blend`, one coarse row serves all points."""
    summed, above = mlp.begin(skipped, coarse)
    if blend is None:
        return mlp(summed + above)
    if is_cpu_bfloat16(above):  # The same in one pass. Its gradient would be slow, and on a GPU would wait.
        rows, weights = blend.rows.T, blend.weights.view(3, -1).T
        return mlp(
            summed.add_(
                F.embedding_bag(rows, above.flatten(0, 1), mode="sum", per_sample_weights=weights).view_as(summed)
            )
        )
    for rows, weights in zip(*blend, strict=True):
        summed = summed.addcmul(above.flatten(0, 1).index_select(0, rows).view_as(summed), weights)
    return mlp(summed)


class PointNet(nn.Module):
    def __init__(self, inputs: int, joints: int, architecture: Architecture) -> None:
        super().__init__()
        down, up = architecture.abstractions, architecture.propagations
        skips = [inputs, *(widths[-1] for widths in down)]
        self.down = nn.ModuleList(SharedMlp((3, skip), widths) for skip, widths in zip(skips, down, strict=False))
        if architecture.method != "regression":
            coarse = [skips[3], up[0][-1], up[1][-1]]
            self.up = nn.ModuleList(SharedMlp((skips[2 - level], coarse[level]), up[level]) for level in range(3))
            self.head = nn.Linear(up[2][-1], 4 * joints)
            nn.init.normal_(self.head.weight, std=0.01)
            nn.init.zeros_(self.head.bias)

    def encode(self, cloud: Hierarchy, features: Tensor) -> list[Tensor]:
        """The features of every level, from the points' own to the global one."""
        levels = [features]
        mlps = _mlps(self.down)
        for mlp, groups in zip(mlps, cloud.groups, strict=False):
            levels.append(abstract(mlp, cloud.points[:, : levels[-1].shape[1]].contiguous(), levels[-1], groups))
        return [*levels, summarise(mlps[2], cloud.points[:, : levels[-1].shape[1]], levels[-1])]

    def decode(self, cloud: Hierarchy, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Each point's features and its 4 J outputs."""
        features = levels[3]
        for mlp, skipped, blend in zip(_mlps(self.up), levels[2::-1], (None, *cloud.blends[::-1]), strict=True):
            features = propagate(mlp, skipped, features, blend)
        if not self.training:  # In half precision, near heats would tie, and other points would vote.
            return features, self.head(features.to(self.head.weight.dtype))
        return features, F.linear(features, self.head.weight.to(features.dtype), self.head.bias.to(features.dtype))


def _mlps(modules: nn.ModuleList) -> list[SharedMlp]:
    return [module for module in modules if isinstance(module, SharedMlp)]
