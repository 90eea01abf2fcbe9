"""A large set abstraction in 8-bit integers, which x86 CPUs multiply about twice as fast as their fastest floats.

It needs no calibration: batch normalisation says how far each channel reaches.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

REACH = 8.0
"""Standard deviations above its mean at which a channel is cut off."""
_LIMIT = 2**14 - 1


def has_integer_kernels() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and hasattr(torch.ops.onednn, "qlinear_pointwise")


class _Layer:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        # Without VNNI, two products are summed in 16 bits, which only weights of 7 bits cannot overflow.
        largest = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
        self._scale, self._bias = weight.abs().amax(1).clamp_min(1e-12) / largest, bias
        self._zero = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scale[:, None]).round().to(torch.int8), None)

    def __call__(self, rows: Tensor) -> Tensor:
        weight = self._packed, self._scale, self._zero, self._bias
        return torch.ops.onednn.qlinear_pointwise(rows, 1.0, 0, *weight, 1.0, 0, None, "relu", [], "")


class QuantisedGroups:
    def __init__(self, norms: Sequence[nn.BatchNorm1d], later: Sequence[tuple[Tensor, Tensor]]) -> None:
        """`later` are the weights and biases, with their norms folded in, of all layers but the first."""
        steps = [(norm.bias + REACH * norm.weight.abs()).detach().clamp_min(1e-6) / 255 for norm in norms]
        self._first_step, self._last_step = steps[0], steps[-1]
        self._layers = [
            _Layer(weight * before / after[:, None], bias / after)
            for (weight, bias), before, after in zip(later, steps, steps[1:], strict=False)
        ]

    def __call__(self, members: Tensor, centres: Tensor, groups: Tensor) -> Tensor:
        """The maxima (clouds, centres, width), for a first layer of `members[groups] - centres`."""
        a, c = ((each / self._first_step).round_().clamp_(-_LIMIT, _LIMIT).short() for each in (members, centres))
        rows = a.flatten(0, 1).index_select(0, groups.flatten()).view(*groups.shape, -1)
        rows = rows.sub_(c[:, :, None]).clamp_(0, 255).byte().flatten(0, 2)
        for layer in self._layers:
            rows = layer(rows)
        return (rows.view(*groups.shape, -1).amax(2) * self._last_step).to(members.dtype)
