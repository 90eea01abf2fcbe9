"""The answer, as users get it."""

from dataclasses import dataclass

import numpy as np

from objectpose.detection import Box, Detection
from objectpose.hypothesis import Hypothesis
from posecore.geometry.camera import Camera
from posecore.io.files import Json


@dataclass(frozen=True)
class Pose:
    """x_camera = rotation @ x_model + translation, in OpenCV's camera frame and the mesh file's units."""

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
    doubt: str | None
    """Why the camera may be wrong, or is unknown."""
    hypothesis: Hypothesis
    """The same answer, for the stages of this package."""

    @classmethod
    def of(cls, hypothesis: Hypothesis, detection: Detection) -> "Pose":
        observation, in_file = detection.observation, hypothesis.model.frame.to_file(hypothesis.pose)
        return cls(
            model=hypothesis.model.name,
            rotation=in_file.rotation,
            translation=in_file.translation if observation.camera_known else None,
            confidence=hypothesis.support,
            likeness=hypothesis.likeness,
            box=detection.box,
            camera=observation.camera,
            doubt=observation.doubt,
            hypothesis=hypothesis,
        )

    def to_json(self) -> Json:
        entry = {
            "model": self.model,
            "rotation": self.rotation.tolist(),
            "translation": None if self.translation is None else self.translation.tolist(),
            "confidence": round(self.confidence, 4),
            "box": list(self.box),
            "intrinsics": None if self.translation is None else list(self.camera.intrinsics),
        }
        if self.likeness is not None:
            entry["likeness"] = round(self.likeness, 4)
        return entry
