"""An eigenvector from matrix products alone. torch.linalg waits for the device, and ONNX has nothing like it."""

import torch
from torch import Tensor
from torch.nn import functional as F

SQUARINGS = 24


def leading_vector(matrices: Tensor) -> Tensor:
    """A unit eigenvector of the largest eigenvalue, for symmetric matrices (n, k, k) that have no negative one."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    for _ in range(SQUARINGS):  # Every other eigenvalue dies away.
        matrices = matrices / (matrices * identity).sum((1, 2), keepdim=True)
        matrices = matrices @ matrices
    largest = (matrices * identity).sum(1).argmax(1)
    return F.normalize(matrices.gather(1, largest[:, None, None].expand(-1, 1, matrices.shape[-1]))[:, 0])
