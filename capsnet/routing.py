"""Squash and dynamic routing (Sabour, Frosst and Hinton 2017, equations 1 to 3 and procedure 1).

The batch is the last axis here. Capsules have only 8 or 16 values, so with the batch last every operation runs over
long contiguous rows.
"""

import torch
from torch import Tensor

EPSILON = 1e-12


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


def route(primary: Tensor, transforms: Tensor, passes: int) -> Tensor:
    """Route primary capsules u (8, inputs, batch) to parents v (parents, 16, batch).

    `transforms` is W (parents, 8, inputs, 16). The votes W_ij u_i are never formed: the weighted sum is
    Σ_i W_ij (c_ij u_i), and the logit b_ij is u_i · (W_ijᵀ Σ v_j), summed over the passes so far.
    """
    parents, _, _, width = transforms.shape
    batch = primary.shape[-1]
    matrices = transforms.view(parents, -1, width)
    transposed = matrices.mT.contiguous()

    # With zero logits every coupling is 1 / parents, and the first pass is one matrix product.
    total = (transposed.flatten(0, 1) @ primary.view(-1, batch)).view(parents, width, batch)
    capsules = agreed = squash(full_precision(total) / parents, 1)
    for _ in range(passes - 1):
        expected = (matrices @ agreed.to(primary.dtype)).view(parents, *primary.shape)
        coupling = (expected * primary).sum(1, keepdim=True).softmax(0)
        capsules = squash(transposed @ (coupling * primary).view(parents, -1, batch), 1)
        agreed = agreed + capsules
    return capsules
