"""What a trained network makes of n images."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from capsnet.learning.crops import Window
from capsnet.learning.normalisation import Frames
from posecore.geometry.pose import RigidPose


@dataclass(frozen=True)
class Encoding:
    images: Tensor
    """(n, colours, height, width), from 0 to 1."""
    inputs: Tensor
    """What the network was shown: the images resized, or as `frames` or `window` cut them."""
    capsules: np.ndarray
    """(n, classes, 16)"""
    frames: Frames | None = None
    window: Window | None = None

    @property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.capsules, axis=-1)

    @property
    def label(self) -> np.ndarray:
        return self.lengths.argmax(1)


@dataclass(frozen=True, kw_only=True)
class PoseEncoding(Encoding):
    poses: RigidPose


@dataclass(frozen=True)
class Estimates:
    """The fields are those of a data set."""

    label: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    scale: np.ndarray
    capsules: np.ndarray
    """(n, classes, 16)"""


@dataclass(frozen=True)
class Routing:
    """A primary capsule lies at a row and column of a grid over the network's input, and has a type."""

    inputs: np.ndarray
    """(n, size, size, colours), from 0 to 1: what the network was shown."""
    primary: np.ndarray
    """(n, rows, columns, types, 8), after the squash."""
    couplings: np.ndarray
    """(n, passes, classes, rows, columns, types). Each primary capsule's sum to 1 over the classes."""
    capsules: np.ndarray
    """(n, classes, 16)"""
    centres: np.ndarray
    """The middle of what each row, or each column, of the grid sees, as a share of the input's side."""

    @property
    def votes(self) -> np.ndarray:
        """(n, passes, classes, rows, columns): the share of each place's output that goes to each class. A long
        primary capsule counts for more than a short one."""
        lengths = np.linalg.norm(self.primary, axis=-1)[:, None, None]
        return (self.couplings * lengths).sum(-1) / lengths.sum(-1)
