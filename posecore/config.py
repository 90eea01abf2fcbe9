"""The settings that several commands share. Importing this module loads no numerical library."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import arg

from posecore.errors import PosewrightError, require

Precision = Literal["auto", "bf16", "fp16", "fp32"]


Intrinsics = tuple[float, float, float, float]
MILLIMETRES_IN = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
LEAST_WARM_UP_STEPS = 10
FINE_TUNING_RATE = 1 / 3
"""Of the preset's. The full rate would undo much of what the network knows."""


def plain_value(value: Any) -> Any:
    """NumPy's and PyTorch's numbers and arrays as Python's own, with every list as a tuple."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain_value, value)) if isinstance(value, list | tuple) else value


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The Python API takes a single value wherever the command line takes a list."""
    value = plain_value(value)
    return tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)


def checked_intrinsics(intrinsics: Any) -> Intrinsics:
    """FX FY CX CY, from those four numbers or from a camera matrix."""
    match plain_value(intrinsics):
        case ((fx, 0, cx), (0, fy, cy), (0, 0, 1)) | (fx, fy, cx, cy):
            values = fx, fy, cx, cy
            if all(isinstance(value, Real) and math.isfinite(value) for value in values) and min(fx, fy) > 0:
                return float(fx), float(fy), float(cx), float(cy)
    raise PosewrightError(
        "Intrinsics are four numbers in pixels, FX FY CX CY, with FX and FY above zero; or from Python the matrix "
        "[[FX, 0, CX], [0, FY, CY], [0, 0, 1]]."
    )


@dataclass
class Config:
    """The options of a command. From Python they may be NumPy's values, which JSON and the checks do not take."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = plain_value(getattr(self, option.name))
            if option.name == "intrinsics" and value is not None:
                value = checked_intrinsics(value)
            setattr(self, option.name, value)


@dataclass
class DeviceOptions(Config):
    """The options of a command that runs a network."""

    device: Annotated[str | None, arg(metavar="cpu|cuda:N")] = field(default=None, kw_only=True)
    """Where the network runs. Default: the first GPU that PyTorch can use, or else the CPU."""


def check_seed(seed: int) -> None:
    require(0 <= seed < 2**63, "--seed is a whole number from 0.")


def check_bits(bits: int | None) -> None:
    require(bits is None or 8 <= bits <= 16, "--bits is from 8 to 16.")


def check_workers(workers: int | None) -> None:
    require(workers is None or 1 <= workers <= 512, "--workers is from 1 to 512.")


@dataclass(frozen=True)
class Recipe:
    epochs: float
    batch_size: int
    learning_rate: float
    warm_up: float = 0.05
    """The share of the steps in which the rate rises to its peak. After that it falls in a line to zero."""
    drop_at: float | None = None
    """If set, the rate is constant instead, and divided by ten after this share of the steps."""
    betas: tuple[float, float] = (0.9, 0.95)
    weight_decay: float = 0.0
    orthogonal: bool = False
    """Train the network's `muon_weights()` with Muon, which orthogonalises their updates, and the rest with Adam."""
    decay_to: float | None = None
    """If set, the rate starts at its peak and decays exponentially to this share of it."""

    def steps(self, samples: int) -> int:
        return math.ceil(self.epochs * samples / self.batch_size)

    def rate(self, step: int, steps: int, first_step: int = 0) -> float:
        """A run that was finished at `first_step` joins the longer schedule. Its optimiser is new, so it warms up."""
        if first_step:
            warm_up_steps = max(self.warm_up * (steps - first_step), LEAST_WARM_UP_STEPS)
            return self.rate(step, steps) * min((step - first_step + 1) / warm_up_steps, 1)
        if self.drop_at is not None:
            return self.learning_rate / (1 if step < self.drop_at * steps else 10)
        if self.decay_to is not None:
            return self.learning_rate * self.decay_to ** (step / steps)
        rising = (step + 1) / (self.warm_up * steps)
        falling = (steps - step) / ((1 - self.warm_up) * steps)
        return self.learning_rate * min(rising, falling, 1)


@dataclass
class TrainingOptions(DeviceOptions):
    data: Path | None = None
    """The data set. Default: the one under datasets/."""
    out: Path | None = None
    """The run's folder. Default: runs/<data set>."""
    gpus: Annotated[str | None, arg(metavar="0,1")] = None
    """CUDA indices; each gets a process. Default: one process, on --device."""
    processes: int | None = None
    """Train in this many processes on the CPU."""
    epochs: float | None = None
    """Passes over the training split. More than a finished run had extends it. Default: the preset's."""
    batch_size: int | None = None
    """Samples in a step, over all processes together. Default: the preset's."""
    learning_rate: float | None = None
    """The peak of the schedule. Default: the preset's, or a third of that with --init."""
    seed: int = 0
    """Decides the first weights and the order of the samples."""
    precision: Precision = "auto"
    """auto takes bf16 where the hardware has it, fp16 on older GPUs and fp32 elsewhere."""
    checkpoint_seconds: float = 30.0
    """The time between checkpoints."""
    overwrite: bool = False
    """Replace the run that is in the folder."""
    even_split: bool = field(default=False, kw_only=True)
    """Give every process the same part of each batch. Default: parts in proportion to their measured speeds."""
    init: Annotated[Path | None, arg(metavar="RUN")] = field(default=None, kw_only=True)
    """Fine-tune the network of this finished run, which stays as it is. The bundled runs are bracket and hand."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gpu_indices()
        require(self.gpus is None or self.processes is None, "Give --gpus or --processes, not both.")
        require(self.gpus is None or self.device in (None, "auto", "cuda"), "Give --gpus or --device, not both.")
        require(
            self.processes is None or str(self.device or "auto") in ("auto", "cpu"),
            "--processes trains on the CPU. For GPUs, give --gpus in its place.",
        )
        require(self.precision in ("auto", "bf16", "fp16", "fp32"), "--precision is auto, bf16, fp16 or fp32.")
        check_seed(self.seed)
        for name, most in (("processes", 256), ("epochs", 1e6), ("batch_size", 2**16), ("learning_rate", math.inf)):
            value = getattr(self, name)
            limit = f" and at most {most:,.0f}" if most < math.inf else ""
            require(value is None or 0 < value <= most, f"--{name.replace('_', '-')} must be above zero{limit}.")

    @property
    def asks_for_epochs(self) -> bool:
        """A finished run is extended only when the user gave its new length."""
        return self.epochs is not None

    def preset_rate(self, recipe: Recipe) -> float:
        return recipe.learning_rate if self.init is None else FINE_TUNING_RATE * recipe.learning_rate

    def adjust(self, recipe: Recipe) -> Recipe:
        """A preset's recipe with what the user set."""
        return replace(
            recipe,
            epochs=self.epochs or recipe.epochs,
            batch_size=self.batch_size or recipe.batch_size,
            learning_rate=self.learning_rate or self.preset_rate(recipe),
        )

    def gpu_indices(self) -> list[int] | None:
        if self.gpus is None:
            return None
        try:
            words = self.gpus if isinstance(self.gpus, list | tuple) else str(self.gpus).split(",")
            indices = [int(word) for word in words]
        except ValueError:
            raise PosewrightError(f"--gpus is a list of CUDA indices, such as 0,1, not {self.gpus!r}.") from None
        require(len(set(indices)) == len(indices), f"--gpus {self.gpus} names a GPU twice.")
        return indices
