"""The `export` command."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.files import Json, locked, remove, scratch_path
from render.config import ExportConfig
from render.export.arrays import write_idx, write_npz

MARKER = "posewright-export.txt"
"""Only a folder that has this file is ever replaced."""


def _writer(config: ExportConfig) -> Callable[[Store, Path], None]:
    require(config.format in ("npz", "idx", "png", "bop"), "--format is npz, idx, png or bop.")
    require(config.unit is None or config.format == "bop", "--unit is only for --format bop. Leave it out.")
    if config.format == "png":
        from render.export.png import write_png

        return write_png
    if config.format == "bop":
        from render.export.bop import write_bop

        return partial(write_bop, unit=config.unit)
    return write_npz if config.format == "npz" else write_idx


@explained_os_errors()
def export_dataset(config: ExportConfig) -> Json:
    """Write the export beside its place, and move it there when it is whole."""
    store, write, is_file = Store(config.data), _writer(config), config.format == "npz"
    store.manifest_of(ObjectManifest)
    name = store.folder.resolve().name
    out = Path(config.out or Path("exports", f"{name}.npz" if is_file else f"{name}-{config.format}"))
    if is_file and out.is_dir():
        out = out / f"{name}.npz"
    shown, out = out, out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with locked(out.parent, out.name):
        if out.exists() and (out.is_file() or any(out.iterdir())):
            ours = is_file or (out / MARKER).exists()
            require(ours, f"{shown} already holds other files. Give --out a new or empty folder.")
            require(config.overwrite, f"{shown} already exists. Choose another --out, or add --overwrite.")
            require(
                not store.folder.resolve().is_relative_to(out), f"{shown} holds the data set. Choose another --out."
            )
        partial_path, old = scratch_path(out, "partial"), scratch_path(out, "old")
        try:
            for leftover in (partial_path, old):
                remove(leftover)
            if not is_file:
                partial_path.mkdir()
                (partial_path / MARKER).write_text(f"A Posewright data set, exported as {config.format}.\n")
            write(store, partial_path)
            if out.is_dir():
                out.rename(old)
            partial_path.replace(out)
            remove(old)
        finally:
            remove(partial_path)
            with suppress(OSError):  # Leave no lock among the user's files, where the system lets it go.
                remove(scratch_path(out, "lock"))
    return {"out": str(shown), "format": config.format, **store.manifest.splits}
