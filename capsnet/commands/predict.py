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
from posecore.errors import explained_os_errors
from posecore.io.console import say
from posecore.io.files import Json, write_json
from posecore.io.frames import Frame, Frames
from posecore.io.input_files import find_files
from posecore.io.photographs import SUFFIXES, SequenceBits, read_page
from posecore.io.picture_files import PictureFile, open_picture
from posecore.io.result_folders import results_folder

POSES, OVERLAY = "poses.json", "{}-overlay.png"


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


def _entry(observation: Observation, poses: list[Pose], reasons: list[str]) -> Json:
    entry: Json = max(poses, key=lambda pose: pose.confidence).to_json() if poses else {}
    entry["instances"] = [pose.to_json() for pose in poses]
    if reasons:
        entry["reason"] = " ".join(reasons)
    if observation.doubt:
        entry["doubt"] = observation.doubt
    return entry


@explained_os_errors()
def predict(config: PredictConfig) -> list[Json]:
    """An entry for each image. Among several, one that cannot be used gets a reason, and the others go on."""
    frames = Frames(find_files(config.images, SUFFIXES, "pictures"), open_picture)
    estimator = PoseEstimator(config.run, config.device)
    estimator.model_index(config.model)
    sequences = SequenceBits(frames.paths) if config.bits is None and len(frames.names) > 1 else None

    def answer(frame: Frame[PictureFile]) -> Json:
        photograph = read_page(frame.file, frame.path, frame.page, config.bits, sequences)
        observation = Observation.of(photograph, config.intrinsics)
        poses, reasons = _poses(estimator, observation, config)
        entry = _entry(observation, poses, reasons)
        if poses and not config.no_overlay:
            save_png(overlay(observation.pixels, poses), results.stage / OVERLAY.format(frame.name))
            entry["overlay"] = str(results.folder / OVERLAY.format(frame.name))
        return entry

    names = [POSES] if config.no_overlay else [POSES, *map(OVERLAY.format, frames.names)]
    with results_folder(config, names, Path("predictions"), numbered=True, inputs=frames.paths) as results:
        entries = frames.entries(answer, blank={"rotation": None, "translation": None, "instances": []})
        write_json(results.stage / POSES, entries)
    if any(entry["rotation"] and not entry["translation"] for entry in entries):
        say("The camera is unknown, so there is no translation. Give --intrinsics FX FY CX CY.")
    say(f"The results are in {results.folder}.")
    return entries
