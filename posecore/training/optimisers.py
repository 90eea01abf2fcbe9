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


def muon_weights(network: nn.Module) -> set[nn.Parameter]:
    """The matrices that Muon may train. A network, or any layer in it, lists its own in a method `muon_weights()`."""
    methods = [getattr(module, "muon_weights", None) for module in network.modules()]
    return {weight for method in methods if method is not None for weight in method()}


def build_optimisers(
    network: nn.Module, groups: list[tuple[Iterable[nn.Parameter], float]], recipe: Recipe
) -> list[torch.optim.Optimizer]:
    """`groups` are parameters, each with its multiple of the rate, which the optimisers keep as "multiple".

    Checkpoints know a weight's state by its place in this order, so the order must stay.
    """
    matrices = muon_weights(network) if recipe.orthogonal else set()
    for_adam, for_muon = [], []
    for members, multiple in groups:
        weights = list(members)
        for_adam.append({"params": [each for each in weights if each not in matrices], "multiple": multiple})
        for_muon.append({"params": [each for each in weights if each in matrices], "multiple": multiple})
    if not matrices:
        return [torch.optim.Adam(for_adam, betas=recipe.betas, weight_decay=recipe.weight_decay, fused=True)]
    return [torch.optim.Adam(for_adam, betas=recipe.betas, fused=True), Muon(for_muon, recipe.weight_decay)]
