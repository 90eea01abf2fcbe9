"""The `evaluate-hand` command, with the paper's two metrics."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from handpose.config import EvaluateHandConfig
from handpose.data.published import held_out_frames, recognise
from handpose.data.records import CLOUD_FIELDS, fold_rows
from handpose.data.result_files import read_paired_rows, to_camera, write_results
from handpose.drawing.plots import draw_curves, draw_metrics
from handpose.estimator import HandEstimator
from handpose.points.clouds import normalise_stored
from handpose.skeletons import SKELETONS
from posecore.baselines import joint_verdict
from posecore.data.manifest import MANIFEST, HandManifest, PublishedHandManifest
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.console import progress
from posecore.io.depth import INTRINSICS, read_depth
from posecore.io.files import Json, write_json
from posecore.io.result_folders import results_folder
from posecore.runs import SCORES, Run

METRICS_PLOT, CURVES, RESULTS = "errors.png", "curves.png", "predictions.txt"
DEFAULT_FOLDER = Path("evaluations")
THRESHOLDS_MM = range(5, 85, 5)
BATCH = 16


def report(estimates: np.ndarray, truth: np.ndarray, names: list[str], out: Path, **facts: object) -> Json:
    """The mean error of each joint, and the share of frames whose worst joint is under each threshold."""
    errors = np.linalg.norm(estimates - truth, axis=-1)
    scores = {
        "count": len(errors),
        "mean_error_mm": float(errors.mean()),
        "joints": names,
        "per_joint_mm": errors.mean(0).tolist(),
        "good_frames": {str(limit): float(np.mean(errors.max(1) < limit)) for limit in THRESHOLDS_MM},
        **facts,
    }
    draw_metrics(errors, names, out / METRICS_PLOT)
    write_json(out / SCORES, scores)
    return scores


def _has_result_file(estimator: HandEstimator, source: str) -> bool:
    """A published data set's file of predictions needs every one of its joints."""
    return source in INTRINSICS and set(SKELETONS[source].names) <= set(estimator.skeleton.names)


def _report_shared(
    estimator: HandEstimator, estimates: np.ndarray, truth: np.ndarray, source: str, out: Path, found_by: str
) -> Json:
    """Where the run and the data label different joints, those with the same name are compared."""
    own, theirs = estimator.skeleton.names, SKELETONS[source].names
    names = [name for name in theirs if name in own]
    estimates, truth = estimates[:, list(map(own.index, names))], truth[:, list(map(theirs.index, names))]
    if _has_result_file(estimator, source):
        write_results(out / RESULTS, estimates, source)
    draw_curves(estimator.run, out / CURVES)
    return report(estimates, truth, names, out, hand_found_by=found_by, **joint_verdict(estimates, truth))


def stored_estimates(estimator: HandEstimator, store: Store, split: str = "test") -> tuple[np.ndarray, np.ndarray]:
    """Estimated and true joints of the stored clouds."""
    skeleton = SKELETONS[store.manifest_of(HandManifest).settings.skeleton]
    require(skeleton.left == estimator.skeleton.left, "The run is for the other hand. Give --data the original frames.")
    split, rows = fold_rows(store.manifest, split, estimator.settings.fold)
    columns = store.split(split)
    estimates = []
    with progress("Evaluating", len(rows)) as done:
        for start in range(0, len(rows), BATCH):
            batch = {name: torch.from_numpy(columns[name][rows[start : start + BATCH]]) for name in CLOUD_FIELDS}
            points, normals, _, box = normalise_stored(batch, estimator.network.architecture.points, skeleton)
            estimates.append(box.out_of(estimator.answer(points, normals, box).joints.cpu()).numpy())
            done(start + len(points), "")
    return np.concatenate(estimates), columns["joints_mm"][rows]


def report_on_store(estimator: HandEstimator, store: Store, out: Path, split: str = "test") -> Json:
    estimates, truth = stored_estimates(estimator, store, split)
    return _report_shared(estimator, estimates, truth, store.manifest_of(HandManifest).settings.skeleton, out, "labels")


def _report_on_frames(estimator: HandEstimator, source: str, root: Path, out: Path) -> Json:
    """From whole frames, with no help from the labels."""
    frames = held_out_frames(source, root, estimator.settings.fold).present()
    estimates = []
    with progress("Evaluating", len(frames.paths)) as done:
        for path in frames.paths:
            hand = estimator(read_depth(path).depth, INTRINSICS[source], left=SKELETONS[source].left, insist=True)
            require(hand.joints_mm is not None, f"{path}: {hand.reason}")
            estimates.append(hand.joints_mm)
            done(len(estimates), "")
    return _report_shared(estimator, np.array(estimates), frames.joints_mm, source, out, estimator.finder)


def _own_data(run: Run) -> str | Path:
    """The download that the run was trained on, or its rendered hands."""
    return run.manifest.origin if isinstance(run.manifest, PublishedHandManifest) else run.training_data().folder


def _evaluate_files(config: EvaluateHandConfig, dataset: str, labels: Path, predictions: Path) -> Json:
    names = list(SKELETONS[dataset].names)
    truth, estimates = read_paired_rows(labels, predictions, 3 * len(names))
    inputs = [labels, predictions]
    with results_folder(config, [SCORES, METRICS_PLOT], DEFAULT_FOLDER, numbered=True, inputs=inputs) as results:
        scores = report(to_camera(estimates, dataset), to_camera(truth, dataset), names, results.stage)
    return scores | {"out": str(results.folder)}


@explained_os_errors()
def evaluate_hand(config: EvaluateHandConfig) -> Json:
    if config.dataset and config.labels and config.predictions:
        return _evaluate_files(config, config.dataset, Path(config.labels), Path(config.predictions))

    require(config.run or config.data, "Give --data or --run, or else --dataset, --labels and --predictions.")
    estimator = HandEstimator(config.run, finder=config.finder, device=config.device)
    estimator.voting = config.voting(estimator.voting)
    data = Path(config.data or _own_data(estimator.run))
    if (data / MANIFEST).exists():
        store = Store(data)
        source = store.manifest_of(HandManifest).settings.skeleton
        score = partial(report_on_store, estimator, store, split=config.split)
    else:
        require(config.split == "test", "--split is for rendered hands. Leave it out.")
        source, root = recognise(data)
        score = partial(_report_on_frames, estimator, source, root)
    names = [SCORES, METRICS_PLOT, CURVES]
    if _has_result_file(estimator, source):
        names.append(RESULTS)
    with results_folder(config, names, DEFAULT_FOLDER, numbered=True) as results:
        scores = score(results.stage)
    return scores | {"out": str(results.folder)}
