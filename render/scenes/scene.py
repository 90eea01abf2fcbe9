"""What one frame shows, as plain data that knows no renderer.

Lengths are in scene units: radii of the largest model. Places and directions are in the camera's frame. Colours are
sRGB, from 0 to 1, and lights are linear.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from posecore.geometry.pose import RigidPose

Arrangement = Literal["resting", "piled", "floating"]


@dataclass(frozen=True)
class Pattern:
    """A piece of one of the background pictures."""

    picture: int
    mapping: np.ndarray
    """(2, 4): from a point of the thing that it covers, followed by 1, to a place in the picture."""
    strength: float
    """At 0 the colour is plain, and at 1 it is the picture's."""


@dataclass(frozen=True)
class Material:
    colour: np.ndarray
    """It multiplies a mesh's own colours, if it has any."""
    gloss: float
    shininess: float
    metal: float = 0.0
    pattern: Pattern | None = None


@dataclass(frozen=True)
class Body:
    shape: int
    """The models come first, and then the solids of `solids.py`."""
    rotation: np.ndarray
    centre: np.ndarray
    radius: float
    material: Material

    @property
    def pose(self) -> RigidPose:
        """That of the unit model."""
        return RigidPose(self.rotation, self.centre / self.radius)

    @property
    def matrix(self) -> np.ndarray:
        """(3, 4): from the unit model to the camera's frame."""
        return np.column_stack([self.radius * self.rotation, self.centre])


@dataclass(frozen=True)
class Table:
    matrix: np.ndarray
    """(3, 4): from the square between -1 and 1 in x and y to the camera's frame."""
    material: Material


@dataclass(frozen=True)
class Lights:
    up: np.ndarray
    to_key: np.ndarray
    key: np.ndarray
    """The one light that casts shadows."""
    softness: float
    """Of the shadows' edges, in scene units."""
    to_fill: np.ndarray
    fill: np.ndarray
    sky: np.ndarray
    ground: np.ndarray
    """With `sky`, the ambient light from below and from above."""


@dataclass(frozen=True)
class Sensor:
    blur: float
    """From 0 to 1."""
    noise: float
    gamma: float
    vignette: float
    saturation: float
    seed: int


@dataclass(frozen=True)
class Scene:
    arrangement: Arrangement
    instances: tuple[Body, ...]
    clutter: tuple[Body, ...]
    table: Table | None
    backdrop: Material
    """It fills the frame behind everything, and has no depth."""
    lights: Lights
    sensor: Sensor
    distance: float
    """From the camera to the middle of the scene."""


NEAREST, FARTHEST = 0.1, 8.0
"""As multiples of a scene's distance. No body is nearer, and nothing that is farther is drawn."""
