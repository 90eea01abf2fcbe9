"""Ultralytics' format for detection."""

from pathlib import Path

from posecore.data.store import Store
from render.export.detections import SPLIT_NAMES, VisibleInstance, class_names, image_name, write_images
from render.scenes.labels import box_of


def _line(instance: VisibleInstance) -> str:
    """The class, then the middle and the size of the box, as shares of the image."""
    left, top, across, down = box_of(instance.mask)
    height, width = instance.mask.shape
    shares = (left + across / 2) / width, (top + down / 2) / height, across / width, down / height
    return f"{instance.model} {' '.join(f'{share:.6f}' for share in shares)}\n"


def _quoted(name: str) -> str:
    """Bare, YAML would take a name such as `no` or `007` for something else. Readers drop or refuse some characters."""
    plain = (
        each if each.isascii() and each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}" for each in name
    )
    return f'"{"".join(plain)}"'


def write_yolo(store: Store, folder: Path) -> None:
    for split in SPLIT_NAMES.values():
        (folder / "labels" / split).mkdir(parents=True)
    for split, row, lines in write_images(store, folder, _line):
        (folder / "labels" / split / image_name(row)).with_suffix(".txt").write_text("".join(lines))
    # Without a `path`, Ultralytics starts from this file's folder, so the export may be moved.
    settings = [f"{split}: images/{split}" for split in SPLIT_NAMES.values()]
    names = [f"  {index}: {_quoted(name)}" for index, name in enumerate(class_names(store))]
    (folder / "data.yaml").write_text("\n".join([*settings, "names:", *names, ""]))
