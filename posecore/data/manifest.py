"""What a data set says about itself in manifest.json. docs/data-format.md describes each key."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.geometry.camera import Camera
from posecore.geometry.pose import ModelFrame
from posecore.geometry.symmetry import Symmetry
from posecore.io.files import Json, damaged, write_json
from posecore.io.stored_json import parse, read_versioned, to_json

FORMAT, VERSION = "posewright-data", 1
MANIFEST = "manifest.json"
SPLITS = ("train", "test")
CLEAN = "clean"
"""The field in which randomised data show the model alone, on black."""
M = TypeVar("M", bound="Manifest")


@dataclass(frozen=True)
class Field:
    dtype: str
    shape: tuple[int, ...]
    """Of one row."""

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True, kw_only=True)
class Manifest:
    KIND: ClassVar[str]
    CURRENT_REVISION: ClassVar[int]
    """Of the code that makes this kind's samples. Raise it in the kind's class whenever the same settings come to give
    other samples, so that one data set never holds both."""
    splits: dict[str, int]
    """The number of rows in each."""
    shards: int
    chunk_rows: int
    settings: object
    """Everything that decides the samples."""
    fields: dict[str, Field]
    revision: int | None = None
    """That of the code which began the data set. Releases up to 0.2.0 did not record it."""

    def __post_init__(self) -> None:
        require(self.splits.keys() == set(SPLITS), f"the splits are not {' and '.join(SPLITS)}")
        require(self.shards >= 1 and self.chunk_rows >= 1, "it has no shards or no chunks")

    @property
    def rows(self) -> int:
        return sum(self.splits.values())

    @property
    def identity(self) -> str:
        """The same for data sets with the same samples, wherever they lie and however they were sharded."""
        settings = {key: value for key, value in to_json(self.settings).items() if key != "shards"}
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]

    def split_rows(self, name: str) -> range:
        start = sum(self.splits[earlier] for earlier in SPLITS[: SPLITS.index(name)])
        return range(start, start + self.splits[name])

    def shard_rows(self, shard: int) -> range:
        """Shards split at chunk boundaries, so a chunk holds the same rows however the work is divided."""
        chunks = math.ceil(self.rows / self.chunk_rows)
        start, stop = (min(self.rows, chunks * index // self.shards * self.chunk_rows) for index in (shard, shard + 1))
        return range(start, stop)

    def of_kind(self, kind: type[M], folder: Path) -> M:
        """This manifest of the data set in `folder`, if it is of the kind that a command needs."""
        if not isinstance(self, kind):
            if kind is ObjectManifest:
                refuse_scenes(self, folder)
            raise PosewrightError(f"{folder} holds {self.KIND}, not {kind.KIND}.")
        return self

    def to_json(self) -> Json:
        return {"format": FORMAT, "version": VERSION, "kind": self.KIND, **to_json(self)}


@dataclass(frozen=True)
class SweepSettings:
    ranges: dict[str, tuple[float, ...]]
    """Yaw, pitch, roll and scale: each a value, a range, or a range with a step."""
    shift: float
    up: str
    seed: int

    def bounds(self, name: str) -> tuple[float, float]:
        values = self.ranges[name]
        return (values[0], values[0]) if len(values) == 1 else (values[0], values[1])

    @property
    def scales(self) -> tuple[float, float]:
        return self.bounds("scale")


@dataclass(frozen=True, kw_only=True)
class ObjectSettings:
    models: tuple[str, ...]
    """The meshes' digests."""
    count: int
    shards: int
    camera: Camera
    sweep: SweepSettings
    classes: int
    backgrounds: str | None
    """The digest of the user's pictures."""
    exact: bool
    color: bool
    layers: tuple[str, ...]
    symmetry: tuple[str, ...]
    randomize: bool

    @property
    def covers_every_roll(self) -> bool:
        """Whether an image that is turned about its middle is like the others. Under one fixed light, it is not."""
        least, most = self.sweep.bounds("roll")
        return self.randomize and most - least >= 360


@dataclass(frozen=True)
class DrawingFacts:
    """How a model was drawn."""

    simplified_faces: int | None
    samples: int | float
    cull: bool
    psnr_db: float | None


@dataclass(frozen=True, kw_only=True)
class MeshFacts:
    """What reading a model's file tells."""

    name: str
    file: str
    digest: str
    faces: int
    missing: tuple[str, ...]
    centre: tuple[float, float, float]
    radius: float

    @property
    def frame(self) -> ModelFrame:
        """That of the unit model."""
        return ModelFrame(np.array(self.centre), self.radius)


@dataclass(frozen=True, kw_only=True)
class ModelFacts(MeshFacts):
    drawing: DrawingFacts
    symmetry: Symmetry


