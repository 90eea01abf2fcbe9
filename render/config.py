"""The settings of the commands in this package. Importing this module loads no numerical library."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from posecore.config import MILLIMETRES_IN, Config, as_tuple, check_seed, check_workers
from posecore.errors import PosewrightError, require

DEFAULT_COUNT, DEFAULT_SIZE = 70_000, 28
RANDOMIZED_SIZE, RANDOMIZED_FIELD_OF_VIEW_DEG = 64, 15.0
"""For photographs: clutter needs more pixels, and the model is as far away as things usually are, five diameters."""
MAX_COUNT, MAX_SIZE = 1_000_000_000, 2048
SCENE_SIZE, MAX_INSTANCES = (640, 480), 12
Layer = Literal["depth", "mask", "normals"]
Range = Annotated[tuple[float, ...], arg(metavar="MIN [MAX [STEP]]")]


def image_extent(size: int | Sequence[int]) -> tuple[int, int]:
    sides = as_tuple(size)
    require(
        len(sides) in (1, 2) and all(side == int(side) and 1 <= side <= MAX_SIZE for side in sides),
        f"--size is one number, or a width and a height, from 1 to {MAX_SIZE} pixels.",
    )
    return int(sides[0]), int(sides[-1])


@dataclass
class RenderConfig(Config):
    """Render a labelled data set from one or more meshes. Run it again after an interruption, and it continues."""

    model: Annotated[tuple[str, ...], arg(metavar="MESH [MESH ...]")]
    """Mesh files, folders of them, or a bundled model (bunny, bracket). With several, each is a class."""
    out: Path | None = None
    """The folder to write. Default: datasets/<model>."""
    count: int | None = None
    """Images in all; a seventh of them are the test split. Default: 70000, or 2100 scenes of 640x480."""
    size: Annotated[tuple[int, ...], arg(metavar="PIXELS [HEIGHT]")] = ()
    """The side of the images, or their width and height. Default: 28; 64 with --randomize; 640 480 with --scenes."""
    seed: int = 0
    """Decides the poses and everything that --randomize varies."""
    exact: bool = False
    """Draw the full mesh with 8x8 samples a pixel."""
    color: bool = False
    """RGB in place of grey."""
    layers: tuple[Layer, ...] = ()
    """Also store these, from the full mesh, at the pixel centres."""
    intrinsics: Annotated[tuple[float, float, float, float] | None, arg(metavar="FX FY CX CY")] = None
    """Your camera, in pixels. Default: a centred one with a field of view of 30 degrees, or 15 with --randomize."""
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    """The model's axis that points up when pitch and roll are 0. Default: what the file states, or else y."""
    yaw: Range = ()
    """Degrees about the up axis. A STEP in any of the four ranges makes a regular sweep."""
    pitch: Annotated[Range, arg(aliases=("--elevation",))] = ()
    """Degrees by which the camera looks down on the model."""
    roll: Range = ()
    """Degrees clockwise in the image."""
    scale: Range = ()
    """Apparent size; at 1 the model just fits in every rotation. Default: 0.7 1."""
    shift: float | None = None
    """Move the model by up to this many pixels in x and y. Default: 0, or 6% of the image with --randomize."""
    classes: int | None = None
    """With one model, the number of regions of viewing direction that serve as classes. Default: 10."""
    symmetry: Annotated[tuple[str, ...], arg(metavar="SPEC [SPEC ...]")] = ("auto",)
    """auto, none, or AXIS:ORDER such as z:inf or 1,1,0:2; with several models, NAME=SPEC."""
    randomize: bool = False
    """Vary lights, material, colour, background, occluders, blur, noise and framing."""
    backgrounds: Path | None = None
    """With --randomize or --scenes, a folder of pictures to use as backgrounds. Default: generated ones."""
    shard: Annotated[str | None, arg(metavar="I/N")] = None
    """Render part I (from 0) of N. Default: the rank under torchrun or Slurm, or else everything."""
    workers: int | None = None
    """Rendering processes. Default: one for each core, or two for a GPU."""
    gpu: int | None = None
    """The CUDA index of the GPU to render on. Default: the launcher's local rank, the first GPU, or else the CPU."""
    overwrite: bool = False
    """Replace the data set that is in the folder."""
    scenes: bool = False
    """Whole frames in colour, with several instances among other things. --pitch and --roll are then the camera's."""
    instances: Annotated[tuple[int, ...], arg(metavar="MIN [MAX]")] = ()
    """With --scenes, how many to place in a frame, up to 12. Default: 1 10, and none in a tenth of the frames."""
    paint: Annotated[str | None, arg(metavar="COLOUR")] = None
    """With --scenes, the colour of meshes that have none, such as orange or '#c0c0c0'. Default: every colour."""
    finish: Literal["matt", "glossy", "metal"] | None = None
    """With --scenes, the finish of the models. Default: it varies."""
    unit: tuple[Literal["mm", "cm", "m", "in"], ...] = ()
    """With --scenes, the unit of all mesh files, or of each. Default: what they state, or m or mm by their size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model = tuple(map(os.fspath, as_tuple(self.model)))
        object_size = RANDOMIZED_SIZE if self.randomize else DEFAULT_SIZE
        self.size = image_extent(as_tuple(self.size) or (SCENE_SIZE if self.scenes else object_size))
        self.symmetry = as_tuple(self.symmetry)
        self.instances = as_tuple(self.instances)
        self.unit = as_tuple(self.unit)
        self.layers = tuple(sorted(set(as_tuple(self.layers))))
        require(self.model, "Give at least one mesh with --model.")
        check_layers(self.layers)
        require(self.up in (None, "x", "y", "z", "-x", "-y", "-z"), "--up is x, y, z, -x, -y or -z.")
        require(self.count is None or 1 <= self.count <= MAX_COUNT, f"--count is from 1 to {MAX_COUNT:,}.")
        check_seed(self.seed)
        require(self.classes is None or 1 <= self.classes <= 1000, "--classes is from 1 to 1000.")
        check_workers(self.workers)
        require(0 <= (self.shift or 0) <= min(self.size) / 2, "--shift is from 0 to half of --size, in pixels.")
        require(self.randomize or self.scenes or not self.backgrounds, "--backgrounds needs --randomize. Add it.")
        for name in ("yaw", "pitch", "roll", "scale"):
            values = tuple(map(float, as_tuple(getattr(self, name))))
            setattr(self, name, values)
            require(
                len(values) <= 3 and all(map(math.isfinite, values)) and list(values[:2]) == sorted(values[:2]),
                f"--{name} is one value, MIN MAX, or MIN MAX STEP, with MIN no greater than MAX.",
            )
            require(all(step > 0 for step in values[2:]), f"The STEP of --{name} must be above zero.")
        require(all(0.01 <= value <= 10 for value in self.scale[:2]), "--scale is from 0.01 to 10.")
        if self.scenes:
            self._check_scenes()
        else:
            for name in ("instances", "paint", "finish", "unit"):
                require(getattr(self, name) in (None, ()), f"--{name} needs --scenes. Add it.")

    def _check_scenes(self) -> None:
        for name in ("yaw", "shift", "classes"):
            require(getattr(self, name) in (None, ()), f"--{name} means nothing with --scenes. Leave it out.")
        for name in ("pitch", "roll", "scale"):
            require(len(getattr(self, name)) < 3, f"Scenes are random, so --{name} takes no STEP with --scenes.")
        require("normals" not in self.layers, "--layers normals is not available with --scenes. Leave it out.")
        require(all(0 <= value <= 90 for value in self.pitch), "With --scenes, --pitch is from 0 to 90.")
        require(all(value <= 1 for value in self.scale), "With --scenes, --scale is at most 1.")
        counts = [0, *self.instances, MAX_INSTANCES]
        require(
            len(self.instances) <= 2 and counts == sorted(counts) and all(isinstance(each, int) for each in counts),
            f"--instances is one number, or MIN MAX, from 0 to {MAX_INSTANCES}.",
        )
        require(self.finish in (None, "matt", "glossy", "metal"), "--finish is matt, glossy or metal.")
        require(set(self.unit) <= MILLIMETRES_IN.keys(), "--unit is mm, cm, m or in.")


def check_layers(layers: Sequence[str]) -> None:
    require(set(layers) <= {"depth", "mask", "normals"}, "The layers are depth, mask and normals.")


def shard_of(text: str | None) -> tuple[int, int]:
    """This job's shard and the number of shards: as given, or from the launcher that started the job."""
    variables = os.environ
    if text is None:
        if "TORCHELASTIC_RUN_ID" in variables or ("RANK" in variables and "WORLD_SIZE" in variables):
            return int(variables["RANK"]), int(variables["WORLD_SIZE"])
        shard, shards = 0, 1
        if "SLURM_ARRAY_TASK_COUNT" in variables:
            first, last, step = (int(variables.get(f"SLURM_ARRAY_TASK_{key}", 1)) for key in ("MIN", "MAX", "STEP"))
            shard = (int(variables["SLURM_ARRAY_TASK_ID"]) - first) // step
            shards = int(variables["SLURM_ARRAY_TASK_COUNT"])
            require(shards == (last - first) // step + 1, "This Slurm job array has gaps. Give --shard I/N.")
        # SLURM_NTASKS is also set in the batch script itself, which is one process. This is set only by srun.
        tasks = int(variables.get("SLURM_STEP_NUM_TASKS", 1))
        return shard * tasks + (int(variables["SLURM_PROCID"]) if tasks > 1 else 0), shards * tasks
    try:
        shard, shards = map(int, text.split("/"))
    except ValueError:
        raise PosewrightError(f"--shard is I/N, such as 0/4, not {text!r}.") from None
    require(0 <= shard < shards <= 4096, "--shard I/N needs I from 0 to N - 1, and N up to 4096.")
    return shard, shards


@dataclass
class ExportConfig(Config):
    """Write a data set in a format that other tools read."""

    data: Path
    """The folder that `render` wrote."""
    format: Literal["npz", "idx", "png", "bop", "coco", "yolo"]
    """Keras's MNIST archive, MNIST's IDX files, PNG files with a CSV, or a BOP, COCO or YOLO data set."""
    out: Path | None = None
    """The file (npz) or folder to write. Default: exports/<name>.npz or exports/<name>-<format>."""
    unit: Literal["mm", "cm", "m", "in"] | None = None
    """For BOP, the unit of the mesh files. Default: what the file states, or m or mm by the size, if that is plain."""
    overwrite: bool = False
    """Replace an earlier export."""


@dataclass
class InspectConfig(Config):
    """Describe a mesh, a data set or a run, or compare several runs."""

    path: Positional[tuple[Path, ...]]
    """A mesh file, a bundled model's name, the folder of a data set, or those of one or more runs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.path = tuple(map(Path, as_tuple(self.path)))
        require(self.path, "Give a mesh, a data set or a run.")


@dataclass
class DoctorConfig(Config):
    """Say which OpenGL back end and devices are in use, and how to mend what is missing."""
