"""A photograph with its camera: what every stage looks at."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike
from PIL import Image

from posecore.geometry.camera import Camera
from posecore.io.photographs import Photograph, Picture, read_photograph

USUAL_FOCAL_LENGTH = 0.9
"""In diagonals. It serves for the rotation and the overlay when the camera is unknown."""


@dataclass(frozen=True)
class Observation:
    pixels: Image.Image
    alpha: Image.Image | None
    camera: Camera
    camera_known: bool = True
    """If not, `camera` is a usual one, and distances mean nothing."""
    doubt: str | None = None
    """Why the camera may be wrong or is unknown, or why the brightness may be wrong."""

    @classmethod
    def of(cls, image: Picture | Photograph, intrinsics: ArrayLike | None = None) -> "Observation":
        """The camera is the one given, else that of the file's EXIF, else unknown."""
        photograph = image if isinstance(image, Photograph) else read_photograph(image)
        pixels, alpha = photograph.pixels, photograph.alpha
        if intrinsics is not None:
            camera = Camera.from_intrinsics(*pixels.size, intrinsics)
            return cls(pixels, alpha, camera, doubt=_joined(camera.doubt, photograph.bits_doubt))
        focal = photograph.focal_px or USUAL_FOCAL_LENGTH * math.hypot(*pixels.size)
        doubt = _joined(photograph.doubt, photograph.bits_doubt)
        return cls(pixels, alpha, Camera.with_focal(*pixels.size, focal), bool(photograph.focal_px), doubt)


def _joined(*doubts: str | None) -> str | None:
    return " ".join(filter(None, doubts)) or None
