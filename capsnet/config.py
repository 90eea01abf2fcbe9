"""The settings of the commands in this package. Importing this module loads no numerical library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from posecore.config import TrainingOptions
from posecore.errors import require

SMALLEST_IMAGE, LARGEST_IMAGE = 17, 128


@dataclass(frozen=True)
class Preset:
    channels: int
    samples: int
    """How many samples are trained on, so that the time is the same for data sets of any size."""
    batch_size: int
    learning_rate: float


PRESETS = {
    "default": Preset(channels=256, samples=300_000, batch_size=128, learning_rate=3e-3),
    "quick": Preset(channels=64, samples=240_000, batch_size=128, learning_rate=3e-3),
}
MOST_PRESET_EPOCHS = 60


@dataclass
class TrainConfig(TrainingOptions):
    """Train a capsule network on a rendered data set. Run it again after an interruption, and it continues."""

    preset: Literal["default", "quick"] = "default"
    """default is the paper's network; quick is a quarter as wide and three times as fast."""
    channels: int | None = None
    """The width of both convolutions, a multiple of 8. Default: the preset's."""
    routing_passes: int = 3
    """Passes of dynamic routing."""
    image_size: int | None = None
    """The side that images are resized to. Default: the data set's own from 17 to 32 pixels, else 28."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.preset in PRESETS, f"--preset is one of {', '.join(PRESETS)}.")
        require(
            self.channels is None or (8 <= self.channels <= 1024 and self.channels % 8 == 0),
            "--channels is a multiple of 8, from 8 to 1024.",
        )
        require(1 <= self.routing_passes <= 10, "--routing-passes is from 1 to 10.")
        require(
            self.image_size is None or SMALLEST_IMAGE <= self.image_size <= LARGEST_IMAGE,
            f"--image-size is from {SMALLEST_IMAGE} to {LARGEST_IMAGE}.",
        )


@dataclass
class EvaluateConfig:
    """Score a trained network on a test split, and draw its curves and errors."""

    run: Path
    """The folder that training wrote."""
    data: Path | None = None
    """A data set of the same models and camera. Default: the one that the run was trained on."""
    out: Path | None = None
    """The folder for the pictures and scores.json. Default: the run's, or one inside it for another data set."""
    overwrite: bool = False
    """Replace other results in --out."""


@dataclass
class ReconstructConfig:
    """Draw reconstructions, a sweep of each capsule dimension, and a turntable animation."""

    run: Path
    """The folder that training wrote."""
    out: Path | None = None
    """The folder for the pictures. Default: the run's."""
    data: Path | None = None
    """A data set of the same models and camera. Default: the one that the run was trained on."""
    overwrite: bool = False
    """Replace other results in --out."""


@dataclass
class DemoConfig:
    """Render the bundled bunny, train briefly, print the scores and draw the pictures."""
