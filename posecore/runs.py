"""A run's folder: its settings, its log and its state. docs/data-format.md describes the layout."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from posecore.config import Recipe
from posecore.data.idx import open_data_set
from posecore.data.manifest import MANIFEST, Manifest, parse_manifest, read_manifest
from posecore.data.store import Store
from posecore.errors import PosewrightError, require
from posecore.io.files import SCRATCH_PREFIX, Json, damaged, read_json, replacing, write_json
from posecore.io.own_files import remove_files
from posecore.io.stored_json import parse, read_versioned, to_json
from posecore.run_versions import VERSION, migrate

FORMAT = "posewright-run"
DESCRIPTION, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
METRICS, SCORES, STAGES = "metrics.jsonl", "scores.json", "stages"
MESHES = "stored-meshes"
EXTENSION = "extension.json"
"""While a finished run is trained for longer, the description that it will have afterwards."""
TENSORBOARD, EVENT_FILE = "tensorboard", "events.out.tfevents.*.posewright"
MAIN_STAGE = ""
"""The name of a stage that keeps its log and checkpoint in the run's own folder."""
_MAIN_STAGE_WEIGHTS, _STAGE_NAMES = f"{SCRATCH_PREFIX}stage.safetensors", f"{SCRATCH_PREFIX}stages.json"
StageEpochs = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Everything that decides a run's weights. Each kind of run adds its own."""

    data: str
    """The data set's identity."""
    seed: int
    init: str | None = None
    """The digest of the weights that it started from, if they were another run's."""

    def stage_epochs(self) -> StageEpochs:
        """The epochs of each stage that can be extended. Settings that are a `Recipe` have the main stage alone."""
        assert isinstance(self, Recipe)
        return {MAIN_STAGE: self.epochs}


S = TypeVar("S", bound=RunSettings)


@dataclass(frozen=True)
class _DataRecord:
    places: tuple[str, ...]
    manifest: Json


@dataclass(frozen=True)
class _Description:
    format: str
    version: int
    kind: str
    settings: Json
    data: _DataRecord
    extended_from: tuple[StageEpochs, ...] = ()
    """The lengths at which the run was finished before."""
    first_version: int | None = None
    """If the run was extended, the format version that it began with."""


class Stage:
    """The folder of one training: its log, its checkpoint and in the end its weights."""

    def __init__(self, folder: Path, label: str = "Training") -> None:
        self.folder = folder
        self.label = label

    @property
    def trained_path(self) -> Path:
        """Where the stage leaves its weights, until the whole network is saved."""
        return self.folder / WEIGHTS

    def metrics(self) -> list[Json]:
        """The log. A kill may have cut its last line, which is then left out."""
        path = self.folder / METRICS
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def rewind_metrics(self, step: int) -> None:
        kept = [row for row in self.metrics() if row["step"] <= step]
        with replacing(self.folder / METRICS) as file:
            file.write("".join(json.dumps(row) + "\n" for row in kept).encode())

    def log(self, row: Json) -> None:
        with (self.folder / METRICS).open("a") as file:
            file.write(json.dumps(row) + "\n")

    def remove_events(self) -> None:
        """Those that were written for TensorBoard."""
        paths = self.folder.glob(f"{TENSORBOARD}/*/{EVENT_FILE}")
        remove_files(self.folder, [path.relative_to(self.folder).as_posix() for path in paths])


