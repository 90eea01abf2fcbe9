"""Squash and dynamic routing (Sabour, Frosst and Hinton 2017, equations 1 to 3 and procedure 1).

The batch is the last axis here. Capsules have only 8 or 16 values, so with the batch last every operation runs over
long contiguous rows.
"""

import math
from collections.abc import Sequence
from typing import Any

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


def route(primary: Tensor, transforms: Tensor, passes: int) -> Tensor:
    """Route primary capsules u (8, inputs, batch) to parents v (parents, 16, batch).

    `transforms` is W (parents, 8, inputs, 16). The votes W_ij u_i are never formed: the weighted sum is
    Σ_i W_ij (c_ij u_i), and the logit b_ij is u_i · (W_ijᵀ Σ v_j), summed over the passes so far.
    """
    at_once = max(1, VALUES_AT_ONCE // math.prod(transforms.shape[:3]))
    if torch.compiler.is_exporting() or primary.shape[-1] <= at_once:
        return _route(primary, transforms, passes)
    parts = [
        checkpoint(_route, part.contiguous(), transforms, passes, use_reentrant=False, preserve_rng_state=False)
        for part in primary.split(at_once, -1)
    ]
    return torch.cat(parts, -1)


def _route(primary: Tensor, transforms: Tensor, passes: int) -> Tensor:
    parents, _, _, width = transforms.shape
    batch = primary.shape[-1]
    matrices = transforms.view(parents, -1, width)
    transposed = matrices.mT.contiguous()

    # With zero logits every coupling is 1 / parents, and the first pass is one matrix product.
    total = (transposed.flatten(0, 1) @ primary.view(-1, batch)).view(parents, width, batch)
    capsules = agreed = squash(full_precision(total) / parents, 1)
    for _ in range(passes - 1):
        expected = (matrices @ agreed.to(primary.dtype)).view(parents, *primary.shape)
        coupling = _product(expected, primary[None], dot=True).softmax(0)
        capsules = squash(transposed @ _product(coupling, primary[None], dot=False).view(parents, -1, batch), 1)
        agreed = agreed + capsules
    return capsules
