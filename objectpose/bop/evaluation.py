"""`evaluate` on a BOP data set. The estimator gets each image, its intrinsics and the annotated box, and no more."""

import re
import time
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from capsnet.config import EvaluateConfig
from capsnet.estimator import Pose, PoseEstimator
from objectpose.bop import metrics
from objectpose.bop.dataset import BopSet, Instance, write_results
from objectpose.overlay import overlay
from posecore.drawing.mosaics import mosaic, save_png
from posecore.errors import PosewrightError, require
from posecore.geometry.rotations import unit
from posecore.geometry.view_regions import region_of
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.io.photographs import read_photograph
from posecore.io.result_folders import results_folder
from posecore.runs import SCORES
from render.meshes.loading import load_mesh
from render.models.object_model import StoredModel

OVERLAYS, OVERLAY_COUNT, OVERLAY_SIDE = "overlays.png", 32, 192
SAME_SHAPE = 0.02


@dataclass(frozen=True)
class _Match:
    """A model of the run that is an object of the data set: x_bop = unit_mm * (x_model - origin)."""

    model: StoredModel
    unit_mm: float
    origin: np.ndarray
    misfit: float

    @classmethod
    def of(cls, model: StoredModel, info: Json) -> "_Match":
        low, high = model.vertices.min(0), model.vertices.max(0)
        ratio = np.linalg.norm(info["size"]) / np.linalg.norm(high - low)
        # BOP's figures are rounded, and its meshes for scoring are resampled. A unit is taken at its exact value.
        unit_mm = next((each for each in (1, 10, 25.4, 1000) if abs(ratio / each - 1) < SAME_SHAPE), ratio)
        misfit = np.abs(unit_mm * (high - low) - info["size"]).max() / info["size"].max()
        return cls(model, float(unit_mm), (low + high) / 2 - info["middle"] / unit_mm, float(misfit))

    def in_bop(self, pose: Pose) -> np.ndarray:
        translation = self.model.translation(pose.rotation, pose.centre) + pose.rotation @ self.origin
        return np.column_stack([pose.rotation, self.unit_mm * translation])


def _matches(models: list[StoredModel], data: BopSet, wanted: int | None) -> dict[int, _Match]:
    """Objects are known by the size of their boxes; where several fit, by their files' names."""
    require(wanted in (None, *data.objects), f"There is no object {wanted}. Choose from {sorted(data.objects)}.")
    found: dict[int, _Match] = {}
    for model in models:
        options = {key: _Match.of(model, info) for key, info in data.objects.items() if wanted in (None, key)}
        options = {key: match for key, match in options.items() if match.misfit < SAME_SHAPE}
        named = [key for key in options if data.model_path(key).stem == Path(model.facts["file"]).stem]
        require(
            named or len(options) <= 1, f"{model.name} may be any of the objects {sorted(options)}. Give --object ID."
        )
        for key in named or options:
            found[key] = (
                options[key] if named else min(found.get(key, options[key]), options[key], key=lambda m: m.misfit)
            )
    names, which = ", ".join(model.name for model in models), "any object" if wanted is None else f"object {wanted}"
    require(found, f"The run's mesh ({names}) has not the shape and axes of {which} in {data.root}. Train on its file.")
    return found


def _errors(
    instance: Instance, pose: Pose, match: _Match, errors: metrics.PoseErrors, diameter: float, regions: Json
) -> Json:
    estimate, truth = match.in_bop(pose), np.column_stack([instance.rotation, instance.translation])
    both, symmetry = np.array([estimate, truth]), match.model.symmetry
    add, add_s = errors.add(estimate, truth), errors.add_s(estimate, truth)
    directions = unit(-np.einsum("nij,ni->nj", both[..., :3], both[..., 3]))
    return {
        "rotation": np.degrees(symmetry.error(estimate[None, :, :3], truth[None, :, :3])[0]),
        "translation": np.linalg.norm(estimate[:, 3] - truth[:, 3]),
        "scale": abs(np.linalg.norm(truth[:, 3]) / np.linalg.norm(estimate[:, 3]) - 1),
        "class": not regions or np.ptp(region_of(directions, np.array(regions), symmetry)) == 0,
        "add": add / diameter,
        "add_s": add_s / diameter,
        "either": (add_s if errors.symmetric else add) / diameter,
        "mssd": errors.largest(estimate, truth) / diameter,
        "mspd": errors.largest(estimate, truth, pose.camera) * 640 / pose.camera.width,
    }