class Run(Stage):
    """A run is its own main stage. Any others have a folder each under `stages`."""

    def __init__(self, folder: str | os.PathLike[str], description_name: str = DESCRIPTION) -> None:
        super().__init__(Path(folder))
        require(
            (self.folder / DESCRIPTION).is_file(),
            f"{self.folder} is not a run: it has no {DESCRIPTION}. Give the folder that training wrote.",
        )
        self._path = self.folder / description_name
        stored = read_versioned(self._path, FORMAT, VERSION)
        try:
            migrate(stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(self._path, repr(error)) from error
        description = parse(stored, _Description, self._path)
        self.kind = description.kind
        self.version = description.version
        self.first_version = description.first_version or description.version
        self.extended_from = description.extended_from
        self.data_places = description.data.places
        self.manifest = parse_manifest(description.data.manifest, self._path)
        self.stored_settings = description.settings
        """For showing and comparing. To use them, call `settings`."""

    def settings(self, kind: type[S]) -> S:
        return parse(self.stored_settings, kind, self._path)

    @property
    def finished(self) -> bool:
        return (self.folder / WEIGHTS).exists()

    @property
    def trained_path(self) -> Path:
        return self.folder / _MAIN_STAGE_WEIGHTS

    def _stage_names(self) -> list[str]:
        """They are noted, because the user may keep folders beside them. Earlier releases had them in the settings."""
        path = self.folder / _STAGE_NAMES
        noted = parse(read_json(path), list[str], path) if path.exists() else []
        return list(dict.fromkeys([*self.stored_settings.get("stages", ()), *noted]))

    def _stage(self, name: str) -> Stage:
        if not name.isidentifier():
            raise damaged(self._path, f"{name!r} is not the name of a stage")
        return Stage(self.folder / STAGES / name, f"Training the {name}")

    def stages(self) -> list[Stage]:
        """The main one first."""
        return [self, *map(self._stage, self._stage_names())]

    def open_stage(self, name: str) -> Stage:
        """For writing."""
        if name == MAIN_STAGE:
            return self
        if name not in self._stage_names():
            write_json(self.folder / _STAGE_NAMES, [*self._stage_names(), name])
        stage = self._stage(name)
        stage.folder.mkdir(parents=True, exist_ok=True)
        return stage

    def _progress_files(self) -> list[Path]:
        return [path for stage in self.stages() for path in (stage.folder / CHECKPOINT, stage.trained_path)]

    @property
    def has_progress(self) -> bool:
        """Whether a training that was interrupted has something to continue from."""
        return any(path.exists() for path in self._progress_files())

    def remove_progress(self) -> None:
        for path in self._progress_files():
            path.unlink(missing_ok=True)

    def remove_logs(self) -> None:
        """And the folders of stages that this empties."""
        for stage in self.stages():
            stage.remove_events()
            remove_files(self.folder, [(stage.folder / METRICS).relative_to(self.folder).as_posix()])
        (self.folder / _STAGE_NAMES).unlink(missing_ok=True)

    def require_finished(self, kind: str) -> None:
        require(self.kind == kind, f"{self.folder} is a {self.kind} run, not a {kind} one.")
        require(self.finished, f"{self.folder} is unfinished. Run the command that started it again, and it continues.")

    def training_data(self, remedy: str = "Give --data.") -> Store:
        """The data set that the run was trained on, even if the two were moved together."""
        for place in self.data_places:
            try:
                store = open_data_set(os.path.normpath(self.folder.resolve() / place))
            except PosewrightError:
                continue
            if store.manifest.identity == self.manifest.identity:
                return store
        raise PosewrightError(f"The data set of {self.folder} is no longer at {self.data_places[-1]}. {remedy}")


def write_description(path: Path, kind: str, settings: RunSettings, store: Store, extends: Run | None = None) -> None:
    folder, place = path.parent.resolve(), store.folder.resolve()
    places = [str(place)]
    if place.drive == folder.drive:
        places.insert(0, os.path.relpath(place, folder))
    data = _DataRecord(tuple(places), store.manifest.to_json())
    description = _Description(FORMAT, VERSION, kind, to_json(settings), data)
    if extends is not None:
        lengths = (*extends.extended_from, extends.settings(type(settings)).stage_epochs())
        description = replace(description, extended_from=lengths, first_version=extends.first_version)
    write_json(path, to_json(description))


def find_data_set(kind: type[Manifest]) -> Path | None:
    """The one data set of this kind under datasets/, if there is any."""
    folders = [path.parent for path in sorted(Path("datasets").glob(f"*/{MANIFEST}"))]
    found = [folder for folder in folders if isinstance(read_manifest(folder), kind)]
    require(len(found) <= 1, f"There are several data sets: {', '.join(map(str, found))}. Choose one with --data.")
    return found[0] if found else None
