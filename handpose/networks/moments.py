"""Batch normalisation in a set abstraction, without passes over the grouped rows.

Those are the largest arrays of the network. The first layer's statistics follow from the rows before they are grouped.
The last one's follow from the mean and covariance of its input. Its norm is monotonic, so it can wait for the
groups' maxima: that layer's output is never held whole, and its gradient is sparse.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handpose.points.neighbours import compiled

CHUNK_VALUES, MOMENT_ROWS = 2**22, 1024
"""Groups go through a few megabytes at a time. Products in half precision are summed over only so many rows."""


def _wide(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _scale(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int) -> Tensor:
    """What a norm in training multiplies by, for a batch with these statistics. It also takes note of them."""
    variance = variance.clamp_min(0)
    with torch.no_grad():
        norm.get_buffer("running_mean").lerp_(mean, norm.momentum or 0)
        norm.get_buffer("running_var").lerp_(variance * count / (count - 1), norm.momentum or 0)
        norm.get_buffer("num_batches_tracked").add_(1)
    return norm.weight * (variance + norm.eps).rsqrt()


def normalised_differences(members: Tensor, centres: Tensor, groups: Tensor, norm: nn.BatchNorm1d) -> list[Tensor]:
    """`members` and `centres` (clouds, rows, width), changed so that `members[groups] - centres` is normalised."""
    (clouds, size, _), count, dtype = members.shape, groups.numel(), members.dtype
    own = groups - size * torch.arange(clouds)[:, None, None]
    belongs = members.new_zeros(*groups.shape[:2], size).scatter_add_(2, own, members.new_ones(()).expand(own.shape))
    share = torch.bincount(groups.flatten(), minlength=clouds * size).view(clouds, size, 1) / count
    a, c = _wide(members), _wide(centres)
    mean_a, mean_c = (share * a).sum((0, 1)), c.mean((0, 1))
    a, c = a - mean_a, c - mean_c
    shared = (_wide(belongs @ a.to(dtype)) * c).sum((0, 1)) / count
    scale = _scale(norm, mean_a - mean_c, (share * a * a).sum((0, 1)) - 2 * shared + (c * c).mean((0, 1)), count)
    return [torch.addcmul(norm.bias, a, scale).to(dtype), (c * scale).to(dtype)]


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    blocks = rows.view(-1, math.gcd(len(rows), MOMENT_ROWS), rows.shape[1])
    ones = blocks.new_ones(len(blocks), 1, blocks.shape[1])
    return _wide(ones @ blocks).sum((0, 1)), _wide(blocks.mT @ blocks).sum(0)


def group_maximum(rows: Tensor, pool: int) -> tuple[Tensor, Tensor]:
    """The maximum (groups, width) over each run of `pool` rows, and the row that it came from."""
    # On a CPU, pooling with the channels last is many times faster than max or amax.
    images = rows.view(1, -1, pool, rows.shape[1]).permute(0, 3, 1, 2)
    pooled = F.max_pool2d(images, (1, pool), return_indices=True)
    values, index = (each.permute(0, 2, 3, 1).contiguous().view(-1, rows.shape[1]) for each in pooled)
    return values, index


@compiled
def _by_row(index: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the order of the entries, and where each row's begin in it."""
    ends = np.zeros(rows + 1, np.int32)
    order = np.empty(len(index), np.int32)
    for row in index:
        ends[row + 1] += 1
    starts = np.cumsum(ends[:-1]).astype(np.int32)
    ends[:-1] = starts
    for entry, row in enumerate(index):
        order[ends[row]] = entry
        ends[row] += 1
    return order, starts


def _chunk_rows(width: int, pool: int) -> int:
    return max(1, CHUNK_VALUES // width // pool) * pool


class _MaximumAndMoments(torch.autograd.Function):
    """Of rows x and a weight W: the groups' maxima of x Wᵀ, Σ x, and xᵀ x."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, pool: int) -> tuple[Tensor, Tensor, Tensor]:
        chunks = rows.split(_chunk_rows(len(weight), pool))
        values, index = zip(*(group_maximum(F.linear(chunk, weight), pool) for chunk in chunks), strict=True)
        context.save_for_backward(rows, weight, *index)
        context.pool = pool
        return torch.cat(values), *_moments(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (rows, weight, *indices), (of_values, of_total, of_products) = context.saved_tensors, gradients
        step = _chunk_rows(len(weight), context.pool)
        of_rows = torch.empty_like(rows)
        of_weight = []
        spread = (of_products + of_products.T).to(rows.dtype)
        shift = of_total.to(rows.dtype)
        channels = torch.arange(len(weight), dtype=torch.int32).repeat(len(indices[0]))
        pieces = rows.split(step), of_rows.split(step), of_values.split(step // context.pool), indices
        for chunk, result, incoming, index in zip(*pieces, strict=True):
            of_weight.append(F.embedding_bag(index.T, chunk, mode="sum", per_sample_weights=incoming.T))
            order, starts = map(torch.from_numpy, _by_row(index.flatten().numpy(), len(chunk)))
            entries = channels.index_select(0, order)
            factors = incoming.flatten().index_select(0, order)
            sparse = F.embedding_bag(entries, weight, starts, mode="sum", per_sample_weights=factors)
            torch.addmm(shift, chunk, spread, out=result).add_(sparse)
        return of_rows, _wide(torch.stack(of_weight)).sum(0), None


def normalised_maximum(rows: Tensor, weight: Tensor, norm: nn.BatchNorm1d, pool: int) -> Tensor:
    """The groups' maxima of `norm(rows @ weight.T)`."""
    sign = torch.where(norm.weight < 0, -1, 1)
    largest, total, products = _MaximumAndMoments.apply(rows, weight * sign[:, None], pool)
    weight = _wide(weight)
    centre = total / len(rows)
    mean = weight @ centre
    variance = ((weight @ (products / len(rows) - centre[:, None] * centre)) * weight).sum(1)
    scale = _scale(norm, mean, variance, len(rows))
    return torch.addcmul(norm.bias, largest * sign - mean, scale).to(rows.dtype)
