"""What a capsule network's run records about its training."""

from dataclasses import dataclass

from capsnet.learning.crops import BoxCrop
from capsnet.learning.normalisation import Normalisation
from capsnet.network.model import Architecture
from posecore.config import Recipe
from posecore.runs import RunSettings

RUN_KIND = "capsnet"


@dataclass(frozen=True)
class FinalFit:
    """After the capsules are trained, the head and the decoder take this many more steps for each of theirs."""

    head_steps: float
    decoder_steps: float


@dataclass(frozen=True, kw_only=True)
class CapsNetRunSettings(Recipe, RunSettings):
    architecture: Architecture
    box_crop: BoxCrop | None
    """How images were cropped to the object's box. None if they were not."""
    normalisation: Normalisation | None = None
    """How images were framed by their own moments. None if they were not."""
    clean_target: bool = False
    """Whether the decoder draws the model alone, not the clutter around it."""
    final_fit: FinalFit | None = None
