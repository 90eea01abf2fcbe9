"""The settings of the commands in this package. Importing this module loads no numerical library."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from posecore.config import (
    MILLIMETRES_IN,
    Config,
    DeviceOptions,
    Recipe,
    TrainingOptions,
    as_tuple,
    check_seed,
    check_workers,
)
from posecore.errors import PosewrightError, require
from render.config import MAX_COUNT

Widths = tuple[int, ...]
Method = Literal["unit-vectors", "offsets", "regression"]
Finder = Literal["detector", "nearest"]


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's."""

    points: int = 1024
    centres: tuple[int, int] = (512, 128)
    neighbours: tuple[int, int] = (64, 64)
    radii: tuple[float, float] = (0.122, 0.2)
    abstractions: tuple[Widths, ...] = ((64, 64, 128), (128, 128, 256), (256, 512, 1024))
    propagations: tuple[Widths, ...] = ((256, 256), (256, 128), (128, 128, 128))
    regressor: Widths = (1024, 512)
    coordinates: bool = False
    """Whether a point's coordinates are input features beside its normal."""
    target_points: int = 64
    modules: int = 2
    method: Method = "unit-vectors"


@dataclass(frozen=True)
class Voting:
    """The defaults are the paper's."""

    votes: int = 25
    weighted: bool = True
    fallback_mm: float = 7.5
    components: int = 30


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    voting: Voting
    stacks: Recipe
    regressor: Recipe
    detector: Recipe
    vote_weight: float
    """How much the distance of the voted joints counts in the loss, beside the fields' squared error."""


_PAPER_RECIPE = Recipe(60, 32, 1e-3, betas=(0.5, 0.999), weight_decay=5e-4, drop_at=0.5)
_DETECTOR_RECIPE = Recipe(3, 32, 4e-3)
PRESETS = {
    "paper": Preset(Architecture(), Voting(), _PAPER_RECIPE, replace(_PAPER_RECIPE, epochs=10), _DETECTOR_RECIPE, 0),
    "compact": Preset(
        Architecture(
            points=256,
            centres=(96, 32),
            neighbours=(12, 12),
            radii=(0.22, 0.45),
            abstractions=((32, 64), (96, 128), (192, 384)),
            propagations=((256, 192), (128,), (128, 128)),
            regressor=(512, 256),
            coordinates=True,
            target_points=48,
        ),
        Voting(votes=12, fallback_mm=40.0, components=0),
        Recipe(8, 64, 7e-3, weight_decay=0.05, warm_up=0.02, orthogonal=True),
        Recipe(1, 64, 2e-3),
        _DETECTOR_RECIPE,
        1.0,
    ),
}


@dataclass
class RenderHandsConfig(Config):
    """Render depth frames of a skinned hand with exact joints. Run it again after an interruption, and it continues."""

    out: Path = Path("datasets/hands")
    """The folder to write."""
    count: int = 140_000
    """Hands in all; a fiftieth of them are the test split."""
    seed: int = 0
    """Decides everything that varies."""
    hand: Path | None = None
    """A rig of your own, as .npz. Default: the bundled MakeHuman hand."""
    shard: Annotated[str | None, arg(metavar="I/N")] = None
    """Render part I (from 0) of N. Default: the rank under torchrun or Slurm, or else everything."""
    workers: int | None = None
    """Rendering processes. Default: one for each core, or two for a GPU."""
    gpu: int | None = None
    """The CUDA index of the GPU to render on. Default: the launcher's local rank, the first GPU, or else the CPU."""
    overwrite: bool = False
    """Replace the data set that is in the folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(2 <= self.count <= MAX_COUNT, f"--count is from 2 to {MAX_COUNT:,}.")
        check_seed(self.seed)
        check_workers(self.workers)


@dataclass
class TrainHandConfig(TrainingOptions):
    """Train the hand detector and the P2P network on rendered hands, or on NYU, ICVL or MSRA as downloaded.
    Run it again after an interruption, and it continues."""

    preset: Literal["compact", "paper"] = "compact"
    """paper is the published network and recipe, and wants a GPU; compact trains on a CPU."""
    modules: int = 2
    """Stacked PointNets."""
    method: Method = "unit-vectors"
    """What the network outputs beside heat-maps; regression is the direct method alone."""
    augment: Literal["auto", "none", "arm", "arm-and-stretch"] = "auto"
    """auto follows the paper: arm on NYU, none on MSRA, and both on ICVL and on rendered hands."""
    fold: int | None = None
    """For MSRA, the subject (0 to 8) to leave out and test on."""
    regressor_epochs: float | None = None
    """For the fall-back's training stage; 0 leaves it out. Default: the preset's, scaled like --epochs."""
    detector_epochs: float | None = None
    """For the hourglass detector; 0 leaves it out. Default: the preset's, scaled like --epochs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.preset in PRESETS, f"--preset is one of {', '.join(PRESETS)}.")
        require(1 <= self.modules <= 4, "--modules is from 1 to 4.")
        require(self.fold is None or 0 <= self.fold <= 8, "--fold is from 0 to 8.")
        for epochs in (self.regressor_epochs, self.detector_epochs):
            require(epochs is None or 0 <= epochs <= 1e6, "Epochs are from 0 to 1,000,000.")

    @property
    def asks_for_epochs(self) -> bool:
        return any(epochs is not None for epochs in (self.epochs, self.regressor_epochs, self.detector_epochs))


