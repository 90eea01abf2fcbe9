"""The `reconstruct` command: pictures of what the capsules hold."""

import numpy as np
from PIL import Image

from capsnet.commands.held_out import default_folder, encode_test_images, open_data
from capsnet.config import ReconstructConfig
from capsnet.encoding import Encoding
from capsnet.network.model import CAPSULE_WIDTH
from capsnet.trained import TrainedCapsNet
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.drawing.mosaics import mosaic, save_animation, save_png
from posecore.errors import PosewrightError, explained_os_errors
from posecore.geometry.rotations import angle_between
from posecore.io.console import say
from posecore.io.files import Json
from posecore.io.result_folders import results_folder
from render.dataset.sweeps import Sweep

PICTURES = RECONSTRUCTIONS, DIMENSIONS, TURNTABLE = "reconstructions.png", "dimensions.png", "turntable.gif"
COLUMNS, ROWS = 12, 3
SWEEP = np.linspace(-0.6, 0.6, 11)
"""Wider than in figure 4 of Sabour et al.: a capsule here spans far more, and 0.25 hardly shows."""
FRAMES, MOST_CANDIDATES = 72, 100_000


def _bytes(images: np.ndarray) -> np.ndarray:
    return np.rint(255 * images).astype(np.uint8)


def _decoded(trained: TrainedCapsNet, capsules: np.ndarray, labels: np.ndarray) -> np.ndarray:
    images = trained.decode(capsules, labels)
    return _bytes(images)


def _pairs(trained: TrainedCapsNet, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    return _bytes(trained.originals(encoding)), _bytes(trained.redraw(encoding))


def originals_above_reconstructions(trained: TrainedCapsNet, encoding: Encoding) -> Image.Image:
    count = len(encoding.capsules)
    columns = min(COLUMNS, count)
    rows = [
        each[: count // columns * columns].reshape(-1, columns, *each.shape[1:]) for each in _pairs(trained, encoding)
    ]
    return mosaic(np.stack(rows, 1).reshape(-1, *rows[0].shape[2:]), columns)


def dimension_sweep(trained: TrainedCapsNet, capsules: np.ndarray) -> Image.Image:
    """A row for each dimension of the most confident capsule; along the row, that dimension changes."""
    best, label = divmod(np.linalg.norm(capsules, axis=-1).argmax(), capsules.shape[1])
    changes = (np.eye(CAPSULE_WIDTH)[:, None] * SWEEP[:, None]).reshape(-1, 1, CAPSULE_WIDTH).astype(np.float32)
    drawn = _decoded(trained, capsules[best] + changes, np.full(len(changes), label))
    return mosaic(drawn, len(SWEEP), tile_pixels=56)


def turntable_images(store: Store) -> np.ndarray:
    """The first model turning about its up axis; without OpenGL, the stored images nearest to that."""
    from render.dataset.samples import Sampler

    manifest = store.manifest_of(ObjectManifest)
    views, scale = Sweep(manifest.settings.sweep).turntable(FRAMES)
    try:
        return Sampler(store.folder, manifest).draw_views(0, views, scale)
    except PosewrightError as error:
        say(f"The turntable uses the nearest stored images. {error}")
    split, step = store.split("train"), len(manifest.models)
    rotations = split["rotation"][: MOST_CANDIDATES * step : step]
    return split["image"][np.array([step * angle_between(rotations, view).argmin() for view in views])]


@explained_os_errors()
def reconstruct(config: ReconstructConfig) -> Json:
    trained = TrainedCapsNet(config.run, config.device)
    store = open_data(trained, config.data)
    names = PICTURES if isinstance(store.manifest, ObjectManifest) else (RECONSTRUCTIONS, DIMENSIONS)
    with results_folder(config, names, default_folder(trained, store)) as results:
        encoding = encode_test_images(trained, store, slice(COLUMNS * ROWS))
        save_png(originals_above_reconstructions(trained, encoding), results.stage / RECONSTRUCTIONS)
        save_png(dimension_sweep(trained, encoding.capsules), results.stage / DIMENSIONS)
        if TURNTABLE in names:
            frames = np.stack(_pairs(trained, trained.encode(turntable_images(store))), 1)
            save_animation([mosaic(pair, 2, tile_pixels=224) for pair in frames], results.stage / TURNTABLE)
    return {name.partition(".")[0]: str(results.folder / name) for name in names}
