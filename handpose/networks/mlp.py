"""The MLP that all points share. Outside training, batch normalisation is folded into its weights."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.config import Widths
from handpose.networks.moments import group_maximum, normalised_maximum
from handpose.networks.quantised import QuantisedGroups, has_integer_kernels
from posecore.compute.devices import has_onednn_kernels

LEAN_ROWS = 1024
"""From this many rows for each channel, a CPU is faster with the methods of `moments`."""


def is_cpu_bfloat16(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.bfloat16 and not rows.requires_grad


def clipped(rows: Tensor) -> Tensor:
    """ReLU in place. As integers, bfloat16 values keep their sign, and a CPU compares those without converting."""
    return rows.view(torch.int16).clamp_min_(0).view(rows.dtype) if is_cpu_bfloat16(rows) else rows.relu_()


class _Folded:
    """Where oneDNN multiplies, it keeps the weight in its own layout, and adds the bias and clips in the same pass."""

    def __init__(self, weight: Tensor, bias: Tensor | None, like: Tensor) -> None:
        self._weight = weight.to(like.dtype).contiguous()
        self._bias = None if bias is None else bias.to(like.dtype)
        self._packed: Tensor | None = None

    def __call__(self, rows: Tensor, *, relu: bool = False) -> Tensor:
        if not (has_onednn_kernels() and is_cpu_bfloat16(rows)):
            rows = F.linear(rows, self._weight, self._bias)
            return rows.relu_() if relu else rows
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, rows.shape[:-1].numel())
        return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "relu" if relu else "none", [], "")


class SharedMlp(nn.Module):
    """Linear, batch norm and ReLU for each width. The input comes in parts, whose widths are `inputs`."""

    def __init__(self, inputs: Sequence[int], widths: Widths) -> None:
        super().__init__()
        self._inputs = list(inputs)
        self.linears = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise((sum(inputs), *widths)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self._folded: dict[tuple[torch.dtype, torch.device], list[_Folded]] = {}
        self.in_integers = False

    def muon_weights(self) -> list[nn.Parameter]:
        return list(self.linears.parameters())

    def train(self, mode: bool = True) -> Self:
        self.in_integers = False
        self._folded.clear()
        vars(self).pop("quantised", None)
        return super().train(mode)

    def norm(self, index: int) -> nn.BatchNorm1d:
        norm = self.norms[index]
        assert isinstance(norm, nn.BatchNorm1d)
        return norm

    def _weight(self, index: int, like: Tensor) -> Tensor:
        return self.linears[index].get_parameter("weight").to(like.dtype)

    def _with_norm(self, index: int) -> tuple[Tensor, Tensor]:
        state = self.norm(index).state_dict()
        scale = state["weight"] * (state["running_var"] + self.norm(index).eps).rsqrt()
        weight = self.linears[index].state_dict()["weight"]
        return weight * scale[:, None], state["bias"] - state["running_mean"] * scale

    def _layers(self, like: Tensor) -> list[_Folded]:
        """One for each part of the input, and then the later ones."""
        key = like.dtype, like.device
        if key not in self._folded:
            (weight, bias), *later = map(self._with_norm, range(len(self.linears)))
            *others, last = weight.split(self._inputs, 1)
            layers = [*((each, None) for each in others), (last, bias), *later]
            self._folded[key] = [_Folded(weight, bias, like) for weight, bias in layers]
        return self._folded[key]

    @cached_property
    def quantised(self) -> QuantisedGroups:
        layers = range(len(self.linears))
        return QuantisedGroups(list(map(self.norm, layers)), list(map(self._with_norm, layers[1:])))

    def begin(self, *parts: Tensor) -> list[Tensor]:
        """What each part adds to the first layer. That is linear, so it can come before rows are gathered or
        interpolated, where there are far fewer."""
        if self.training:
            return list(map(F.linear, parts, self._weight(0, parts[0]).split(self._inputs, 1)))
        return [layer(part) for layer, part in zip(self._layers(parts[0]), parts, strict=False)]

    def is_lean(self, like: Tensor, rows: int) -> bool:
        return self.training and like.is_cpu and rows >= LEAN_ROWS * like.shape[-1]

    def forward(self, summed: Tensor, pool: int = 1, *, normalised: bool = False) -> Tensor:
        """From the sum (clouds, ..., width) of `begin`'s results to (clouds, rows, width), after taking the maximum
        over each run of `pool` rows."""
        rows = summed.flatten(0, -2)
        rows = self._in_training(rows, pool, normalised) if self.training else self._folded_pass(rows, pool)
        return rows.unflatten(0, (len(summed), -1))

    def _in_training(self, rows: Tensor, pool: int, normalised: bool) -> Tensor:
        rows = rows if normalised else self.norm(0)(rows).relu_()
        for index in range(1, len(self.linears)):
            weight = self._weight(index, rows)
            norm = self.norm(index)
            lean = self.is_lean(rows, len(rows))
            if lean and pool > 1 and index == len(self.linears) - 1:
                return normalised_maximum(rows, weight, norm, pool).relu()
            rows = norm(F.linear(rows, weight)).relu_()
        return group_maximum(rows, pool)[0] if pool > 1 else rows

    def _folded_pass(self, rows: Tensor, pool: int) -> Tensor:
        rows = clipped(rows)
        for layer in self._layers(rows)[len(self._inputs) :]:
            rows = layer(rows, relu=True)
        if pool == 1:
            return rows
        bits = rows.view(torch.int16) if is_cpu_bfloat16(rows) else rows  # None is negative, so they sort alike.
        largest = bits.unflatten(0, (-1, pool)).amax(1)
        return largest if bits is rows else largest.view(rows.dtype)


def use_integers(network: nn.Module) -> None:
    """Let large groups run in integers where that is faster, until the network's mode is next set."""
    for mlp in network.modules():
        if isinstance(mlp, SharedMlp):
            mlp.in_integers = not mlp.training and next(mlp.parameters()).is_cpu and has_integer_kernels()
