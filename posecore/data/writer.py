"""Starting a data set, or putting one in the place of another. A kill at any moment does no harm."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from posecore.data.manifest import (
    MANIFEST,
    Field,
    Manifest,
    ObjectManifest,
    PublishedHandManifest,
    read_manifest,
    write_manifest,
)
from posecore.data.shard_folders import (
    discard,
    discard_unfinished,
    missing_shards,
    own_names,
    require_room,
    shard_folders,
)
from posecore.errors import require
from posecore.io.files import SCRATCH_PREFIX, locked, remove, require_own, scratch_path
from posecore.io.own_files import deliver, names_in, read_record, remove_files, remove_if_empty, require_replaceable
from posecore.io.stored_json import changed_settings

SOURCE = "source"
"""The folder for what the samples are made from."""
PREVIEW = "contact-sheet.png"
_SOURCE_RECORD = f"{SCRATCH_PREFIX}source.files"


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Lock `folder`, and give an empty folder inside it in which to gather the source of a data set."""
    require_own(folder, MANIFEST)
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder, MANIFEST, wait=True):
            stage = scratch_path(folder / SOURCE, "partial")
            _finish_publishing(folder)
            remove(stage)
            stage.mkdir()
            try:
                yield stage
            finally:
                remove(stage)
    except Exception:
        if created and not (folder / MANIFEST).exists():
            remove(scratch_path(folder / MANIFEST, "lock"))
            remove_if_empty(folder)
        raise


def _earlier_manifest(folder: Path) -> Manifest | None:
    return read_manifest(folder) if (folder / MANIFEST).exists() else None


def matching_manifest(folder: Path, settings: object, *, overwrite: bool) -> Manifest | None:
    """The manifest in `folder` if it is for these settings; None if a new data set may be started there."""
    manifest = _earlier_manifest(folder)
    if manifest is None:
        return None
    remedy = "Choose another --out, or add --overwrite."
    if changes := changed_settings(manifest.settings, settings):
        require(overwrite, f"{folder} holds a data set with other settings ({changes}). {remedy}")
        return None
    if manifest.revision == manifest.CURRENT_REVISION:
        return manifest
    if overwrite:
        return None
    require(
        not missing_shards(folder, manifest),
        f"{folder} was begun by another release of Posewright, whose samples may differ from this one's. Finish it "
        "with that release, or add --overwrite to start again.",
    )
    return manifest


def _own_source(folder: Path, manifest: Manifest | None) -> set[str]:
    """The files in `source` that are the data set's. Before there were revisions, they were not recorded."""
    if manifest is None:
        return set()
    if manifest.revision is not None:
        return set(read_record(folder / SOURCE / _SOURCE_RECORD).files)
    if isinstance(manifest, PublishedHandManifest):
        return {"frames.json", "joints_mm.npy"}
    if not isinstance(manifest, ObjectManifest):
        return {"hand.npz"}
    names = {"backgrounds.npy"} if manifest.settings.randomize else set()
    for index, model in enumerate(manifest.models):
        names.add(f"{index}.mesh.npz")
        if model.drawing.simplified_faces:
            names.add(f"{index}.simplified.npz")
    return names


def publish(folder: Path, stage: Path, manifest: Manifest, inputs: Collection[Path] = ()) -> None:
    """Make `stage` the source of the data set in `folder`, in place of the one that was there."""
    earlier = _earlier_manifest(folder)
    own = _own_source(folder, earlier)
    require_replaceable(folder / SOURCE, {*names_in(stage), *own}, own, inputs)
    require_replaceable(folder, [PREVIEW], [PREVIEW], inputs)
    require_room(folder, manifest, earlier)
    with ExitStack() as idle:
        if earlier:
            for shard in shard_folders(folder, earlier):
                idle.enter_context(locked(folder, shard.name))
            for shard in shard_folders(folder, earlier):
                discard(shard, own_names(earlier))
                discard_unfinished(shard, earlier)
            remove_files(folder, [PREVIEW])
        for shard in shard_folders(folder, manifest):
            discard(shard, [])  # A folder of the user's with this name must not pass for a finished shard.
        write_manifest(stage, manifest)
        stage.rename(scratch_path(folder / SOURCE, "ready"))
        _finish_publishing(folder)


def _finish_publishing(folder: Path) -> None:
    """The steps after the new source is whole. Each can be repeated, so a kill among them does no harm."""
    ready, record = scratch_path(folder / SOURCE, "ready"), folder / SOURCE / _SOURCE_RECORD
    if (ready / MANIFEST).exists():
        remove_files(folder / SOURCE, _own_source(folder, _earlier_manifest(folder)))
        (ready / MANIFEST).replace(folder / MANIFEST)
    if ready.exists():
        deliver(ready, record, read_record(record), obsolete=[])


def require_space(folder: Path, fields: Mapping[str, Field], rows: int) -> None:
    needed = rows * sum(field.row_bytes for field in fields.values())
    free = shutil.disk_usage(folder).free
    require(
        needed < free,
        f"The data set needs {needed / 1e6:,.0f} MB, and the disk of {folder} has {free / 1e6:,.0f} MB free. "
        "Free some space, lower --count or --size, or choose another --out.",
    )


def is_preview(path: Path) -> bool:
    return path.name == PREVIEW and path.with_name(MANIFEST).exists()
