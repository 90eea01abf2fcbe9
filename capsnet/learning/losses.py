"""The terms of the loss. Each returns one value for each sample."""

import torch
from torch import Tensor

PRESENT, ABSENT, ABSENT_WEIGHT = 0.9, 0.1, 0.5


def margin_loss(lengths: Tensor, label: Tensor) -> Tensor:
    """Equation 4 of Sabour et al., for capsule lengths (batch, classes)."""
    present = (label[:, None] == torch.arange(lengths.shape[1], device=label.device)).to(lengths.dtype)
    short, long = (PRESENT - lengths).relu().square(), (lengths - ABSENT).relu().square()
    return (present * short + ABSENT_WEIGHT * (1 - present) * long).sum(1)


def reconstruction_loss(reconstructions: Tensor, images: Tensor) -> Tensor:
    """The squared error, summed over the pixels."""
    return (reconstructions - images).square().flatten(1).sum(1)


def soft_norm(differences: Tensor, knee: float) -> Tensor:
    """The length of the last axis, rounded off below `knee`. Unlike a square, it keeps pulling when errors are small,
    and is not ruled by the few views that are ambiguous."""
    return (differences.square().sum(-1) + knee**2).sqrt() - knee


def placement_loss(log_scale: Tensor, offset: Tensor, true_scale: Tensor, true_offset: Tensor) -> Tensor:
    """The error of the scale as a share of it, and of the place in half widths of the image."""
    return soft_norm(torch.column_stack([log_scale - true_scale.log(), 2 * (offset - true_offset)]), 0.003)


def rotation_loss(matrix: Tensor, rotation: Tensor, observable: Tensor) -> Tensor:
    """The distance from the head's matrix to the nearest pose that looks like the true one.

    `observable` (batch or 1, order, 3, 3) is `Symmetry.observable`. Near zero the result is √2 times the angle.
    """
    differences = matrix[:, None] - torch.einsum("bij,bgjk->bgik", rotation, observable)
    return soft_norm(differences.flatten(2), 0.01).amin(1)
