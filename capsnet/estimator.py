"""Poses in photographs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from capsnet.config import checked_box
from capsnet.proposals import Locator, Opinion
from capsnet.trained import TrainedCapsNet
from objectpose.detection import cut_out
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.io.photographs import Photograph, Picture, read_photograph

if TYPE_CHECKING:
    from PIL import Image

    from objectpose.refine.refiner import Refiner

Box = tuple[float, float, float, float]
USUAL_FOCAL_LENGTH = 0.9
"""In diagonals. It serves for the rotation and the overlay when the camera is unknown."""


@dataclass(frozen=True)
class Pose:
    """x_cam = rotation @ x_model + translation, in OpenCV's camera frame and the mesh file's units."""

    model: str
    rotation: np.ndarray
    translation: np.ndarray | None
    """None if the camera is unknown: a picture alone does not tell the distance."""
    confidence: float
    """From 0 to 1: how surely the network gives this answer for many views of the box."""
    likeness: float | None
    """After refining, how well the edges of the model and of the photograph agree, up to 1."""
    box: Box
    camera: Camera
    centre: np.ndarray
    """The centre of the model's enclosing sphere before `camera`, in radii."""


class PoseEstimator:
    """Keep it for many photographs. It needs OpenGL only to refine."""

    def __init__(self, run: str | os.PathLike[str], device: str | torch.device | None = None) -> None:
        self.trained = TrainedCapsNet(run, device)
        self.models = {model.name: model for model in self.trained.models}
        self._locator, self._settings = Locator(self.trained), self.trained.manifest["settings"]

    @cached_property
    def _refiner(self) -> "Refiner":
        from objectpose.refine.refiner import Refiner

        return Refiner(self.trained)

    def _camera(self, photograph: Photograph, intrinsics: Sequence[float] | None) -> Camera | None:
        (width, height), own = photograph.pixels.size, self.trained.camera
        if intrinsics is None:
            if focal := photograph.focal_px:
                return replace(Camera.centred(width, height), fx=focal, fy=focal)
            return own if (width, height) == (own.width, own.height) else None
        require(np.shape(intrinsics) == (4,), "Intrinsics are four numbers: FX FY CX CY.")
        camera = Camera(width, height, *map(float, intrinsics))
        require(
            min(camera.fx, camera.fy) > 0.1 * max(width, height),
            f"A focal length of {camera.fx:g} is too short for a {width}x{height} image. FX and FY are in pixels.",
        )
        return camera

    def _prepared(self, photograph: Photograph, box: Box | None, whole: bool) -> tuple["Image.Image", Box]:
        """The pixels as the run was trained to see them, and the box."""
        pixels, needs_black = photograph.pixels, not self._settings["randomize"]
        cutout = cut_out(photograph, None if whole else box) if box is None or needs_black else None
        if needs_black and not whole:
            require(
                cutout,
                f"The background is not plain, and {self.trained.run.folder} has seen only black ones. Train on "
                "data rendered with --randomize.",
            )
        if box is None:
            require(cutout, "The background is not plain, so the object cannot be found. Give --box X Y W H.")
            assert cutout is not None
            require(cutout.box, "The image shows nothing but its background.")
            box = cutout.box
        assert box is not None
        x, y, width, height = box
        require(
            -width / 2 <= x <= pixels.width - width / 2 and -height / 2 <= y <= pixels.height - height / 2,
            f"The box lies mostly outside the {pixels.width}x{pixels.height} image. It is X Y W H in pixels: the top "
            "left corner, then the width and the height.",
        )
        if cutout and needs_black:  # Such a run needs the exact box, which the plain background gives.
            require(whole or cutout.box, "The box holds nothing but the background.")
            pixels, box = cutout.on_black, box if whole else cutout.box or box
        return pixels if self._settings["color"] else pixels.convert("L"), box

    def __call__(
        self,
        image: Picture | Photograph,
        box: Sequence[float] | None = None,
        intrinsics: Sequence[float] | None = None,
        *,
        refine: bool = False,
        model: str | None = None,
    ) -> Pose:
        """`image` is a file, a Pillow image or an RGB array. `box` is X Y W H, and `intrinsics` FX FY CX CY, both in
        pixels of the upright image. `model` says which of the run's models it is; else the network decides."""
        require(model is None or model in self.models, f"The run's models are {', '.join(self.models)}, not {model}.")
        photograph = image if isinstance(image, Photograph) else read_photograph(image)
        size, known = photograph.pixels.size, self._camera(photograph, intrinsics)
        focal = USUAL_FOCAL_LENGTH * math.hypot(*size)
        camera = known or replace(Camera.centred(*size), fx=focal, fy=focal)
        only = self.models[model].index if model else None
        like_training = box is None and camera == self.trained.camera
        pixels, found = self._prepared(photograph, (0, 0, *size) if like_training else checked_box(box), like_training)
        if like_training:
            opinions = self._locator.read_whole(np.asarray(pixels), only)
        else:
            corners = np.cumsum(np.reshape(found, (2, 2)), 0) - 0.5
            opinions = self._locator.locate(pixels, camera, corners, only)
        best: Opinion = opinions[0]
        likeness = None
        if refine:
            best, likeness = self._refiner.on_photograph(pixels, camera, opinions)
        stored = self.trained.models[best.model]
        translation = stored.translation(best.rotation, best.centre) if known else None
        return Pose(stored.name, best.rotation, translation, best.support, likeness, found, camera, best.centre)
