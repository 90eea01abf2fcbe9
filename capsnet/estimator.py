"""Poses in photographs: the capsule network, joined to the stages of `objectpose`."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike

from capsnet.config import checked_box
from capsnet.proposals import Proposer
from capsnet.trained import TrainedCapsNet
from objectpose.detection import Box, Detection, detect_on_plain, require_in_image
from objectpose.observation import Observation
from objectpose.pose import Pose
from objectpose.verification import likeliest, rivals
from posecore.errors import PosewrightError, require
from posecore.io.photographs import Photograph, Picture

if TYPE_CHECKING:
    from objectpose.refine.refiner import Refiner


class PoseEstimator:
    """Keep it for many photographs. It needs OpenGL only to refine."""

    def __init__(self, run: str | os.PathLike[str], device: str | torch.device | None = None) -> None:
        self.trained = TrainedCapsNet(run, device)
        self._data = self.trained.manifest.settings
        self._propose = Proposer(self.trained)

    @cached_property
    def _refine(self) -> "Refiner":
        from objectpose.refine.refiner import Refiner

        return Refiner(color=self._data.color)

    def __call__(
        self,
        image: Picture | Photograph,
        box: Sequence[float] | None = None,
        intrinsics: ArrayLike | None = None,
        *,
        refine: bool = False,
        model: str | None = None,
    ) -> Pose:
        """`image` is a file, a Pillow image or an RGB array. `box` is X Y W H, and `intrinsics` FX FY CX CY or a 3x3
        matrix, both in pixels of the upright image. `model` says which of the run's models it is; else the network
        decides."""
        observation = Observation.of(image, intrinsics)
        given = None
        if box is not None:
            given = Box(*checked_box(box))
            require_in_image(given, observation)
        return self.estimate(observation, given, refine=refine, model=model)

    def estimate(
        self, observation: Observation, box: Box | None, *, refine: bool = False, model: str | None = None
    ) -> Pose:
        """Detect, propose, refine and verify."""
        index = self.model_index(model)
        detection = self._detect(observation, box, index)
        hypotheses = rivals(self._propose(detection, index))
        if refine:
            hypotheses = self._refine(detection.observation, hypotheses)
        return Pose.of(likeliest(hypotheses), detection)

    def model_index(self, name: str | None) -> int | None:
        names = [model.name for model in self.trained.models]
        require(name is None or name in names, f"The run's models are {', '.join(names)}, not {name}.")
        return None if name is None else names.index(name)

    def _detect(self, observation: Observation, box: Box | None, model: int | None) -> Detection:
        if not self._data.randomize:  # Such a run needs black around the object, and its exact box.
            if found := detect_on_plain(observation, box, on_black=True):
                return found
            raise PosewrightError(
                f"The background is not plain, and {self.trained.run.folder} has seen only black ones. Train on data "
                "rendered with --randomize."
            )
        if box:
            return Detection(observation, box)
        if found := detect_on_plain(observation):
            return found
        require(
            observation.camera_known and self._is_training_camera(observation),
            "The background is not plain, so the object cannot be found. Give --box X Y W H.",
        )
        image = np.asarray(observation.pixels.convert("RGB" if self._data.color else "L"))
        encoding = self.trained.search(image[None], model)
        labels = encoding.label if model is None else np.array([model])
        return Detection(observation, Box.from_corners(self.trained.box_corners(labels, encoding.poses)[0]))

    def _is_training_camera(self, observation: Observation) -> bool:
        """The network itself can find the object in an image that is framed as those of its data set."""
        own = self.trained.camera
        same_size = observation.pixels.size == (own.width, own.height)
        return same_size and np.allclose(observation.camera.intrinsics, own.intrinsics, rtol=0.01)
