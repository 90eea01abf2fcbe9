"""The `evaluate` command."""

from pathlib import Path

import numpy as np

from capsnet.commands.held_out import default_folder, look_at, open_data
from capsnet.config import EvaluateConfig
from capsnet.learning.objective import model_symmetries
from capsnet.plots import draw_confusion, draw_curves, draw_errors
from capsnet.trained import BATCH, Reading, TrainedCapsNet
from objectpose.bop.dataset import is_bop
from posecore.compute.devices import keep_freed_memory
from posecore.data.store import Store
from posecore.drawing.mosaics import psnr_db
from posecore.errors import explained_os_errors, require
from posecore.geometry.rotations import unit
from posecore.geometry.view_regions import region_of
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.io.result_folders import results_folder
from posecore.runs import SCORES
from render.dataset.sweeps import yaw_and_pitch

PICTURES = CURVES, CONFUSION, ERRORS = "curves.png", "confusion.png", "errors.png"
Columns = dict[str, np.ndarray]


class _PoseMeter:
    def __init__(self, trained: TrainedCapsNet, store: Store, refine: bool) -> None:
        self._trained, self._store, self._symmetries = trained, store, model_symmetries(trained.manifest)
        self._refiner = None
        if refine:
            from objectpose.refine.refiner import Refiner

            self._refiner = Refiner(trained)

    def measure(self, rows: slice, reading: Reading) -> Columns:
        trained, camera, symmetries, split = (
            self._trained,
            self._trained.camera,
            self._symmetries,
            self._store.split("test"),
        )
        label, rotation, scale, centre_px = (split[name][rows] for name in ("label", "rotation", "scale", "centre_px"))
        poses, several = np.dstack([reading.rotation, reading.centre]), len(symmetries) > 1
        if self._refiner:
            poses = self._refiner.on_renders(split["image"][rows], reading.label * several, poses)
        angle = np.empty(len(label))
        for index in np.unique(label * several):
            own = label * several == index
            angle[own] = symmetries[index].error(poses[own, :, :3], rotation[own])
        direction = unit(-np.einsum("nij,ni->nj", rotation, camera.rays(centre_px)))
        if self._store.manifest["regions"] != trained.manifest["regions"]:  # The classes are the run's own regions.
            label = region_of(direction, np.array(trained.manifest["regions"]), symmetries[0])
        scale_error = np.abs(camera.fitting_distance / np.linalg.norm(poses[..., 3], axis=1) / scale - 1)
        errors = {"rotation_deg": np.degrees(angle), "scale_error": scale_error}
        return errors | {"label": label, "scale": scale, "direction": direction}


def measure(trained: TrainedCapsNet, store: Store, *, refine: bool = False) -> Columns:
    """Values for each test image. Those on poses are there if both the run and the data set have poses."""
    split, parts = store.split("test"), []
    has_poses = trained.network.architecture.poses and "rotation" in split
    require(has_poses or not refine, "--refine needs a run and a data set that have poses.")
    meter, count = _PoseMeter(trained, store, refine) if has_poses else None, len(split["image"])
    with progress("Evaluating", count) as report:
        for start in range(0, count, BATCH):
            reading = look_at(trained, store, rows := slice(start, start + BATCH))
            difference = trained.decode(reading.capsules, reading.label) - trained.as_seen(reading.seen)
            part = {"estimated_label": reading.label, "squared_error": np.square(difference).mean((1, 2, 3))}
            pose_errors = meter.measure(rows, reading) if meter and isinstance(reading, Reading) else {}
            parts.append({"label": split["label"][rows]} | part | pose_errors)
            report(start + len(difference), "")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def scores_of(measured: Columns) -> Json:
    angles, scales = measured.get("rotation_deg"), measured.get("scale_error")
    return {
        "count": len(measured["label"]),
        "class_accuracy": float(np.mean(measured["label"] == measured["estimated_label"])),
        "rotation_median_deg": None if angles is None else float(np.median(angles)),
        "rotation_mean_deg": None if angles is None else float(np.mean(angles)),
        "accuracy_15deg": None if angles is None else float(np.mean(angles <= 15)),
        "scale_error_median": None if scales is None else float(np.median(scales)),
        "reconstruction_psnr_db": psnr_db(float(np.mean(measured["squared_error"]))),
    }


def report_on(trained: TrainedCapsNet, store: Store, out: Path, *, refine: bool = False) -> Json:
    """Measure, and write the pictures and then the scores into `out`."""
    measured, models = measure(trained, store, refine=refine), trained.manifest.get("models", [])
    classes = trained.network.architecture.classes
    names = [model["name"] for model in models] if len(models) > 1 else list(map(str, range(classes)))
    draw_curves(trained.run.metrics(), out / CURVES)
    draw_confusion(measured["label"], measured["estimated_label"], names, out / CONFUSION)
    if "direction" in measured:
        yaw, pitch = yaw_and_pitch(measured["direction"], store.manifest["settings"]["sweep"]["up"])
        draw_errors(measured["rotation_deg"], measured["scale_error"], yaw, pitch, measured["scale"], out / ERRORS)
    scores = scores_of(measured) | ({"boxes_given": True} if trained.takes_boxes and "direction" in measured else {})
    write_json(out / SCORES, scores)
    return scores


@explained_os_errors()
def evaluate(config: EvaluateConfig) -> Json:
    keep_freed_memory(everything=True)
    if config.data and is_bop(Path(config.data)):
        from objectpose.bop.evaluation import evaluate_bop

        return evaluate_bop(config, Path(config.data))
    trained = TrainedCapsNet(config.run)
    store = open_data(trained, config.data)
    require(config.object is None and config.min_visible is None, "--object and --min-visible are only for BOP data.")
    default = default_folder(trained, store) / ("refined" if config.refine else "")
    with results_folder(config, [SCORES, *PICTURES], default) as out:
        return report_on(trained, store, out, refine=config.refine) | {"pictures": str(out)}
