"""The first stage: where in the photograph an object is."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from objectpose.observation import Observation
from objectpose.plain_background import cut_out
from posecore.errors import PosewrightError, require


class NoAnswerError(PosewrightError):
    """The input is in order, but does not show the object. Commands report this as a result, not as a mistake."""


class Box(NamedTuple):
    """In pixels, from the top left corner of the image."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_corners(cls, corners: np.ndarray) -> "Box":
        return cls(*(corners[0] + 0.5).tolist(), *(corners[1] - corners[0]).tolist())

    @property
    def corners(self) -> np.ndarray:
        """Top left and bottom right (2, 2), in the camera's coordinates, where pixel centres are at integers."""
        return np.array([[self.x, self.y], [self.x + self.width, self.y + self.height]]) - 0.5


@dataclass(frozen=True)
class Detection:
    observation: Observation
    """Its pixels may have had their background removed."""
    box: Box


def require_in_image(box: Box, observation: Observation) -> None:
    """For a box that was typed, where this is the sign of a mistake."""
    width, height = observation.pixels.size
    require(
        0 <= box.x + box.width / 2 <= width and 0 <= box.y + box.height / 2 <= height,
        f"The box lies mostly outside the {width}x{height} image. It is X Y W H in pixels: the top left corner, then "
        "the width and the height.",
    )


def detect_on_plain(observation: Observation, near: Box | None = None, *, on_black: bool = False) -> Detection | None:
    """The object on a plain or transparent background, or None if the background is neither.

    `near` says which object is meant. With `on_black`, all else is painted black.
    """
    cutout = cut_out(observation, near)
    if cutout is None:
        return None
    if cutout.box is None:
        raise NoAnswerError(
            "The box holds nothing but the background." if near else "The image shows nothing but its background."
        )
    return Detection(replace(observation, pixels=cutout.on_black) if on_black else observation, Box(*cutout.box))
