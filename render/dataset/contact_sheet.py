"""The contact sheet: a data set at a glance."""

import numpy as np

from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import PREVIEW
from posecore.drawing.mosaics import as_rgb, mosaic, save_png

COLUMNS, ROWS = 12, 8


def layer_picture(name: str, values: np.ndarray) -> np.ndarray:
    if name == "normals":
        return (values.any(-1, keepdims=True) * (values * (1, -1, -1) + 1) * 127.5).clip(0, 255).astype(np.uint8)
    if name == "depth":  # Near is bright, each image on its own range.
        far = values.max((1, 2), keepdims=True)
        near = np.where(values > 0, values, far).min((1, 2), keepdims=True)
        values = (values > 0) * (0.25 + 0.75 * (far - values) / np.maximum(far - near, 1e-30))
    return as_rgb((255 * values).astype(np.uint8))


def write_contact_sheet(store: Store) -> None:
    """The first training images, with each stored layer in a row under them."""
    split, layers = store.split("train"), store.manifest_of(ObjectManifest).settings.layers
    columns = min(len(split["image"]), COLUMNS if max(split["image"].shape[1:3]) <= 128 else COLUMNS // 3)
    rows = min(len(split["image"]) // columns, max(1, ROWS * columns // COLUMNS // (1 + len(layers))))
    strips = []
    for row in range(rows):
        chosen = slice(row * columns, (row + 1) * columns)
        strips += [as_rgb(split["image"][chosen]), *(layer_picture(name, split[name][chosen]) for name in layers)]
    save_png(mosaic(np.concatenate(strips), columns), store.folder / PREVIEW)
