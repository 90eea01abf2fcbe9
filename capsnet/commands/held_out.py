"""The test images that a run is scored and drawn on."""

from pathlib import Path

from capsnet.trained import BUNDLED_RUN, Boxed, Look, TrainedCapsNet
from posecore.data.idx import IDX_KIND, open_data_set
from posecore.data.store import Store
from posecore.errors import require
from posecore.io.files import asset
from posecore.runs import data_identity
from render.config import RenderConfig

BUNDLED_IMAGES = 7000


def look_at(trained: TrainedCapsNet, store: Store, rows: slice) -> Look:
    """At test images. A network that takes boxes gets the true ones, as it would from a detector."""
    split = store.split("test")
    if not (trained.takes_boxes and "rotation" in split):
        return trained.look(split["image"][rows])
    distance = trained.camera.fitting_distance / split["scale"][rows]
    centre = trained.camera.rays(split["centre_px"][rows]) * distance[:, None]
    return trained.read(split["image"][rows], Boxed(split["label"][rows], split["rotation"][rows], centre))


def _rendered_again(trained: TrainedCapsNet) -> Store:
    """The bundled run comes without its data set, so a little of it is made."""
    from render.commands.render import render_dataset

    folder, mesh = trained.results_home / "data", str(asset(f"{BUNDLED_RUN}.ply"))
    render_dataset(RenderConfig((mesh,), folder, BUNDLED_IMAGES, color=True, randomize=True, shard="0/1"))
    return Store(folder)


def open_data(trained: TrainedCapsNet, folder: Path | None) -> Store:
    """The run's own data set, or another whose labels mean the same."""
    if folder is None:
        return _rendered_again(trained) if trained.results_home != trained.run.folder else trained.run.training_data()
    store, classes = open_data_set(folder), trained.network.architecture.classes
    if IDX_KIND in (store.manifest["kind"], trained.manifest["kind"]):
        shape, own = (tuple(each["fields"]["image"]["shape"]) for each in (store.manifest, trained.manifest))
        require(shape == own, f"{folder} has images of shape {shape}, and {trained.run.folder} reads {own}.")
        require(store.manifest["settings"]["classes"] <= classes, f"{folder} has more classes than {classes}.")
        return store
    for key, what in (("models", "other models"), ("camera", "another size or camera"), ("color", "other colours")):
        require(
            store.manifest["settings"].get(key) == trained.manifest["settings"][key],
            f"{folder} has {what} than the data that {trained.run.folder} was trained on. Render it with the same.",
        )
    require(store.manifest["splits"]["test"], f"{folder} has no test images. Render it with a higher --count.")
    return store


def default_folder(trained: TrainedCapsNet, store: Store) -> Path:
    """Results on another data set do not take the place of the run's own."""
    identity = data_identity(store)
    if identity == trained.run.description["settings"]["data"]:
        return trained.results_home
    return trained.results_home / f"on-{store.folder.resolve().name}-{identity[:6]}"
