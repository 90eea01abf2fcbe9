"""A shard's folder: when it counts as finished, who made it, and which of the files in it are Posewright's."""

from dataclasses import dataclass
from pathlib import Path

from posecore.data.manifest import Manifest
from posecore.errors import require
from posecore.io.files import SCRATCH_PREFIX, read_json, remove, scratch_path, write_json
from posecore.io.own_files import remove_files, remove_if_empty, require_replaceable
from posecore.io.stored_json import parse

PROGRESS, ORIGIN = "progress.json", "shard.json"
_NO_SHARD = f"{SCRATCH_PREFIX}unfinished"
"""Marks a shard's folder that holds no whole shard. It is still there because the user keeps files in it."""


@dataclass(frozen=True)
class _Origin:
    """It travels with a shard that is copied from another machine."""

    revision: int | None
    identity: str


def shard_folder(folder: Path, shard: int, shards: int) -> Path:
    """Where a finished shard lies."""
    return folder / f"shard-{shard}-of-{shards}"


def shard_folders(folder: Path, manifest: Manifest) -> list[Path]:
    return [shard_folder(folder, shard, manifest.shards) for shard in range(manifest.shards)]


def unfinished_folder(shard: Path) -> Path:
    """Where the shard is written."""
    return shard.with_name(shard.name + ".unfinished")


def is_finished(shard: Path) -> bool:
    return shard.is_dir() and not (shard / _NO_SHARD).exists()


def missing_shards(folder: Path, manifest: Manifest) -> list[int]:
    return [index for index, shard in enumerate(shard_folders(folder, manifest)) if not is_finished(shard)]


def require_one_origin(folder: Path, manifest: Manifest) -> None:
    """Refuse finished shards that were drawn by another generator, or with other settings, than the manifest's."""
    wanted = _Origin(manifest.revision, manifest.identity)
    for shard in filter(is_finished, shard_folders(folder, manifest)):
        path = shard / ORIGIN
        origin = parse(read_json(path), _Origin, path) if path.exists() else _Origin(None, wanted.identity)
        remedy = "Render it again with --overwrite."
        require(
            origin.revision == wanted.revision,
            f"{shard} was made by another release of Posewright than the one that began {folder}, and their samples "
            f"may differ. {remedy}",
        )
        require(origin == wanted, f"{shard} belongs to a data set with other settings than {folder}. {remedy}")


def own_names(manifest: Manifest) -> list[str]:
    """The files that Posewright puts into a shard of this data set."""
    names = [*(f"{name}.npy" for name in manifest.fields), PROGRESS]
    if manifest.revision is not None:
        names.append(ORIGIN)
    return names


def require_room(folder: Path, manifest: Manifest, earlier: Manifest | None) -> None:
    """Refuse a new data set whose shards would replace files that are not the earlier one's."""
    own = own_names(earlier) if earlier and earlier.shards == manifest.shards else []
    for shard in shard_folders(folder, manifest):
        for place in (shard, unfinished_folder(shard)):
            require_replaceable(place, own_names(manifest), own)


def discard(shard: Path, names: list[str]) -> None:
    """Delete these files of a shard, and its folder unless the user keeps others there."""
    if not shard.is_dir():
        return
    (shard / _NO_SHARD).touch()  # A half-deleted shard must not look finished.
    remove_files(shard, names)
    if not shard.is_symlink() and [entry.name for entry in shard.iterdir()] == [_NO_SHARD]:
        doomed = scratch_path(shard, "old")
        remove(doomed)
        shard.rename(doomed)
        remove(doomed)


def discard_unfinished(shard: Path, manifest: Manifest) -> None:
    folder = unfinished_folder(shard)
    half_written = [scratch_path(folder / name, "partial").name for name in (PROGRESS, ORIGIN)]
    remove_files(folder, [*own_names(manifest), *half_written])
    remove_if_empty(folder)


def finish(shard: Path, manifest: Manifest) -> None:
    """Give the rows their final place. No file of theirs may be open, or Windows refuses."""
    written, names = unfinished_folder(shard), own_names(manifest)
    write_json(written / ORIGIN, vars(_Origin(manifest.revision, manifest.identity)))
    discard(shard, names)
    if shard.exists():
        for name in names:
            (written / name).replace(shard / name)
        (shard / _NO_SHARD).unlink()
        remove_if_empty(written)
    else:
        written.rename(shard)
    (shard / PROGRESS).unlink()
