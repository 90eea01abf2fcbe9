"""The `evaluate` command."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from capsnet.commands.held_out import clean_images, default_folder, encode_test_images, open_data, true_poses
from capsnet.config import EvaluateConfig
from capsnet.drawing.plots import draw_confusion, draw_curves, draw_errors
from capsnet.encoding import PoseEncoding
from capsnet.trained import BATCH, TrainedCapsNet
from objectpose.bop.dataset import BopSet, is_bop
from objectpose.scores import Scores
from posecore.baselines import class_verdict, rotation_verdict
from posecore.data.manifest import ObjectManifest
from posecore.data.store import Store
from posecore.drawing.mosaics import psnr_db
from posecore.errors import explained_os_errors, require
from posecore.geometry.pose import RigidPose
from posecore.geometry.view_regions import region_of
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.io.result_folders import results_folder
from posecore.runs import SCORES
from render.dataset.sweeps import yaw_and_pitch

PICTURES = CURVES, CONFUSION, ERRORS = "curves.png", "confusion.png", "errors.png"
BOP_LEAST_VISIBLE = 0.1
BUNDLED_TEST_IMAGES = 1000


@dataclass(frozen=True)
class _Answers:
    """The network's, for each test image."""

    label: np.ndarray
    squared_error: np.ndarray
    """Of the reconstruction."""
    poses: RigidPose | None


def _answers(trained: TrainedCapsNet, store: Store, refine: bool) -> _Answers:
    split = store.split("test")
    has_poses = trained.settings.architecture.poses and "rotation" in split
    require(has_poses or not refine, "--refine needs a run and a data set that have poses.")
    if refine:
        from objectpose.refine.refiner import Refiner

        refiner = Refiner(color=trained.manifest.settings.color)
    labels, squared_errors, poses = [], [], []
    with progress("Evaluating", len(split["image"])) as report:
        for start in range(0, len(split["image"]), BATCH):
            rows = slice(start, start + BATCH)
            encoding = encode_test_images(trained, store, rows)
            difference = trained.redraw(encoding) - trained.originals(encoding, clean_images(trained, store, rows))
            labels.append(encoding.label)
            squared_errors.append(np.square(difference).mean((1, 2, 3)))
            if has_poses and isinstance(encoding, PoseEncoding):
                found, model_of = encoding.poses, trained.manifest.model_of(encoding.label)
                if refine:
                    for index in np.unique(model_of):
                        own = model_of == index
                        images, model = split["image"][rows][own], trained.models[index]
                        found = found.replaced(own, refiner.on_renders(images, trained.camera, model, found[own]))
                poses.append(found)
            report(start + len(difference), "")
    return _Answers(np.concatenate(labels), np.concatenate(squared_errors), RigidPose.join(poses) if poses else None)


def _model_scores(
    answers: _Answers, rotation_deg: np.ndarray, scale_error: np.ndarray, labels: np.ndarray, model: int
) -> Json:
    own = labels == model
    scores = Scores.of_poses(rotation_deg[own], scale_error[own])
    return asdict(_with_classes(scores, answers.label[own] == model, answers.squared_error[own]))


def _with_classes(scores: Scores, right_class: np.ndarray, squared_error: np.ndarray) -> Scores:
    return replace(
        scores, class_accuracy=float(right_class.mean()), reconstruction_psnr_db=psnr_db(float(squared_error.mean()))
    )


def report_on(trained: TrainedCapsNet, store: Store, out: Path, *, refine: bool = False) -> Json:
    """Measure, and write the pictures and then the scores into `out`."""
    answers, labels = _answers(trained, store, refine), store.split("test")["label"][:]
    scores = Scores(len(labels))
    more: Json = {}
    if answers.poses is not None:
        own, data, truth = trained.manifest, store.manifest_of(ObjectManifest), true_poses(store, slice(None))
        rotation_deg = own.rotation_errors_deg(answers.poses.rotation, truth.rotation, labels)
        scale_error = np.abs(truth.distance / answers.poses.distance - 1)
        scores = Scores.of_poses(rotation_deg, scale_error)
        more = rotation_verdict(own, rotation_deg, truth.rotation, labels)
        if data.regions != own.regions:  # The classes are the run's own regions.
            labels = region_of(truth.view_direction, np.array(own.regions), own.models[0].symmetry)
        yaw, pitch = yaw_and_pitch(truth.view_direction, data.settings.sweep.up)
        draw_errors(rotation_deg, scale_error, yaw, pitch, store.split("test")["scale"][:], out / ERRORS)
        if len(own.models) > 1:
            more["models"] = {
                model.name: _model_scores(answers, rotation_deg, scale_error, labels, index)
                for index, model in enumerate(own.models)
                if (labels == index).any()
            }
        if trained.settings.box_crop:
            more["boxes_given"] = True
    if "learned" not in more:
        more |= class_verdict(answers.label, labels)
    draw_curves(trained.run.metrics(), out / CURVES)
    draw_confusion(labels, answers.label, trained.class_names, out / CONFUSION)
    result = asdict(_with_classes(scores, labels == answers.label, answers.squared_error)) | more
    write_json(out / SCORES, result)
    return result


def _evaluate_on_bop(config: EvaluateConfig, data: BopSet) -> Json:
    from capsnet.estimator import PoseEstimator
    from objectpose.bop.evaluation import OVERLAYS, BopEvaluation

    estimator = PoseEstimator(config.run, config.device)
    trained, least = estimator.trained, BOP_LEAST_VISIBLE if config.min_visible is None else config.min_visible
    regions = np.array(trained.manifest.regions) if trained.manifest.regions else None
    evaluation = BopEvaluation(data, trained.models, config.object, least, regions)
    words = ["on", data.name, *map(str, sorted(evaluation.matches)[:4]), f"visible{100 * least:g}"]
    if not data.split.startswith("test"):
        words.append(data.split)
    if config.sensor:
        words.append(config.sensor)
    if config.refine:
        words.append("refined")
    default = trained.results_home / "-".join(words)
    with results_folder(config, [SCORES, OVERLAYS, data.results_name], default) as results:
        scores = evaluation.run(
            lambda observation, box, model: estimator.estimate(
                observation, box, refine=config.refine, model=model.name
            ),
            results.stage,
        )
    return scores | {"results": str(results.folder / data.results_name), "pictures": str(results.folder)}


@explained_os_errors()
def evaluate(config: EvaluateConfig) -> Json:
    if config.data and is_bop(Path(config.data)):
        return _evaluate_on_bop(config, BopSet(Path(config.data), config.sensor))
    trained = TrainedCapsNet(config.run, config.device)
    require(
        config.object is None and config.min_visible is None and config.sensor is None,
        "--object, --min-visible and --sensor are only for BOP data.",
    )
    with open_data(trained, config.data, BUNDLED_TEST_IMAGES) as store:
        default = default_folder(trained, store, config.data) / ("refined" if config.refine else "")
        with results_folder(config, [SCORES, *PICTURES], default) as results:
            return report_on(trained, store, results.stage, refine=config.refine) | {"pictures": str(results.folder)}
