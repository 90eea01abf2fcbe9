"""The `evaluate` command."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet.config import EvaluateConfig
from capsnet.objective import model_symmetries
from capsnet.plots import draw_confusion, draw_curves, draw_errors
from capsnet.trained import BATCH, TrainedCapsNet
from posecore.camera import Camera
from posecore.console import progress
from posecore.devices import keep_freed_memory
from posecore.errors import explained_os_errors
from posecore.files import Json, write_json
from posecore.geometry import unit
from posecore.pictures import psnr_db
from posecore.regions import region_of
from posecore.results import results_folder
from posecore.runs import SCORES, data_identity
from posecore.store import Store
from render.poses import yaw_and_pitch

PICTURES = CURVES, CONFUSION, ERRORS = "curves.png", "confusion.png", "errors.png"


@dataclass(frozen=True)
class Measurements:
    """One value for each test image."""

    label: np.ndarray
    estimated_label: np.ndarray
    rotation_deg: np.ndarray
    scale_error: np.ndarray
    squared_error: np.ndarray
    scale: np.ndarray
    direction: np.ndarray

    def scores(self) -> Json:
        return {
            "count": len(self.label),
            "class_accuracy": float(np.mean(self.label == self.estimated_label)),
            "rotation_median_deg": float(np.median(self.rotation_deg)),
            "rotation_mean_deg": float(np.mean(self.rotation_deg)),
            "accuracy_15deg": float(np.mean(self.rotation_deg <= 15)),
            "scale_error_median": float(np.median(self.scale_error)),
            "reconstruction_psnr_db": psnr_db(float(np.mean(self.squared_error))),
        }


def measure(trained: TrainedCapsNet, store: Store) -> Measurements:
    split, symmetries = store.split("test"), model_symmetries(trained.manifest)
    camera, count, parts = Camera(**store.manifest["settings"]["camera"]), len(split["image"]), []
    with progress("Evaluating", count) as report:
        for start in range(0, count, BATCH):
            truth = {name: split[name][start : start + BATCH] for name in ("image", "label", "rotation", "scale")}
            rays = camera.rays(split["centre_px"][start : start + BATCH])
            direction = unit(-np.einsum("nij,ni->nj", truth["rotation"], rays))
            estimates = trained.estimate(truth["image"])
            label, model = truth["label"], truth["label"] * (len(symmetries) > 1)
            if store.manifest["regions"] != trained.manifest["regions"]:  # The classes are the run's own regions.
                label = region_of(direction, np.array(trained.manifest["regions"]), symmetries[0])
            angle = np.empty(len(label))
            for index in np.unique(model):
                own = model == index
                angle[own] = symmetries[index].error(estimates.rotation[own], truth["rotation"][own])
            difference = trained.decode(estimates.capsules, estimates.label) - trained.as_seen(truth["image"])
            errors = (
                np.degrees(angle),
                np.abs(estimates.scale / truth["scale"] - 1),
                np.square(difference).mean((1, 2, 3)),
            )
            parts.append((label, estimates.label, *errors, truth["scale"], direction))
            report(start + len(label), "")
    return Measurements(*map(np.concatenate, zip(*parts, strict=True)))


def report_on(trained: TrainedCapsNet, store: Store, out: Path) -> Json:
    """Measure, and write the pictures and then the scores into `out`."""
    measured, models = measure(trained, store), trained.manifest["models"]
    classes = trained.network.architecture.classes
    names = [model["name"] for model in models] if len(models) > 1 else list(map(str, range(classes)))
    yaw, pitch = yaw_and_pitch(measured.direction, store.manifest["settings"]["sweep"]["up"])
    draw_curves(trained.run.metrics(), out / CURVES)
    draw_confusion(measured.label, measured.estimated_label, names, out / CONFUSION)
    draw_errors(measured.rotation_deg, measured.scale_error, yaw, pitch, measured.scale, out / ERRORS)
    scores = measured.scores()
    write_json(out / SCORES, scores)
    return scores


def default_folder(trained: TrainedCapsNet, store: Store) -> Path:
    """Results on another data set do not take the place of the run's own."""
    identity = data_identity(store)
    if identity == trained.run.description["settings"]["data"]:
        return trained.run.folder
    return trained.run.folder / f"on-{store.folder.resolve().name}-{identity[:6]}"


@explained_os_errors()
def evaluate(config: EvaluateConfig) -> Json:
    keep_freed_memory(everything=True)
    trained = TrainedCapsNet(config.run)
    store = trained.open_data(config.data)
    with results_folder(config, [SCORES, *PICTURES], default_folder(trained, store)) as out:
        return report_on(trained, store, out) | {"pictures": str(out)}