@dataclass(frozen=True, kw_only=True)
class ObjectManifest(Manifest):
    KIND = "objects"
    CURRENT_REVISION = 2
    settings: ObjectSettings
    intrinsics: np.ndarray
    models: tuple[ModelFacts, ...]
    regions: tuple[tuple[float, float, float], ...] | None
    """With one model, the centre of each class as a direction from the model to the camera."""

    def model_of(self, labels: np.ndarray) -> np.ndarray:
        """Classes are models if there are several, and else views of the only one."""
        return labels if len(self.models) > 1 else np.zeros_like(labels)

    def rotation_errors_deg(self, estimates: np.ndarray, truths: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The angle from each estimate (n, 3, 3) to the nearest pose that looks like the truth of that class."""
        errors, model_of = np.empty(len(truths)), self.model_of(labels)
        for index in np.unique(model_of):
            own = model_of == index
            errors[own] = self.models[index].symmetry.error(estimates[own], truths[own])
        return np.degrees(errors)


@dataclass(frozen=True, kw_only=True)
class SceneSettings:
    models: tuple[str, ...]
    """The meshes' digests."""
    units_mm: tuple[float, ...]
    units_given: bool
    """Whether the user named them."""
    up: tuple[str | None, ...]
    """For each model, the axis on which it mostly stands."""
    count: int
    shards: int
    camera: Camera
    seed: int
    instances: tuple[int, int]
    empty_share: float
    """Of the frames, those that get no instance whatever `instances` says."""
    pitch: tuple[float, float]
    roll: tuple[float, float]
    scale: tuple[float, float]
    paint: tuple[int, int, int] | None
    finish: str | None
    backgrounds: str | None
    exact: bool
    depth: bool
    symmetry: tuple[str, ...]


@dataclass(frozen=True)
class Level:
    """A simplified surface, and the largest radius at which it stands for the full one."""

    faces: int
    radius_px: int


@dataclass(frozen=True, kw_only=True)
class SceneModelFacts(MeshFacts):
    unit_mm: float
    coloured: bool
    symmetry: Symmetry
    levels: tuple[Level, ...]


@dataclass(frozen=True, kw_only=True)
class SceneManifest(Manifest):
    KIND = "scenes"
    CURRENT_REVISION = 1
    settings: SceneSettings
    intrinsics: np.ndarray
    models: tuple[SceneModelFacts, ...]


def refuse_scenes(manifest: Manifest, folder: Path) -> None:
    require(
        not isinstance(manifest, SceneManifest),
        f"{folder} holds scenes, which this command cannot use. They export as bop, coco or yolo. For a data set of "
        "single objects, render without --scenes.",
    )


@dataclass(frozen=True, kw_only=True)
class HandSettings:
    skeleton: str


@dataclass(frozen=True, kw_only=True)
class HandManifest(Manifest):
    KIND = "hands"
    settings: HandSettings


@dataclass(frozen=True, kw_only=True)
class RenderedHandSettings(HandSettings):
    hand: str
    """The rig's digest."""
    count: int
    seed: int
    shards: int


@dataclass(frozen=True, kw_only=True)
class RenderedHandManifest(HandManifest):
    CURRENT_REVISION = 1
    settings: RenderedHandSettings


@dataclass(frozen=True, kw_only=True)
class PublishedHandSettings(HandSettings):
    labels: str
    """The digest of the frames' names and joints."""


@dataclass(frozen=True, kw_only=True)
class PublishedHandManifest(HandManifest):
    CURRENT_REVISION = 1
    settings: PublishedHandSettings
    parts: tuple[int, ...]
    """The number of rows in each split, or of each of MSRA's subjects."""
    origin: str
    """The folder of the download."""


@dataclass(frozen=True, kw_only=True)
class IdxSettings:
    digest: str
    classes: int


@dataclass(frozen=True, kw_only=True)
class IdxManifest(Manifest):
    """IDX files have none. It is made when they are read, and a run keeps it."""

    KIND = "images"
    settings: IdxSettings
    shards: int = 1
    chunk_rows: int = 1


def parse_manifest(value: Json, path: Path) -> Manifest:
    kinds: dict[object, type[Manifest]] = {
        ObjectManifest.KIND: ObjectManifest,
        SceneManifest.KIND: SceneManifest,
        HandManifest.KIND: PublishedHandManifest if "origin" in value else RenderedHandManifest,
        IdxManifest.KIND: IdxManifest,
    }
    if (kind := kinds.get(str(value.get("kind")))) is None:
        raise damaged(path, "no known kind")
    return parse(value, kind, path)


def read_manifest(folder: Path) -> Manifest:
    require(
        (folder / MANIFEST).is_file(),
        f"{folder} is not a data set: it has no {MANIFEST}. Give the folder that `render` wrote.",
    )
    return parse_manifest(read_versioned(folder / MANIFEST, FORMAT, VERSION), folder / MANIFEST)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest.to_json())