def _scores(rows: list[Json], has_regions: bool) -> Json:
    errors = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    recalls = {name: float(np.mean(errors[name] < metrics.ADD_THRESHOLD)) for name in ("add", "add_s", "either")}
    return {
        "count": len(rows),
        "class_accuracy": float(errors["class"].mean()) if has_regions else None,
        "rotation_median_deg": float(np.median(errors["rotation"])),
        "rotation_mean_deg": float(errors["rotation"].mean()),
        "accuracy_15deg": float(np.mean(errors["rotation"] <= 15)),
        "scale_error_median": float(np.median(errors["scale"])),
        "reconstruction_psnr_db": None,
        "translation_median_mm": float(np.median(errors["translation"])),
        "add_recall": recalls["add"],
        "add_s_recall": recalls["add_s"],
        "add_or_add_s_recall": recalls["either"],
        "mssd_average_recall": metrics.average_recall(errors["mssd"], metrics.MSSD_THRESHOLDS),
        "mspd_average_recall": metrics.average_recall(errors["mspd"], metrics.MSPD_THRESHOLDS),
    }


def _tile(instance: Instance, pose: Pose, model: StoredModel) -> np.ndarray:
    picture = overlay(read_photograph(instance.path).pixels, pose, model.sketch)
    (x, y, width, height), zoom = instance.box, picture.width / pose.camera.width
    window = (np.array([x + width / 2, y + height / 2]) + max(width, height) * np.array([[-0.8], [0.8]])) * zoom
    return np.asarray(picture.crop(tuple(window.ravel())).resize((OVERLAY_SIDE, OVERLAY_SIDE)))


def evaluate_bop(config: EvaluateConfig, folder: Path) -> Json:
    estimator, data = PoseEstimator(config.run), BopSet(folder)
    matches, regions = _matches(estimator.trained.models, data, config.object), estimator.trained.manifest["regions"]
    least = 0.1 if config.min_visible is None else config.min_visible
    instances = data.instances(matches, least)
    require(instances, f"{folder} shows object {', '.join(map(str, matches))} nowhere with {least:.0%} of it visible.")
    errors = {key: metrics.PoseErrors(load_mesh(data.model_path(key)).vertices, data.objects[key]) for key in matches}

    # The toolkit reads the data set and the split from the file's name, which it cuts at _ and -.
    name = re.sub(r"[^0-9A-Za-z]", "", data.root.name)
    table = f"posewright_{name}-{data.split.replace('_', '-', 1)}.csv"
    label = "-".join(
        ["on", name, *map(str, sorted(matches)[:4]), f"visible{100 * least:g}", *["refined"] * config.refine]
    )
    default = estimator.trained.results_home / label
    rows, results, tiles, shown = [], [], [], set(instances[:: -(-len(instances) // OVERLAY_COUNT)])
    with (
        results_folder(config, [SCORES, OVERLAYS, table], default) as out,
        progress("Evaluating", len(instances)) as done,
    ):
        for path, together in groupby(instances, lambda instance: instance.path):
            photograph, started = read_photograph(path), time.perf_counter()
            try:
                found = [
                    (
                        i,
                        estimator(
                            photograph, i.box, i.intrinsics, refine=config.refine, model=matches[i.object].model.name
                        ),
                    )
                    for i in together
                ]
            except PosewrightError as error:
                raise PosewrightError(f"{path}: {error}") from error
            seconds = time.perf_counter() - started
            for instance, pose in found:
                match, diameter = matches[instance.object], data.objects[instance.object]["diameter"]
                rows.append(_errors(instance, pose, match, errors[instance.object], diameter, regions))
                results.append((instance, pose.confidence, match.in_bop(pose), seconds))
                if instance in shown:
                    tiles.append(_tile(instance, pose, match.model))
            done(len(rows), "")
        scores = _scores(rows, bool(regions)) | {"objects": sorted(matches)}
        write_results(out / table, results)
        save_png(mosaic(np.array(tiles), 8), out / OVERLAYS)
        write_json(out / SCORES, scores)
    return scores | {"results": str(out / table), "pictures": str(out)}
