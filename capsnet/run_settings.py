"""What a capsule network's run records about its training."""

from dataclasses import dataclass

from capsnet.learning.crops import BoxCrop
from capsnet.network.model import Architecture
from posecore.config import Recipe
from posecore.runs import RunSettings

RUN_KIND = "capsnet"


@dataclass(frozen=True, kw_only=True)
class CapsNetRunSettings(Recipe, RunSettings):
    architecture: Architecture
    box_crop: BoxCrop | None
    """How images were cropped to the object's box. None if they were not."""
