"""The `export` command."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from posecore.data.manifest import ObjectManifest, SceneManifest
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.files import SCRATCH_PREFIX, Json, locked, remove, scratch_path
from posecore.io.own_files import Record, deliver, names_in, read_record, require_replaceable
from render.config import ExportConfig
from render.export.arrays import write_idx, write_npz
from render.export.recognising import MARKER, is_exported_npz, older_export

RECORD = f"{SCRATCH_PREFIX}export.files"
Writer = Callable[[Store, Path], None]


def _writer(config: ExportConfig, store: Store) -> Writer:
    formats = "npz", "idx", "png", "bop", "coco", "yolo"
    require(config.format in formats, "--format is npz, idx, png, bop, coco or yolo.")
    require(config.unit is None or config.format == "bop", "--unit is only for --format bop. Leave it out.")
    if isinstance(store.manifest, SceneManifest):
        require(
            config.format in ("bop", "coco", "yolo"),
            f"{store.folder} holds scenes, which export as bop, coco or yolo, and not as {config.format}.",
        )
        if config.format == "bop":
            from render.export.bop_scenes import write_bop_scenes

            return partial(write_bop_scenes, unit=config.unit)
    else:
        store.manifest_of(ObjectManifest)
        if config.format in ("bop", "coco", "yolo"):
            _require_same_occluders(store)
    if config.format == "coco":
        from render.export.coco import write_coco

        return write_coco
    if config.format == "yolo":
        from render.export.yolo import write_yolo

        return write_yolo
    if config.format == "png":
        from render.export.png import write_png

        return write_png
    if config.format == "bop":
        from render.export.bop import write_bop

        return partial(write_bop, unit=config.unit)
    return write_npz if config.format == "npz" else write_idx


def _require_same_occluders(store: Store) -> None:
    """An export's depth and masks are drawn again from the seed. Every revision so far puts the occluders in the same
    places, which a test pins, but a later one may not."""
    manifest = store.manifest_of(ObjectManifest)
    require(
        not manifest.settings.randomize or (manifest.revision or 0) <= manifest.CURRENT_REVISION,
        f"{store.folder} was rendered by a later release, whose occluders this one cannot draw. Upgrade Posewright.",
    )


def _export_file(store: Store, write: Writer, out: Path, shown: Path, overwrite: bool) -> None:
    if out.exists():
        require(is_exported_npz(out), f"{shown} already exists, and is not an export. Choose another --out.")
        require(overwrite, f"{shown} already exists. Choose another --out, or add --overwrite.")
    partial_path = scratch_path(out, "partial")
    try:
        remove(partial_path)
        write(store, partial_path)
        partial_path.replace(out)
    finally:
        remove(partial_path)


def _export_folder(store: Store, write: Writer, out: Path, shown: Path, config: ExportConfig) -> None:
    require(not out.is_file(), f"{shown} is a file. Give --out a new or empty folder.")
    if out.exists() and any(out.iterdir()):
        is_export = (out / RECORD).exists() or (out / MARKER).exists()
        require(is_export, f"{shown} already holds other files. Give --out a new or empty folder.")
        require(config.overwrite, f"{shown} already exists. Choose another --out, or add --overwrite.")
    stage = scratch_path(out, "partial")
    try:
        remove(stage)
        stage.mkdir()
        (stage / MARKER).write_text(f"A Posewright data set, exported as {config.format}.\n")
        write(store, stage)
        own = set(read_record(out / RECORD).files) if (out / RECORD).exists() else older_export(out)
        if out.exists():
            require_replaceable(out, names_in(stage), own)
        deliver(stage, out / RECORD, Record(), obsolete=own)
    finally:
        remove(stage)


@explained_os_errors()
def export_dataset(config: ExportConfig) -> Json:
    """Write the export beside its place, and move it there when it is whole."""
    store = Store(config.data)
    write = _writer(config, store)
    name = store.folder.resolve().name
    is_file = config.format == "npz"
    shown = Path(config.out or Path("exports", f"{name}.npz" if is_file else f"{name}-{config.format}"))
    if is_file and shown.is_dir():
        shown = shown / f"{name}.npz"
    out = shown.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with locked(out.parent, out.name, tidy=True):
        if is_file:
            _export_file(store, write, out, shown, config.overwrite)
        else:
            _export_folder(store, write, out, shown, config)
    return {"out": str(shown), "format": config.format, **store.manifest.splits}
