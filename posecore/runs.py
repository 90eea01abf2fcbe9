"""A run's folder: its settings, its log and its state. docs/data-format.md describes the layout."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from posecore.data.idx import open_data_set
from posecore.data.manifest import MANIFEST, Manifest, parse_manifest, read_manifest
from posecore.data.store import Store
from posecore.errors import PosewrightError, require
from posecore.io.files import Json, damaged, locked, remove, replacing, require_own, write_json
from posecore.io.stored_json import changed_settings, parse, read_versioned, to_json
from posecore.run_versions import VERSION, migrate

FORMAT = "posewright-run"
DESCRIPTION, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
METRICS, SCORES, STAGES = "metrics.jsonl", "scores.json", "stages"
MESHES = "stored-meshes"


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Everything that decides a run's weights. Each kind of run adds its own."""

    data: str
    """The data set's identity."""
    seed: int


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


class Stage:
    """The folder of one training: its log, its checkpoint and in the end its weights."""

    def __init__(self, folder: Path, label: str = "Training") -> None:
        self.folder, self.label = folder, label

    @property
    def finished(self) -> bool:
        return (self.folder / WEIGHTS).exists()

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


class Run(Stage):
    """A run that trains in several stages has a folder for each under `stages`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(Path(folder))
        require(
            (self.folder / DESCRIPTION).is_file(),
            f"{self.folder} is not a run: it has no {DESCRIPTION}. Give the folder that training wrote.",
        )
        self._path = self.folder / DESCRIPTION
        stored = read_versioned(self._path, FORMAT, VERSION)
        try:
            migrate(stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(self._path, repr(error)) from error
        description = parse(stored, _Description, self._path)
        self.kind = description.kind
        self.version = description.version
        self.data_places = description.data.places
        self.manifest = parse_manifest(description.data.manifest, self._path)
        self.stored_settings = description.settings
        """For showing and comparing. To use them, call `settings`."""

    def settings(self, kind: type[S]) -> S:
        return parse(self.stored_settings, kind, self._path)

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


@contextmanager
def claim_run(
    folder: Path, kind: str, settings: RunSettings, store: Store, outputs: list[str], *, overwrite: bool
) -> Iterator[Run]:
    """Hold the run with these settings in `folder`, new or earlier. `outputs` are what else it may have written."""
    require_own(folder, DESCRIPTION)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, DESCRIPTION):
        fresh = not (folder / DESCRIPTION).exists()
        if not fresh:
            old = Run(folder)
            changes = changed_settings(old.stored_settings, settings)
            has_work = any(folder.glob("*.safetensors")) or any(folder.glob(f"{STAGES}/*/*.safetensors"))
            require(
                overwrite or not (changes and has_work),
                f"{folder} holds a run with other settings ({changes}). Choose another --out, or add --overwrite.",
            )
            if fresh := bool(changes) or (overwrite and old.finished):
                for name in (CHECKPOINT, STAGES, SCORES, WEIGHTS, METRICS, *outputs):
                    remove(folder / name)
        if fresh:
            place = store.folder.resolve()
            places = [os.path.relpath(place, folder.resolve())] if place.drive == folder.resolve().drive else []
            data = _DataRecord((*places, str(place)), store.manifest.to_json())
            write_json(folder / DESCRIPTION, to_json(_Description(FORMAT, VERSION, kind, to_json(settings), data)))
        yield Run(folder)


def find_data_set(kind: type[Manifest]) -> Path | None:
    """The one data set of this kind under datasets/, if there is any."""
    folders = [path.parent for path in sorted(Path("datasets").glob(f"*/{MANIFEST}"))]
    found = [folder for folder in folders if isinstance(read_manifest(folder), kind)]
    require(len(found) <= 1, f"There are several data sets: {', '.join(map(str, found))}. Choose one with --data.")
    return found[0] if found else None
