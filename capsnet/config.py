"""The settings of the commands in this package. Importing this module loads no numerical library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, UseAppendAction, arg

from posecore.config import Config, DeviceOptions, TrainingOptions, as_tuple, check_bits
from posecore.errors import require

SMALLEST_IMAGE, LARGEST_IMAGE = 17, 128
BoxNumbers = tuple[float, float, float, float]
Body = Literal["paper", "deep", "cnn"]


@dataclass(frozen=True)
class Preset:
    channels: int
    samples: int
    """How many samples are trained on, so that the time is the same for data sets of any size."""
    batch_size: int
    learning_rate: float
    body: Body = "paper"
    poses: bool = True
    normalised_samples: int = 240_000
    """Images that are framed by their moments leave far less to learn."""
    final_steps: tuple[float, float] = (1.5, 0.5)
    """Of the pose head and of the decoder, for each step of the whole network."""


PRESETS = {
    "default": Preset(
        channels=256,
        samples=300_000,
        batch_size=128,
        learning_rate=3e-3,
        normalised_samples=175_000,
        final_steps=(5, 4),
    ),
    "quick": Preset(channels=64, samples=240_000, batch_size=128, learning_rate=3e-3, normalised_samples=105_000),
    "deep": Preset(channels=256, samples=1_200_000, batch_size=128, learning_rate=3e-3, body="deep"),
    "cnn": Preset(channels=256, samples=1_200_000, batch_size=128, learning_rate=3e-3, body="cnn"),
    "sabour": Preset(channels=256, samples=720_000, batch_size=128, learning_rate=1e-3, poses=False),
}
MOST_PRESET_EPOCHS, MOST_NORMALISED_EPOCHS = 60, 120


@dataclass
class TrainConfig(TrainingOptions):
    """Train a capsule network on a rendered data set or IDX files. Run it again, and it continues."""

    preset: Literal["auto", "default", "quick", "deep", "cnn", "sabour"] = "auto"
    """default is the paper's network with a pose head; quick is a quarter as wide; deep has a residual stem, for
    photographs; cnn is that without capsules; sabour is the paper's classifier. auto takes deep for data rendered with
    --randomize, sabour for IDX files, and else default."""
    channels: int | None = None
    """The width of the last convolutions, a multiple of 8. Default: the preset's."""
    routing_passes: int = 3
    """Passes of dynamic routing."""
    image_size: int | None = None
    """The side that images are resized to. Default: the data set's own from 17 to 32 pixels, else 28; for deep and
    cnn, its own up to 48."""
    plain: bool = False
    """Show the network each render as it is, as the paper does. Default: its shift, scale and roll are taken out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.preset in ("auto", *PRESETS), f"--preset is one of auto, {', '.join(PRESETS)}.")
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
class EvaluateConfig(DeviceOptions):
    """Score a trained network on a test split, and draw its curves and errors."""

    run: Path
    """The folder that training wrote."""
    data: Path | None = None
    """Renders of the same models and camera, IDX files, or a BOP data set. Default: what the run was trained on."""
    out: Path | None = None
    """The folder for the pictures and scores.json. Default: the run's, or one inside it for another data set."""
    overwrite: bool = False
    """Replace other results in --out."""
    object: Annotated[int | None, arg(metavar="ID")] = None
    """In a BOP data set, the object to score. Default: those that have the shape of the run's models."""
    min_visible: Annotated[float | None, arg(metavar="SHARE")] = None
    """In a BOP data set, leave out instances of which less than this is visible. Default: 0.1, as BOP does."""
    refine: bool = False
    """Improve each pose by rendering and comparing. Needs OpenGL."""
    sensor: Annotated[str | None, arg(metavar="NAME")] = None
    """In a BOP data set that has several, the sensor whose images are scored, such as cam1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= (self.min_visible or 0) <= 1, "--min-visible is a share from 0 to 1, such as 0.9.")


def checked_box(box: Sequence[float]) -> BoxNumbers:
    values = as_tuple(box)
    numbers = all(isinstance(value, Real) and math.isfinite(value) for value in values)
    require(len(values) == 4 and numbers, "A box is four numbers: X Y W H.")
    x, y, width, height = map(float, values)
    require(min(width, height) >= 1, "A box is X Y W H in pixels, not shares of the image, and at least 1x1.")
    return x, y, width, height


@dataclass
class PredictConfig(DeviceOptions):
    """Find an object's rotation and translation in photographs, and draw its mesh over them."""

    images: Positional[tuple[Path, ...]]
    """Pictures, or folders of them."""
    run: Path
    """The folder that training wrote, or bracket for the bundled weights."""
    box: Annotated[UseAppendAction[tuple[BoxNumbers, ...]], arg(metavar="X Y W H")] = ()
    """Around an object, in pixels: the top left corner, the width and the height. Repeat it for several objects. On a
    plain background, leave it out."""
    intrinsics: Annotated[tuple[float, float, float, float] | None, arg(metavar="FX FY CX CY")] = None
    """The camera, in pixels. Default: the focal length in the file's EXIF; without one, there is no translation."""
    refine: bool = False
    """Improve each pose by rendering and comparing. Needs OpenGL."""
    model: Annotated[str | None, arg(metavar="NAME")] = None
    """Which of the run's models the object is. Default: the network decides."""
    no_overlay: bool = False
    """Write only poses.json."""
    bits: Annotated[int | None, arg(metavar="N")] = field(default=None, kw_only=True)
    """The camera's bit depth, for 16-bit files that do not state it. Default: the fewest that hold the pictures."""
    out: Path | None = None
    """The folder for poses and pictures. Default: a new one under predictions/."""
    overwrite: bool = False
    """Replace other results in --out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.images = tuple(map(Path, as_tuple(self.images)))
        boxes: tuple[Any, ...] = self.box or ()
        if boxes and not isinstance(boxes[0], tuple):  # From Python, one box needs no list around it.
            boxes = (boxes,)
        self.box = tuple(map(checked_box, boxes))
        require(self.images, "Give at least one picture or folder.")
        check_bits(self.bits)


@dataclass(kw_only=True)
class ExportConfig(Config):
    """Write a data set or a trained network in a format that other tools read."""

    data: Path | None = None
    """The folder that `render` wrote."""
    run: Path | None = None
    """The folder that `train-capsnet` wrote."""
    format: Literal["npz", "idx", "png", "bop", "coco", "yolo", "onnx"]
    """For data: Keras's MNIST archive, MNIST's IDX files, PNG files with a CSV, BOP, COCO or YOLO. For a run: onnx."""
    out: Path | None = None
    """The file (npz, onnx) or folder to write. Default: under exports/."""
    unit: Literal["mm", "cm", "m", "in"] | None = None
    """For BOP, the unit of the mesh files. Default: what the file states, else m below a diameter of 5, else mm."""
    overwrite: bool = False
    """Replace an earlier export."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "onnx":
            require(self.run and not (self.data or self.unit), "--format onnx takes --run, and no --data or --unit.")
        else:
            require(self.data and not self.run, f"--format {self.format} takes --data. For --run, the format is onnx.")


@dataclass
class ReconstructConfig(DeviceOptions):
    """Draw reconstructions, a sweep of each capsule dimension, the classes, the routing and a turntable animation."""

    run: Path
    """The folder that training wrote."""
    out: Path | None = None
    """The folder for the pictures. Default: the run's."""
    data: Path | None = None
    """A data set of the same models and camera. Default: the one that the run was trained on."""
    overwrite: bool = False
    """Replace other results in --out."""


@dataclass
class ViewConfig(Config):
    """Look into a data set or a run in the browser. The page is served to this machine only, until Ctrl-C."""

    path: Positional[Path]
    """The folder that `render` or `train-capsnet` wrote, or bracket for the bundled weights."""
    port: int | None = None
    """The port of the page's address. Default: any free one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.path = Path(self.path)
        require(self.port is None or 0 <= self.port < 2**16, "--port is at most 65535, and not negative.")


@dataclass
class DemoConfig(DeviceOptions):
    """Render the bundled bunny, train briefly, print the scores and draw the pictures."""
