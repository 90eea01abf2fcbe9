"""The test images that a run is scored and drawn on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from capsnet.encoding import Encoding
from capsnet.trained import BUNDLED_RUN, TrainedCapsNet
from posecore.data.idx import open_data_set
from posecore.data.manifest import CLEAN, IdxManifest, ObjectManifest
from posecore.data.store import Store
from posecore.errors import require
from posecore.geometry.pose import RigidPose
from posecore.io.files import asset
from render.config import RenderConfig
from render.dataset.sweeps import TEST_SHARE


def true_poses(store: Store, rows: slice) -> RigidPose:
    """Of test images."""
    split, camera = store.split("test"), store.manifest_of(ObjectManifest).settings.camera
    distance = camera.fitting_distance / split["scale"][rows]
    return RigidPose(split["rotation"][rows], camera.rays(split["centre_px"][rows]) * distance[:, None])


def encode_test_images(trained: TrainedCapsNet, store: Store, rows: slice) -> Encoding:
    """A network that takes boxes gets the true ones, as it would from a detector."""
    split = store.split("test")
    if not (trained.settings.box_crop and "rotation" in split):
        return trained.encode(split["image"][rows])
    return trained.read(split["image"][rows], trained.box_corners(split["label"][rows], true_poses(store, rows)))


def clean_images(trained: TrainedCapsNet, store: Store, rows: slice) -> np.ndarray | None:
    """Test images without their clutter, if that is what the run's decoder draws."""
    split = store.split("test")
    return split[CLEAN][rows] if trained.settings.clean_target and CLEAN in split else None


@contextmanager
def open_data(trained: TrainedCapsNet, folder: Path | None, test_images: int) -> Iterator[Store]:
    """The run's own data set, or another whose labels mean the same.

    The bundled run comes without its data set, so `test_images` are rendered for it, and deleted afterwards.
    """
    if folder is not None:
        yield _other_data(trained, folder)
    elif trained.results_home == trained.run.folder:
        yield trained.run.training_data()
    else:
        from render.commands.render import render_dataset

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            mesh, count = str(asset(f"{BUNDLED_RUN}.ply")), TEST_SHARE * test_images
            render_dataset(RenderConfig((mesh,), Path(scratch), count, color=True, randomize=True, shard="0/1"))
            yield Store(scratch)


def _other_data(trained: TrainedCapsNet, folder: Path) -> Store:
    store = open_data_set(folder)
    theirs, own = store.manifest, trained.run.manifest
    if isinstance(theirs, ObjectManifest) and isinstance(own, ObjectManifest):
        for key, what in (("models", "other models"), ("camera", "another size or camera"), ("color", "other colours")):
            require(
                getattr(theirs.settings, key) == getattr(own.settings, key),
                f"{folder} has {what} than the data that {trained.run.folder} was trained on. Render it with the same.",
            )
    else:
        data = theirs if isinstance(theirs, IdxManifest) else store.manifest_of(ObjectManifest)
        shape, own_shape, classes = (
            data.fields["image"].shape,
            own.fields["image"].shape,
            trained.settings.architecture.classes,
        )
        require(
            shape == own_shape, f"{folder} has images of shape {shape}, and {trained.run.folder} reads {own_shape}."
        )
        require(data.settings.classes <= classes, f"{folder} has more classes than {classes}.")
    require(theirs.splits["test"], f"{folder} has no test images. Render it with a higher --count.")
    return store


def default_folder(trained: TrainedCapsNet, store: Store, given: Path | None) -> Path:
    """Results on another data set do not take the place of the run's own."""
    identity = store.manifest.identity
    if given is None or identity == trained.settings.data:
        return trained.results_home
    return trained.results_home / f"on-{store.folder.resolve().name}-{identity[:6]}"
