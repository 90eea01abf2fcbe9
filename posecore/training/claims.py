"""What a training command does to the folder it is given: start a run, continue it, extend it or replace it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from posecore.data.manifest import Manifest, ObjectManifest
from posecore.data.store import Store
from posecore.errors import require
from posecore.io.files import locked, remove, require_own, scratch_path
from posecore.io.own_files import move_into, remove_files, remove_if_empty
from posecore.io.result_folders import remove_results, remove_results_here
from posecore.io.stored_json import changed_settings
from posecore.io.unrecorded_results import training_results
from posecore.runs import DESCRIPTION, EXTENSION, MESHES, SCORES, WEIGHTS, Run, RunSettings, write_description

Action = Literal["start", "continue", "extend", "replace"]
_MESH_FILE = re.compile(r"\d+\.(mesh|simplified|sketch)\.npz")


@dataclass(frozen=True)
class Request:
    """The run that a command asks for."""

    folder: Path
    kind: str
    settings: RunSettings
    store: Store
    origin: Run | None = None
    """The run whose weights it starts from."""
    copy_meshes: Callable[[Path], None] | None = None
    """Makes the folder that it is given, with the meshes that the run keeps."""


@contextmanager
def claim(request: Request, *, overwrite: bool, may_extend: bool) -> Iterator[Action]:
    """Keep other jobs out of the folder, and decide what is to be done in it. Nothing there changes yet."""
    folder = request.folder
    if request.origin is not None and folder.exists():
        require(
            not folder.samefile(request.origin.folder),
            f"The new run would take the place of {folder}, which --init starts from. Choose another --out. To train "
            "that run for longer, repeat its command with more --epochs.",
        )
    require_own(folder, DESCRIPTION)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, DESCRIPTION):
        yield _decide(request, overwrite, may_extend)


def _decide(request: Request, overwrite: bool, may_extend: bool) -> Action:
    folder = request.folder
    if not (folder / DESCRIPTION).exists():
        return "start"
    old = Run(folder)
    changes = _changes(old, request)
    if not changes:
        # Until the scores are there, this very command may have been interrupted.
        complete = old.finished and (folder / SCORES).exists()
        return "replace" if overwrite and complete else "continue"
    if overwrite or not (old.finished or old.has_progress):
        return "replace"
    require(
        may_extend and old.finished and _only_longer(old, request),
        f"{folder} holds a run with other settings ({changes}). Choose another --out, or add --overwrite.",
    )
    if (folder / EXTENSION).exists() and old.has_progress:
        changes = _changes(Run(folder, EXTENSION), request)
        require(
            not changes,
            f"Another extension of {folder} is unfinished ({changes}). Repeat its command, or give it up by deleting "
            f"{folder / EXTENSION}.",
        )
    return "extend"


def _changes(old: Run, request: Request) -> str:
    if old.kind != request.kind:
        return f"kind was {old.kind} and is now {request.kind}"
    # Through `asdict`, a key that an older run lacks counts with its default.
    return changed_settings(asdict(old.settings(type(request.settings))), asdict(request.settings))


def _without_epochs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_epochs(each) for key, each in value.items() if key != "epochs"}


def _only_longer(old: Run, request: Request) -> bool:
    if old.kind != request.kind:
        return False
    earlier, wanted = old.settings(type(request.settings)), request.settings
    if _without_epochs(asdict(earlier)) != _without_epochs(asdict(wanted)):
        return False
    return all(wanted.stage_epochs()[name] >= epochs for name, epochs in earlier.stage_epochs().items())


def begin(request: Request, action: Action) -> Run:
    """Make the folder ready for training. Call it after every check, because this is what deletes."""
    folder = request.folder
    new_meshes = scratch_path(folder / MESHES, "new")
    remove(new_meshes)
    needs_meshes = action == "replace" or not (folder / WEIGHTS).exists() or not (folder / MESHES).exists()
    if request.copy_meshes and needs_meshes:
        request.copy_meshes(new_meshes)  # First, as it may find one damaged.
    if action == "replace":
        old = Run(folder)
        _empty(old)
        # A data set may have been stripped of its meshes, and then the run has the only copies.
        if new_meshes.exists() or _mesh_digests(old.manifest) != _mesh_digests(request.store.manifest):
            _remove_meshes(folder / MESHES)
    if action in ("start", "replace"):
        write_description(folder / DESCRIPTION, request.kind, request.settings, request.store)
    if new_meshes.exists():
        move_into(new_meshes, folder / MESHES)
    run = Run(folder)
    if run.finished and not (folder / EXTENSION).exists():
        run.remove_progress()  # A kill left it, or an extension that was given up.
    if action == "extend":
        write_description(folder / EXTENSION, request.kind, request.settings, request.store, extends=run)
    return run


def remove_old_results(folder: Path) -> None:
    """Delete the scores and pictures that Posewright put into a run's folder, and into its own subfolders there."""
    for inner in (folder / "refined", *folder.glob("on-*")):
        if not inner.is_symlink() and not (inner / DESCRIPTION).exists():
            remove_results(inner)
    drawn_by_training = training_results(folder)
    remove_results_here(folder)
    remove_files(folder, drawn_by_training)


def _empty(run: Run) -> None:
    """In this order, a kill leaves no result without its network, and no network without its log."""
    if run.finished:
        remove_old_results(run.folder)
    run.remove_progress()
    remove_files(run.folder, [EXTENSION, WEIGHTS])
    run.remove_logs()


def _mesh_digests(manifest: Manifest) -> tuple[str, ...]:
    return manifest.settings.models if isinstance(manifest, ObjectManifest) else ()


def _remove_meshes(folder: Path) -> None:
    if folder.is_symlink():  # What it leads to is not this run's.
        folder.unlink()
    remove_files(folder, [path.name for path in folder.glob("*.npz") if _MESH_FILE.fullmatch(path.name)])
    remove_if_empty(folder)