@dataclass
class EvaluateHandConfig(DeviceOptions):
    """Score a run on a data set, or a file of predictions against a file of labels."""

    run: Path | None = None
    """The folder that training wrote. Default: the bundled weights."""
    data: Path | None = None
    """Rendered hands, or NYU, ICVL or MSRA as downloaded. Default: what the run was trained on."""
    dataset: Literal["nyu", "icvl", "msra"] | None = None
    """Whose camera and joints --labels and --predictions have."""
    labels: Path | None = None
    """A line for each frame, with u v d for each joint."""
    predictions: Path | None = None
    """The same, to be scored."""
    out: Path | None = None
    """The folder for the plots, scores and predictions. Default: a new one under evaluations/."""
    split: Literal["test", "train"] = "test"
    """Of rendered hands. A data set that the run was not trained on can be scored on its larger split."""
    finder: Finder | None = None
    """How to find the hand in NYU and ICVL frames. Default: the run's detector if it has one."""
    votes: int | None = None
    """The hottest points that vote for a joint. Default: the run's."""
    unweighted: bool = False
    """Count every vote the same."""
    fallback_mm: float | None = None
    """The spread of votes above which the regressor answers; inf is never. Default: the run's."""
    components: int | None = None
    """Principal components that a pose is projected on; 0 is no constraint. Default: the run's."""
    overwrite: bool = False
    """Replace other results in --out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [value is not None for value in (self.dataset, self.labels, self.predictions)]
        require(all(given) or not any(given), "--dataset, --labels and --predictions go together. Give all three.")
        require(not (self.labels and (self.run or self.data)), "Give either --run and --data, or the two files.")
        require(self.votes is None or self.votes >= 1, "--votes is at least 1.")
        require(
            (self.fallback_mm or 0) >= 0 and (self.components or 0) >= 0, "--fallback-mm and --components are from 0."
        )

    def voting(self, own: Voting) -> Voting:
        return Voting(
            self.votes or own.votes,
            own.weighted and not self.unweighted,
            own.fallback_mm if self.fallback_mm is None else self.fallback_mm,
            own.components if self.components is None else self.components,
        )


@dataclass
class PredictHandConfig(DeviceOptions):
    """Find the joints of a hand in depth frames."""

    depth: Positional[tuple[Path, ...]]
    """16-bit PNG, NYU's RGB PNG, MSRA's .bin or .npy files, or folders of them."""
    intrinsics: Annotated[tuple[float, float, float, float] | None, arg(metavar="FX FY CX CY")] = None
    """The depth camera, in pixels. NYU's and MSRA's own files need none."""
    left: bool = False
    """The hand looks like a left one. In a mirrored picture, that is the person's right."""
    depth_unit: Annotated[str, arg(metavar="UNIT")] = "mm"
    """mm, cm, m, or the millimetres in one unit, such as 0.125."""
    run: Path | None = None
    """The folder that training wrote. Default: the bundled weights."""
    finder: Finder | None = None
    """The hourglass detector, or the nearest object. Default: the run's detector if it has one."""
    fields: bool = False
    """Also draw the heat-maps and vector fields on each frame's cloud."""
    out: Path | None = None
    """The folder for joints and pictures. Default: a new one under predictions/."""
    overwrite: bool = False
    """Replace other results in --out."""
    no_overlay: bool = False
    """Draw no overlays and no animation. They take longer than the joints."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.depth = tuple(map(Path, as_tuple(self.depth)))
        require(self.depth, "Give at least one depth frame or folder.")
        unit_in_mm(self.depth_unit)


def unit_in_mm(unit: str | float) -> float:
    try:
        factor = MILLIMETRES_IN.get(str(unit)) or float(unit)
        if 0 < factor < math.inf:
            return factor
    except ValueError:
        pass
    raise PosewrightError(f"The depth unit is mm, cm, m or the millimetres in one unit, not {unit!r}.")
