"""Heat-maps and vector fields over the points, and the votes that turn them into joints (sections 3.1 and 3.3).

Fields are (clouds, points, joints, 4): the heat, then the vector. `radius` (clouds, 1, 1) is r, in the box's units.
"""

import torch
from torch import Tensor

from handpose.config import Architecture, Method
from handpose.points.grouping import nearest, pick

RADIUS_MM = 80.0


def target_fields(points: Tensor, joints: Tensor, radius: Tensor, architecture: Architecture) -> Tensor:
    """H = 1 - distance / r and the unit vector to the joint, on its nearest points within r; zero elsewhere."""
    index, squared = nearest(points, joints, architecture.target_points)
    distance = squared.sqrt()
    heat = (1 - distance / radius).clamp_min(0)
    divisor = radius if architecture.method == "offsets" else distance.clamp_min(1e-9)
    vectors = (joints[:, :, None] - pick(points, index)) * ((heat > 0) / divisor)[..., None]
    values = torch.cat([heat[..., None], vectors], -1)
    fields = points.new_zeros(*points.shape[:2], joints.shape[1], 4)
    return fields.scatter_(1, index.mT[..., None].expand(-1, -1, -1, 4), values.transpose(1, 2))


def proposals(fields: Tensor, points: Tensor, radius: Tensor, votes: int, method: Method) -> tuple[Tensor, Tensor]:
    """What the hottest points propose, p + r (1 - H) U: places (clouds, votes, joints, 3), and their heats."""
    hottest = fields[..., 0].detach().float().topk(min(votes, points.shape[1]), 1, sorted=False).indices[..., None]
    heat, vectors = fields.gather(1, hottest.expand(-1, -1, -1, 4)).float().split([1, 3], -1)
    voters = points[:, :, None].expand(-1, -1, fields.shape[2], -1).gather(1, hottest.expand(-1, -1, -1, 3))
    reach = radius[..., None] * (1 if method == "offsets" else 1 - heat)
    return voters + reach * vectors, heat


def vote(places: Tensor, heat: Tensor, weighted: bool = True) -> Tensor:
    weight = heat.clamp_min(1e-4) if weighted else torch.ones_like(heat)
    return (weight * places).sum(1) / weight.sum(1)


def divergence(places: Tensor) -> Tensor:
    """The sum of the votes' standard deviations in x, y and z: (clouds, joints, 1)."""
    return (places - places.mean(1, keepdim=True)).square().mean(1).sqrt().sum(-1, keepdim=True)
