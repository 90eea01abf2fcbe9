"""The `predict` command."""

from collections.abc import Sequence
from pathlib import Path

from capsnet.config import PredictConfig
from capsnet.estimator import PoseEstimator
from objectpose.detection import Box, NoAnswerError, require_in_image
from objectpose.observation import Observation
from objectpose.overlay import overlay
from objectpose.pose import Pose
from posecore.drawing.mosaics import save_png
from posecore.errors import PosewrightError, explained_os_errors
from posecore.io.console import progress, say
from posecore.io.files import Json, write_json
from posecore.io.input_files import distinct_stems, find_files
from posecore.io.photographs import SUFFIXES
from posecore.io.result_folders import results_folder

POSES = "poses.json"


def _poses(estimator: PoseEstimator, observation: Observation, config: PredictConfig) -> tuple[list[Pose], list[str]]:
    """A pose for each box, in their order, and why any has none."""
    boxes = [Box(*numbers) for numbers in config.box]
    for box in boxes:
        require_in_image(box, observation)
    poses, reasons = [], []
    searches: Sequence[Box | None] = boxes if boxes else [None]
    for each in searches:
        try:
            poses.append(estimator.estimate(observation, each, refine=config.refine, model=config.model))
        except NoAnswerError as error:
            reasons.append(f"Box {' '.join(f'{value:g}' for value in each)}: {error}" if each else str(error))
    return poses, reasons


def _entry(estimator: PoseEstimator, observation: Observation, config: PredictConfig, overlay_path: Path) -> Json:
    poses, reasons = _poses(estimator, observation, config)
    entry: Json = max(poses, key=lambda pose: pose.confidence).to_json() if poses else {}
    entry["instances"] = [pose.to_json() for pose in poses]
    if reasons:
        entry["reason"] = " ".join(reasons)
    if observation.doubt:
        entry["doubt"] = observation.doubt
    if poses and not config.no_overlay:
        save_png(overlay(observation.pixels, poses), overlay_path)
        entry["overlay"] = str(overlay_path)
    return entry


@explained_os_errors()
def predict(config: PredictConfig) -> list[Json]:
    """An entry for each image. Among several, one that cannot be used gets a reason, and the others go on."""
    images, estimator = find_files(config.images, SUFFIXES, "pictures"), PoseEstimator(config.run, config.device)
    estimator.model_index(config.model)
    entries: list[Json] = []
    reasons = []
    results = results_folder(config, [POSES], Path("predictions"), numbered=True, inputs=images)
    with results as out, progress("Predicting", len(images), visible=len(images) > 1) as done:
        for path, name in zip(images, distinct_stems(images), strict=True):
            entry: Json = {"file": str(path), "rotation": None, "translation": None, "instances": []}
            try:
                entry |= _entry(
                    estimator, Observation.of(path, config.intrinsics), config, out.stage / f"{name}-overlay.png"
                )
                if "overlay" in entry:
                    entry["overlay"] = str(out.folder / f"{name}-overlay.png")
            except PosewrightError as error:
                entry["reason"] = str(error) if str(path) in str(error) else f"{path}: {error}"
                reasons.append(entry["reason"])
            entries.append(entry)
            done(len(entries), "")
        if len(reasons) == len(entries):
            raise PosewrightError(reasons[0])
        write_json(out.stage / POSES, entries)
    for doubt in {entry["doubt"] for entry in entries if "doubt" in entry}:
        say(doubt)
    if any(entry["rotation"] and not entry["translation"] for entry in entries):
        say("The camera is unknown, so there is no translation. Give --intrinsics FX FY CX CY.")
    say(f"The results are in {out.folder}." + (f" {len(reasons):,} could not be used. {reasons[0]}" if reasons else ""))
    return entries
