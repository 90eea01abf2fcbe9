"""Poses as the pose head has them: tensors, in terms of the image. Outside this package they are `RigidPose`s."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import nearest_rotation


class Placement(NamedTuple):
    rotation: Tensor
    """(n, 3, 3). From the head, it is only nearly a rotation."""
    offset: Tensor
    """(n, 2), the model's centre from the middle of the image, in image widths and heights."""
    scale: Tensor
    """(n,)"""

    def to_poses(self, camera: Camera) -> RigidPose:
        matrix, offset, scale = (each.cpu().to(torch.float64).numpy() for each in self)
        rays = camera.rays(camera.middle + offset * (camera.width, camera.height))
        return RigidPose(nearest_rotation(matrix), rays * (camera.fitting_distance / scale)[:, np.newaxis])
