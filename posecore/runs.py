"""A run's folder: its settings, its log and its state. docs/data-format.md describes the layout."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posecore.data.idx import open_data_set
from posecore.data.store import MANIFEST, Store, read_manifest
from posecore.errors import PosewrightError, require
from posecore.io.files import Json, changed_settings, locked, read_versioned, remove, replacing, require_own, write_json

FORMAT, VERSION = "posewright-run", 2
DESCRIPTION, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
METRICS, SCORES, STAGES = "metrics.jsonl", "scores.json", "stages"
MESHES = "stored-meshes"


def data_identity(store: Store) -> str:
    """The same for data sets with the same samples, wherever they lie and however they were sharded."""
    settings = {key: value for key, value in store.manifest["settings"].items() if key != "shards"}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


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


def _from_version_1(description: Json) -> None:
    """Add the settings that version 1 had no choice of."""
    settings = description["settings"]
    if description["kind"] == "capsnet":
        settings["architecture"] |= {"body": "paper", "poses": True}
    for recipe in settings.get("stages", {}).values():
        recipe["decay_to"] = None


class Run(Stage):
    """A run that trains in several stages has a folder for each under `stages`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(Path(folder))
        require(
            (self.folder / DESCRIPTION).is_file(),
            f"{self.folder} is not a run: it has no {DESCRIPTION}. Give the folder that training wrote.",
        )
        self.description = read_versioned(self.folder / DESCRIPTION, FORMAT, VERSION, ("kind", "settings", "data"))
        if self.description["version"] == 1:
            _from_version_1(self.description)

    def require_finished(self, kind: str) -> None:
        require(
            self.description["kind"] == kind, f"{self.folder} is a {self.description['kind']} run, not a {kind} one."
        )
        require(self.finished, f"{self.folder} is unfinished. Run the command that started it again, and it continues.")

    def training_data(self, remedy: str = "Give --data.") -> Store:
        """The data set that the run was trained on, even if the two were moved together."""
        places = self.description["data"]["places"]
        for place in places:
            try:
                store = open_data_set(os.path.normpath(self.folder.resolve() / place))
            except PosewrightError:
                continue
            if data_identity(store) == self.description["settings"]["data"]:
                return store
        raise PosewrightError(f"The data set of {self.folder} is no longer at {places[-1]}. {remedy}")


@contextmanager
def claim_run(
    folder: Path, kind: str, settings: Json, store: Store, outputs: list[str], *, overwrite: bool
) -> Iterator[Run]:
    """Hold the run with these settings in `folder`, new or earlier. `outputs` are what else it may have written."""
    require_own(folder, DESCRIPTION)
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"data": data_identity(store), **settings}
    with locked(folder, DESCRIPTION):
        fresh = not (folder / DESCRIPTION).exists()
        if not fresh:
            old = Run(folder)
            changes = changed_settings(old.description["settings"], settings)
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
            data = {"places": [*places, str(place)], "manifest": store.manifest}
            write_json(
                folder / DESCRIPTION,
                {"format": FORMAT, "version": VERSION, "kind": kind, "settings": settings, "data": data},
            )
        yield Run(folder)


def find_data_set(kind: str) -> Path | None:
    """The one data set of this kind under datasets/, if there is any."""
    folders = [path.parent for path in sorted(Path("datasets").glob(f"*/{MANIFEST}"))]
    found = [folder for folder in folders if read_manifest(folder)["kind"] == kind]
    require(len(found) <= 1, f"There are several data sets: {', '.join(map(str, found))}. Choose one with --data.")
    return found[0] if found else None
