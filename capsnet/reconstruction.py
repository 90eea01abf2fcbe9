"""The `reconstruct` command: pictures of what the capsules hold."""

import numpy as np
from PIL import Image

from capsnet.config import ReconstructConfig
from capsnet.evaluation import default_folder
from capsnet.model import CAPSULE_WIDTH
from capsnet.trained import Estimates, TrainedCapsNet
from posecore.console import say
from posecore.errors import PosewrightError, explained_os_errors
from posecore.files import Json
from posecore.geometry import angle_between
from posecore.pictures import mosaic, save_animation, save_png
from posecore.results import results_folder
from posecore.store import Store
from render.poses import Sweep

PICTURES = RECONSTRUCTIONS, DIMENSIONS, TURNTABLE = "reconstructions.png", "dimensions.png", "turntable.gif"
COLUMNS, ROWS = 12, 3
SWEEP = np.linspace(-0.6, 0.6, 11)
"""Wider than in figure 4 of Sabour et al.: a capsule here spans far more, and 0.25 hardly shows."""
FRAMES, MOST_CANDIDATES = 72, 100_000


def _bytes(images: np.ndarray) -> np.ndarray:
    return np.rint(255 * images).astype(np.uint8)


def _pairs(trained: TrainedCapsNet, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    estimates = trained.estimate(images)
    return _bytes(trained.as_seen(images)), _bytes(trained.decode(estimates.capsules, estimates.label))


def originals_above_reconstructions(trained: TrainedCapsNet, images: np.ndarray) -> Image.Image:
    columns = min(COLUMNS, len(images))
    rows = [
        each.reshape(-1, columns, *each.shape[1:])
        for each in _pairs(trained, images[: len(images) // columns * columns])
    ]
    return mosaic(np.stack(rows, 1).reshape(-1, *rows[0].shape[2:]), columns)


def dimension_sweep(trained: TrainedCapsNet, estimates: Estimates) -> Image.Image:
    """A row for each dimension of the most confident capsule; along the row, that dimension changes."""
    best = np.linalg.norm(estimates.capsules, axis=-1).max(1).argmax()
    changes = (np.eye(CAPSULE_WIDTH)[:, None] * SWEEP[:, None]).reshape(-1, 1, CAPSULE_WIDTH).astype(np.float32)
    drawn = trained.decode(estimates.capsules[best] + changes, np.full(len(changes), estimates.label[best]))
    return mosaic(_bytes(drawn), len(SWEEP), tile_pixels=56)


def turntable_images(store: Store) -> np.ndarray:
    """The first model turning about its up axis; without OpenGL, the stored images nearest to that."""
    from render.samples import Sampler

    sweep = Sweep(**store.manifest["settings"]["sweep"])
    views, scale = sweep.turntable(FRAMES)
    try:
        return Sampler(store.folder, store.manifest).draw_views(0, views, scale)
    except PosewrightError as error:
        say(f"The turntable uses the nearest stored images. {error}")
    split, step = store.split("train"), len(store.manifest["models"])
    rotations = split["rotation"][: MOST_CANDIDATES * step : step]
    return split["image"][np.array([step * angle_between(rotations, view).argmin() for view in views])]


@explained_os_errors()
def reconstruct(config: ReconstructConfig) -> Json:
    trained = TrainedCapsNet(config.run)
    store = trained.open_data(config.data)
    with results_folder(config, PICTURES, default_folder(trained, store)) as out:
        images = store.split("test")["image"][: COLUMNS * ROWS]
        save_png(originals_above_reconstructions(trained, images), out / RECONSTRUCTIONS)
        save_png(dimension_sweep(trained, trained.estimate(images)), out / DIMENSIONS)
        frames = np.stack(_pairs(trained, turntable_images(store)), 1)
        save_animation([mosaic(pair, 2, tile_pixels=224) for pair in frames], out / TURNTABLE)
    return {name.partition(".")[0]: str(out / name) for name in PICTURES}
