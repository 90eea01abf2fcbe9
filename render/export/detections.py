"""What the formats for detectors share: each image as a file, with the visible part of each instance in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from posecore.compute.workers import Workers
from posecore.data.manifest import SPLITS, ObjectManifest, SceneManifest
from posecore.data.store import Store
from posecore.io.console import printable, progress
from render.dataset.samples import Sampler
from render.export.png import chunks, open_store, save_pixels
from render.gl.workers import worker_count
from render.scenes.labels import NO_MODEL, visible_mask

SPLIT_NAMES = {"train": "train", "test": "val"}
"""Detectors' tools look for a validation split."""
T = TypeVar("T")


@dataclass(frozen=True)
class VisibleInstance:
    model: int
    mask: np.ndarray
    """It is not empty."""


def manifest_with_models(store: Store) -> ObjectManifest | SceneManifest:
    return store.manifest if isinstance(store.manifest, SceneManifest) else store.manifest_of(ObjectManifest)


def class_names(store: Store) -> list[str]:
    return [printable(model.name) for model in manifest_with_models(store).models]


def image_name(row: int) -> str:
    return f"{row:06d}.png"


@cache
def object_sampler(data: Path) -> Sampler:
    return Sampler(data, open_store(data).manifest_of(ObjectManifest))


def _in_scenes(store: Store, split: str, rows: range) -> Iterator[list[VisibleInstance]]:
    columns = store.split(split)
    for row in rows:
        masks, models = columns["masks"][row], columns["model"][row].tolist()
        yield [VisibleInstance(model, visible_mask(masks, i)) for i, model in enumerate(models) if model != NO_MODEL]


def _of_single_objects(store: Store, split: str, rows: range) -> Iterator[list[VisibleInstance]]:
    """The masks are drawn now, as the data set need not store them."""
    sampler, first = object_sampler(store.folder), store.manifest.split_rows(split).start
    found: list[list[VisibleInstance]] = [[] for _ in rows]
    for each in sampler.by_model(range(first + rows.start, first + rows.stop)):
        masks = sampler.painters[each.model].layers(each.poses, ("mask",), each.variation)["mask"]
        for position, mask in zip(each.positions, masks, strict=True):
            if mask.any():
                found[position].append(VisibleInstance(each.model, mask))
    return iter(found)


def _write_chunk(
    data: Path, folder: Path, split: str, rows: range, describe: Callable[[VisibleInstance], T]
) -> list[list[T]]:
    store = open_store(data)
    for row, image in zip(rows, store.split(split)["image"][rows.start : rows.stop], strict=True):
        save_pixels(image, folder / "images" / SPLIT_NAMES[split] / image_name(row))
    find = _in_scenes if isinstance(store.manifest, SceneManifest) else _of_single_objects
    return [list(map(describe, instances)) for instances in find(store, split, rows)]


def write_images(
    store: Store, folder: Path, describe: Callable[[VisibleInstance], T]
) -> Iterator[tuple[str, int, list[T]]]:
    """Write images/SPLIT/, and give each image's split there, its row, and its instances as `describe` has them."""
    for name in SPLIT_NAMES.values():
        (folder / "images" / name).mkdir(parents=True)
    work = [(split, rows) for split in SPLITS for rows in chunks(store.manifest.splits[split], store)]
    calls = (partial(_write_chunk, store.folder, folder, split, rows, describe) for split, rows in work)
    done = 0
    with Workers(worker_count(len(work) // 2)) as workers, progress("Exporting", store.manifest.rows) as report:
        for (split, rows), described in zip(work, workers.map(calls), strict=True):
            for row, instances in zip(rows, described, strict=True):
                yield SPLIT_NAMES[split], row, instances
            done += len(rows)
            report(done, "")
