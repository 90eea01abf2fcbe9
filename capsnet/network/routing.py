"""Squash and dynamic routing (Sabour, Frosst and Hinton 2017, equations 1 to 3 and procedure 1).

The batch is the last axis here. Capsules have only 8 or 16 values, so with the batch last every operation runs over
long contiguous rows.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

EPSILON = 1e-12
VALUES_AT_ONCE = 2**25
"""Larger batches are routed in parts, whose products are made again for the gradient and not kept."""


def full_precision(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def length(vectors: Tensor, dim: int) -> Tensor:
    """The Euclidean norm, with a finite gradient at zero."""
    return (vectors.square().sum(dim) + EPSILON).sqrt()


def squash(vectors: Tensor, dim: int) -> Tensor:
    """v = |s|² / (1 + |s|²) · s / |s|, in at least single precision."""
    vectors = full_precision(vectors)
    norm = length(vectors, dim).unsqueeze(dim)
    return vectors * (norm / (1 + norm.square()))


def _summed_product(a: Tensor, b: Tensor, shape: Sequence[int]) -> Tensor:
    """a * b, summed to `shape` along at most one short axis, without forming the whole product."""
    whole = list(map(max, a.shape, b.shape))
    axis = next((axis for axis, size in enumerate(shape) if size != whole[axis]), None)
    if axis is None:
        return a * b
    first, *others = zip(a.expand(whole).split(1, axis), b.expand(whole).split(1, axis), strict=True)
    total = torch.mul(*first)
    for pair in others:
        total.addcmul_(*pair)
    return total


class _SummedProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, shape: Sequence[int]) -> Tensor:
        context.save_for_backward(a, b)
        return _summed_product(a, b, shape)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (a, b), (gradient,) = context.saved_tensors, gradients
        return _summed_product(gradient, b, a.shape), _summed_product(gradient, a, b.shape), None


def _product(a: Tensor, b: Tensor, *, dot: bool) -> Tensor:
    """Of arrays (parents or 1, 8 or 1, inputs, batch); with `dot`, summed over the 8. A CPU sums such axes slowly."""
    if not a.is_cpu or torch.compiler.is_exporting():
        return (a * b).sum(1, keepdim=True) if dot else a * b
    return _SummedProduct.apply(a, b, (len(a), 1 if dot else b.shape[1], *b.shape[2:]))


class Routed(NamedTuple):
    capsules: Tensor
    """(parents, 16, batch)"""
    couplings: list[Tensor]
    """c_ij (parents, 1, inputs, batch) of each pass after the first, in which all are 1 / parents."""


def route_passes(primary: Tensor, transforms: Tensor, passes: int, coupling_gradients: bool = True) -> Routed:
    """Route primary capsules u (8, inputs, batch) to parents v.

    `transforms` is W (parents, 8, inputs, 16). The votes W_ij u_i are never formed: the weighted sum is
    Σ_i W_ij (c_ij u_i), and the logit b_ij is u_i · (W_ijᵀ Σ v_j), summed over the passes so far.

    Without `coupling_gradients` the couplings count as constants, so only the last pass is differentiated.
    """
    parents, _, _, width = transforms.shape
    batch = primary.shape[-1]
    matrices = transforms.view(parents, -1, width)
    transposed = matrices.mT.contiguous()

    def weighted_sum(coupling: Tensor | None) -> Tensor:
        if coupling is None:  # With even couplings, it is one matrix product.
            total = (transposed.flatten(0, 1) @ primary.view(-1, batch)).view(parents, width, batch)
            return full_precision(total) / parents
        return transposed @ _product(coupling, primary[None], dot=False).view(parents, -1, batch)

    couplings: list[Tensor] = []
    coupling, agreed = None, None
    with torch.set_grad_enabled(coupling_gradients and torch.is_grad_enabled()):
        for _ in range(passes - 1):
            capsules = squash(weighted_sum(coupling), 1)
            agreed = capsules if agreed is None else agreed + capsules
            expected = (matrices @ agreed.to(primary.dtype)).view(parents, *primary.shape)
            coupling = _product(expected, primary[None], dot=True).softmax(0)
            couplings.append(coupling)
    return Routed(squash(weighted_sum(coupling), 1), couplings)


def route(primary: Tensor, transforms: Tensor, passes: int, coupling_gradients: bool = True) -> Tensor:
    """The parents (parents, 16, batch) that `route_passes` gives, in bounded memory."""

    def parents_of(part: Tensor) -> Tensor:
        return route_passes(part.contiguous(), transforms, passes, coupling_gradients).capsules

    at_once = max(1, VALUES_AT_ONCE // math.prod(transforms.shape[:3]))
    if torch.compiler.is_exporting() or primary.shape[-1] <= at_once:
        return parents_of(primary)
    parts = primary.split(at_once, -1)
    return torch.cat(
        [checkpoint(parents_of, part, use_reentrant=False, preserve_rng_state=False) for part in parts], -1
    )
