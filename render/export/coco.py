"""COCO's format for detection and instance segmentation."""

import json
from pathlib import Path

import numpy as np

from posecore.data.store import Store
from posecore.io.files import Json
from render.export.detections import SPLIT_NAMES, VisibleInstance, class_names, image_name, write_images
from render.scenes.labels import box_of


def run_lengths(mask: np.ndarray) -> list[int]:
    """Down one column after the other, starting with the pixels that are not set, even if there are none."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return np.diff(changes, prepend=0, append=mask.size).tolist()


def compressed(lengths: list[int]) -> str:
    """COCO's text for run lengths, which all its readers take. From the fourth on, a length is given less the one two
    before it. Each character holds five bits of that signed number, and a sixth if more follow."""
    characters = []
    for index, length in enumerate(lengths):
        value = length - lengths[index - 2] if index > 2 else length
        while not -16 <= value < 16:
            characters.append(value & 31 | 32)
            value >>= 5
        characters.append(value & 31)
    return "".join(chr(48 + character) for character in characters)


def _annotation(instance: VisibleInstance) -> Json:
    return {
        "category_id": instance.model + 1,
        "bbox": box_of(instance.mask),
        "area": int(np.count_nonzero(instance.mask)),
        "segmentation": {"size": instance.mask.shape, "counts": compressed(run_lengths(instance.mask))},
        "iscrowd": 0,
    }


def write_coco(store: Store, folder: Path) -> None:
    height, width = store.manifest.fields["image"].shape[:2]
    images: dict[str, list[Json]] = {split: [] for split in SPLIT_NAMES.values()}
    annotations: dict[str, list[Json]] = {split: [] for split in SPLIT_NAMES.values()}
    for split, row, instances in write_images(store, folder, _annotation):
        images[split].append({"id": row + 1, "file_name": image_name(row), "width": width, "height": height})
        for instance in instances:
            # COCO's scorer takes an id of 0 for no match.
            annotations[split].append({"id": len(annotations[split]) + 1, "image_id": row + 1, **instance})
    categories = [
        {"id": number, "name": name, "supercategory": "object"} for number, name in enumerate(class_names(store), 1)
    ]
    (folder / "annotations").mkdir()
    for split in SPLIT_NAMES.values():
        content = {
            "info": {"description": "Rendered by Posewright"},
            "licenses": [],
            "categories": categories,
            "images": images[split],
            "annotations": annotations[split],
        }
        (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))
