"""What the stages pass on: a pose that an object may have."""

from dataclasses import dataclass

from posecore.geometry.pose import RigidPose
from render.models.object_model import ObjectModel


@dataclass(frozen=True)
class Hypothesis:
    model: ObjectModel
    pose: RigidPose
    """Of the unit model, in the photograph's camera."""
    support: float = 1.0
    """From 0 to 1: how strongly the stage that proposed it believes in it."""
    likeness: float | None = None
    """Once it has been compared with the photograph: how well their edges agree, up to 1."""
