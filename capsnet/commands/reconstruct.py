"""The `reconstruct` command: pictures of what the capsules hold."""

from functools import cached_property

import numpy as np

from capsnet.commands.held_out import clean_images, default_folder, encode_test_images, open_data
from capsnet.config import ReconstructConfig
from capsnet.drawing import capsules as pictures
from capsnet.network.model import RoutedNetwork
from capsnet.trained import TrainedCapsNet
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.drawing.mosaics import save_animation, save_png
from posecore.errors import PosewrightError, explained_os_errors
from posecore.geometry.rotations import angle_between
from posecore.io.console import say
from posecore.io.files import Json
from posecore.io.result_folders import results_folder
from render.dataset.samples import Sampler
from render.dataset.sweeps import Sweep, view_rotation, yaw_and_pitch

PICTURES = "reconstructions.png", "dimensions.png", "classes.png", "routing.png", "turntable.gif"
RECONSTRUCTIONS, DIMENSIONS, CLASSES, ROUTING, TURNTABLE = PICTURES
SHOWN_IMAGES, MOST_CLASSES = 36, 24
FRAMES, MOST_CANDIDATES = 72, 100_000


class _Views:
    """Images of a data set's models at chosen rotations. Without OpenGL, the stored images nearest to those."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._manifest = store.manifest_of(ObjectManifest)
        self._sweep = self._manifest.settings.sweep
        self._turntable, self._scale = Sweep(self._sweep).turntable(FRAMES)

    @cached_property
    def _sampler(self) -> Sampler | None:
        try:
            return Sampler(self._store.folder, self._manifest)
        except PosewrightError as error:
            say(f"The turntable and the classes use the nearest stored images. {error}")
            return None

    def _draw(self, model: int, rotations: np.ndarray) -> np.ndarray:
        if self._sampler:
            return self._sampler.draw_views(model, rotations, self._scale)
        split, step = self._store.split("train"), len(self._manifest.models)
        stored = split["rotation"][model : MOST_CANDIDATES * step : step]
        return split["image"][np.array([model + step * angle_between(stored, each).argmin() for each in rotations])]

    def turntable(self) -> np.ndarray:
        return self._draw(0, self._turntable)

    def of_classes(self, regions: np.ndarray | None) -> np.ndarray:
        """Each model, or the only one from the middle of each region."""
        if regions is None:
            view = self._turntable[FRAMES // 12, None]
            return np.concatenate(
                [self._draw(model, view) for model in range(len(self._manifest.models))[:MOST_CLASSES]]
            )
        roll = np.clip(0.0, *self._sweep.bounds("roll"))
        return self._draw(
            0, view_rotation(*yaw_and_pitch(regions[:MOST_CLASSES], self._sweep.up), roll, self._sweep.up)
        )


def _class_images(trained: TrainedCapsNet, store: Store, views: _Views | None) -> tuple[np.ndarray, np.ndarray]:
    """An image of each of the first classes, and those classes."""
    own = trained.run.manifest
    if views and isinstance(own, ObjectManifest):
        images = views.of_classes(None if own.regions is None else np.array(own.regions))
        return images, np.arange(len(images))
    labels, rows = np.unique(store.split("test")["label"][:], return_index=True)
    return store.split("test")["image"][rows[:MOST_CLASSES]], labels[:MOST_CLASSES]


@explained_os_errors()
def reconstruct(config: ReconstructConfig) -> Json:
    trained = TrainedCapsNet(config.run, config.device)
    with open_data(trained, config.data, SHOWN_IMAGES) as store:
        views = _Views(store) if isinstance(store.manifest, ObjectManifest) else None
        names = [RECONSTRUCTIONS, DIMENSIONS, CLASSES]
        if isinstance(trained.network, RoutedNetwork):
            names.append(ROUTING)
        if views:
            names.append(TURNTABLE)
        with results_folder(config, names, default_folder(trained, store, config.data)) as results:
            out, shown = results.stage, slice(SHOWN_IMAGES)
            encoding = encode_test_images(trained, store, shown)
            save_png(
                pictures.reconstructions(trained, encoding, clean_images(trained, store, shown)), out / RECONSTRUCTIONS
            )
            save_png(pictures.dimension_sweep(trained, encoding), out / DIMENSIONS)
            images, labels = _class_images(trained, store, views)
            legend = pictures.class_views(trained, trained.encode(images), labels)
            save_png(legend, out / CLASSES)
            if ROUTING in names:
                save_png(pictures.routing(trained, encoding, legend), out / ROUTING)
            if views:
                save_animation(pictures.turntable(trained, trained.encode(views.turntable())), out / TURNTABLE)
    return {name.partition(".")[0]: str(results.folder / name) for name in names}
