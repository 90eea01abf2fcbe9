"""The `predict-hand` command."""

import math
from pathlib import Path

from PIL import Image

from handpose.config import PredictHandConfig, unit_in_mm
from handpose.drawing.overlay import overlay
from handpose.estimator import HandEstimator
from posecore.drawing.mosaics import save_animation, save_png
from posecore.errors import PosewrightError, explained_os_errors, require
from posecore.io.console import progress, say
from posecore.io.depth import SUFFIXES, read_depth
from posecore.io.files import Json, write_json
from posecore.io.input_files import distinct_stems, find_files
from posecore.io.result_folders import results_folder

JOINTS, ANIMATION = "joints.json", "animation.gif"
MOST_ANIMATION_FRAMES = 300


@explained_os_errors()
def predict_hand(config: PredictHandConfig) -> list[Json]:
    """An entry for each frame. Among several, one that cannot be used gets a reason, and the others go on."""
    frames = find_files(config.depth, SUFFIXES, "depth frames")
    results = results_folder(config, [JOINTS], Path("predictions"), numbered=True, inputs=frames)
    estimator = HandEstimator(config.run, finder=config.finder, device=config.device)
    entries: list[Json] = []
    film: list[Image.Image] = []
    failures, every = [], math.ceil(len(frames) / MOST_ANIMATION_FRAMES)
    with results as out, progress("Predicting", len(frames), visible=len(frames) > 1) as done:
        for index, (path, name) in enumerate(zip(frames, distinct_stems(frames), strict=True)):
            try:
                frame = read_depth(path)
                intrinsics = config.intrinsics or frame.intrinsics
                require(intrinsics, f"{path} does not say which camera took it. Give --intrinsics FX FY CX CY.")
                assert intrinsics is not None
                options: Json = {"left": config.left, "depth_unit": config.depth_unit, "fields": config.fields}
                hand = estimator(frame.depth, intrinsics, **options)
            except PosewrightError as error:
                failures.append(error)
                entries.append({"file": str(path), "joints_mm": None, "reason": str(error)})
                continue
            entry: Json = {"file": str(path), "joints_mm": None, "reason": hand.reason}
            if hand.joints_mm is not None and hand.joints_px is not None:
                entry = {
                    "file": str(path),
                    "joints_mm": hand.joints_mm.round(2).tolist(),
                    "joints_px": hand.joints_px.round(2).tolist(),
                }
            if not config.no_overlay:
                picture = overlay(frame.depth * unit_in_mm(config.depth_unit), hand, estimator.skeleton)
                save_png(picture, out.stage / f"{name}-overlay.png")
                entry["overlay"] = str(out.folder / f"{name}-overlay.png")
                film += [picture] * (index % every == 0)
            entries.append(entry)
            if hand.heat is not None:
                from handpose.drawing.plots import draw_fields

                draw_fields(hand, estimator.skeleton, out.stage / f"{name}-fields.png")
            done(index + 1, "")
        if len(failures) == len(frames):
            raise failures[0]
        if len(film) > 1:
            save_animation(film, out.stage / ANIMATION, 100)
        write_json(out.stage / JOINTS, entries)
    found = sum(entry["joints_mm"] is not None for entry in entries)
    unusable = f" {len(failures):,} could not be used: {failures[0]}" if failures else ""
    say(f"A hand was found in {found:,} of {len(frames):,} frames. The results are in {out.folder}.{unusable}")
    return entries
