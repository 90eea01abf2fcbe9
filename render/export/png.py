"""A PNG file for each image, and a CSV file of the labels."""

import csv
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from posecore.compute.workers import Workers, usable_cores
from posecore.data.manifest import SPLITS, ObjectManifest
from posecore.data.store import Store
from posecore.io.console import printable, progress
from posecore.io.files import write_json

HEADER = ["file", "split", "label", "model", "scale", *(f"r{i}{j}" for i in "123" for j in "123"), "tx", "ty", "tz"]
DEEPEST = 2**16 - 1


def save_pixels(pixels: np.ndarray, path: Path) -> None:
    Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).save(path, "PNG", compress_level=1)


def depth_step(store: Store, model: int) -> float:
    """The depth, in the model's units, of one step of a 16-bit image that reaches the back of the farthest pose."""
    manifest = store.manifest_of(ObjectManifest)
    smallest_scale, _ = manifest.settings.sweep.scales
    farthest = manifest.settings.camera.fitting_distance / smallest_scale + 1.01
    return farthest * manifest.models[model].radius / DEEPEST


def depth_pixels(depth: np.ndarray, step: float) -> np.ndarray:
    return np.rint(depth / step).astype(np.uint16)


def chunks(count: int, store: Store) -> Iterator[range]:
    step = store.manifest.chunk_rows
    return (range(start, min(start + step, count)) for start in range(0, count, step))


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_png(store: Store, folder: Path) -> None:
    manifest = store.manifest_of(ObjectManifest)
    splits = manifest.splits
    steps = [depth_step(store, index) for index in range(len(manifest.models))]
    write_json(folder / "camera.json", {"intrinsics": manifest.intrinsics.tolist()})
    layers = manifest.settings.layers
    for split in SPLITS:
        for name in ("image", *layers):
            (folder / split / name).mkdir(parents=True)
    work = [(split, rows) for split in SPLITS for rows in chunks(splits[split], store)]
    with (
        Workers(min(usable_cores(), len(work))) as workers,
        (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file,
        progress("Exporting", sum(splits.values())) as report,
    ):
        table = csv.writer(file)
        done = 0
        table.writerow([*HEADER, "depth_step"] if "depth" in layers else HEADER)
        for lines in workers.map(
            (partial(_write_chunk, store.folder, folder, *job, steps) for job in work), short=True
        ):
            table.writerows(lines)
            done += len(lines)
            report(done, "")


open_store = cache(Store)
"""For workers, which get many chunks of one data set."""


def _write_chunk(data: Path, folder: Path, split: str, rows: range, steps: list[float]) -> list[list[object]]:
    store = open_store(data)
    manifest = store.manifest_of(ObjectManifest)
    models, layers = manifest.models, manifest.settings.layers
    chunk = {name: column[rows.start : rows.stop] for name, column in store.split(split).items()}
    lines = []
    for offset, row in enumerate(rows):
        sample = {key: values[offset] for key, values in chunk.items()}
        name = f"{row:06d}.png"
        model = row % len(models)
        if "depth" in layers:
            sample["depth"] = depth_pixels(sample["depth"], steps[model])
        if "normals" in layers:
            normals = sample["normals"].astype(np.float32)
            sample["normals"] = np.rint(normals.any(-1, keepdims=True) * (normals + 1) * 127.5).astype(np.uint8)
        for key in ("image", *layers):
            save_pixels(sample[key], folder / split / key / name)
        pose = [*sample["rotation"].ravel().tolist(), *sample["translation"].tolist()]
        labels = [int(sample["label"]), as_text(printable(models[model].name)), str(sample["scale"]), *pose]
        if "depth" in layers:
            labels.append(steps[model])
        lines.append([f"{split}/image/{name}", split, *labels])
    return lines
