"""Adam, and Muon (Jordan et al. 2024) for the hidden matrices of the recipes that ask for it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from posecore.compute.devices import compute_dtype
from posecore.config import Recipe

MOMENTUM, ITERATIONS, QUINTIC = 0.95, 5, (3.4445, -4.7750, 2.0315)
ADAM_RMS = 0.2
"""Muon's updates are scaled to the size of Adam's (Liu et al. 2025), so that the two can share a rate."""


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Every singular value is brought near 1, by an odd polynomial that is applied again and again."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix, (linear, cubic, quintic) = matrix / matrix.norm().clamp_min(1e-7), QUINTIC
    for _ in range(ITERATIONS):
        square = matrix @ matrix.T
        matrix = matrix.addmm(square.addmm(square, square, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """PyTorch's own always multiplies in bfloat16, which is tens of times slower where the hardware lacks it."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                ahead = weight.grad.lerp(mean.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                if compute_dtype("auto", weight.device) == torch.bfloat16:
                    ahead = ahead.bfloat16()
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(_orthogonalised(ahead), alpha=group["lr"] * (ADAM_RMS * max(weight.shape) ** 0.5))


def build_optimisers(
    network: nn.Module, groups: list[tuple[Iterable[nn.Parameter], float]], recipe: Recipe
) -> list[torch.optim.Optimizer]:
    """`groups` are parameters, each with its multiple of the rate, which the optimisers keep as "multiple"."""
    hidden = {
        parameter
        for name, parameter in network.named_parameters()
        if recipe.orthogonal and parameter.ndim == 2 and "head" not in name and "decoder" not in name
    }
    listed = [(list(members), multiple) for members, multiple in groups]
    plain, matrices = (
        [
            {"params": [p for p in members if (p in hidden) == wanted], "multiple": multiple}
            for members, multiple in listed
        ]
        for wanted in (False, True)
    )
    if not hidden:
        return [torch.optim.Adam(plain, betas=recipe.betas, weight_decay=recipe.weight_decay, fused=True)]
    return [torch.optim.Adam(plain, betas=recipe.betas, fused=True), Muon(matrices, recipe.weight_decay)]
