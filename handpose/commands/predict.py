"""The `predict-hand` command."""

import math
from pathlib import Path

from PIL import Image

from handpose.config import PredictHandConfig, unit_in_mm
from handpose.drawing.overlay import overlay
from handpose.estimator import Hand, HandEstimator
from posecore.drawing.mosaics import save_animation, save_png
from posecore.errors import PosewrightError, explained_os_errors
from posecore.io.console import say
from posecore.io.depth import SUFFIXES, DepthFile, DepthFrame, open_depth
from posecore.io.files import Json, write_json
from posecore.io.frames import Frame, Frames
from posecore.io.input_files import find_files
from posecore.io.result_folders import results_folder

JOINTS, ANIMATION, OVERLAY, FIELDS = "joints.json", "animation.gif", "{}-overlay.png", "{}-fields.png"
MOST_ANIMATION_FRAMES = 300


def _hand(estimator: HandEstimator, frame: DepthFrame, path: Path, config: PredictHandConfig) -> Hand:
    intrinsics = config.intrinsics or frame.intrinsics
    if intrinsics is None:
        raise PosewrightError(f"{path} does not say which camera took it. Give --intrinsics FX FY CX CY.")
    return estimator(frame.depth, intrinsics, left=config.left, depth_unit=config.depth_unit, fields=config.fields)


def _entry(hand: Hand) -> Json:
    if hand.joints_mm is None or hand.joints_px is None:
        entry: Json = {"reason": hand.reason}
    else:
        entry = {"joints_mm": hand.joints_mm.round(2).tolist(), "joints_px": hand.joints_px.round(2).tolist()}
    if hand.doubt:
        entry["doubt"] = hand.doubt
    return entry


def _result_names(frames: list[str], config: PredictHandConfig) -> list[str]:
    names = [JOINTS]
    if not config.no_overlay:
        names += map(OVERLAY.format, frames)
        if len(frames) > 1:
            names.append(ANIMATION)
    if config.fields:
        names += map(FIELDS.format, frames)
    return names


@explained_os_errors()
def predict_hand(config: PredictHandConfig) -> list[Json]:
    """An entry for each frame. Among several, one that cannot be used gets a reason, and the others go on."""
    frames = Frames(find_files(config.depth, SUFFIXES, "depth frames"), open_depth)
    estimator = HandEstimator(config.run, finder=config.finder, device=config.device)
    animated = set(frames.names[:: math.ceil(len(frames.names) / MOST_ANIMATION_FRAMES)])
    animation: list[Image.Image] = []

    def answer(frame: Frame[DepthFile]) -> Json:
        depth_frame = frame.file.frame(frame.page)
        hand = _hand(estimator, depth_frame, frame.path, config)
        entry = _entry(hand)
        if not config.no_overlay:
            picture = overlay(depth_frame.depth * unit_in_mm(config.depth_unit), hand, estimator.skeleton)
            save_png(picture, results.stage / OVERLAY.format(frame.name))
            entry["overlay"] = str(results.folder / OVERLAY.format(frame.name))
            if frame.name in animated:
                animation.append(picture)
        if hand.heat is not None:
            from handpose.drawing.plots import draw_fields

            draw_fields(hand, estimator.skeleton, results.stage / FIELDS.format(frame.name))
        return entry

    names = _result_names(frames.names, config)
    with results_folder(config, names, Path("predictions"), numbered=True, inputs=frames.paths) as results:
        entries = frames.entries(answer, blank={"joints_mm": None})
        if len(animation) > 1:
            save_animation(animation, results.stage / ANIMATION, 100)
        write_json(results.stage / JOINTS, entries)
    found = sum(entry["joints_mm"] is not None for entry in entries)
    say(f"A hand was found in {found:,} of {len(entries):,} frames. The results are in {results.folder}.")
    return entries
