"""Sampling and neighbour search on any device: the compiled loops on a CPU, and tensor operations elsewhere."""

import torch
from torch import Tensor

from handpose.points import neighbours


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Rows `index` (clouds, ...) of each cloud's `values` (clouds, points, width)."""
    first = torch.arange(len(values), device=values.device).view(-1, *[1] * (index.ndim - 1)) * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index + first).flatten()).view(*index.shape, -1)


def _squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    x, y, z = ((queries[:, :, None, axis] - points[:, None, :, axis]).square_() for axis in range(3))
    return x.add_(y).add_(z)


def farthest_in_tensors(points: Tensor, count: int) -> Tensor:
    """With all distances at hand, each point takes three kernels."""
    every = _squared_distances(points, points)
    chosen, nearest = [torch.zeros_like(every[:, :1, :1], dtype=torch.int64)], every[:, :1]
    for _ in range(1, count):
        chosen.append(nearest.argmax(2, keepdim=True))
        nearest = nearest.minimum(every.gather(1, chosen[-1].expand_as(nearest)))
    return torch.cat(chosen, 1)[..., 0]


def nearest_in_tensors(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    squared, index = _squared_distances(queries, points).topk(count, largest=False, sorted=False)
    return index, squared


def farthest(points: Tensor, count: int) -> Tensor:
    """Indices (clouds, count), from point 0 on, each the farthest from those before."""
    if not points.is_cpu:
        return farthest_in_tensors(points, count)
    return torch.from_numpy(neighbours.farthest_points(points.contiguous().numpy(), count))


def nearest(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Indices and squared distances (clouds, queries, count) of each query's nearest points, in no order."""
    if not points.is_cpu:
        return nearest_in_tensors(points, queries, count)
    index, squared = neighbours.nearest_points(points.contiguous().numpy(), queries.contiguous().numpy(), count)
    return torch.from_numpy(index), torch.from_numpy(squared)
