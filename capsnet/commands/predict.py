"""The `predict` command."""

from pathlib import Path

from capsnet.config import PredictConfig
from capsnet.estimator import Pose, PoseEstimator
from objectpose.overlay import overlay
from posecore.compute.devices import keep_freed_memory
from posecore.drawing.mosaics import save_png
from posecore.errors import PosewrightError, explained_os_errors
from posecore.geometry.camera import Camera
from posecore.io.console import progress, say
from posecore.io.files import Json, write_json
from posecore.io.input_files import distinct_stems, find_files
from posecore.io.photographs import SUFFIXES, read_photograph
from posecore.io.result_folders import results_folder

POSES = "poses.json"
USUAL_OFF_CENTRE = 0.1


def _doubt(camera: Camera) -> Json:
    """The principal point of a cropped image may be anywhere, so this cannot be an error."""
    if max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) < USUAL_OFF_CENTRE:
        return {}
    return {
        "doubt": f"These intrinsics look like those of a {2 * camera.cx:.0f}x{2 * camera.cy:.0f} image, and this is "
        f"{camera.width}x{camera.height} when upright. Unless it was cropped, scale or turn them to match."
    }


def _entry(pose: Pose) -> Json:
    camera, known = pose.camera, pose.translation is not None
    return {
        "model": pose.model,
        "rotation": pose.rotation.tolist(),
        "translation": None if pose.translation is None else pose.translation.tolist(),
        "confidence": round(pose.confidence, 4),
        "box": list(pose.box),
        "intrinsics": [camera.fx, camera.fy, camera.cx, camera.cy] if known else None,
    } | ({} if pose.likeness is None else {"likeness": round(pose.likeness, 4)})


@explained_os_errors()
def predict(config: PredictConfig) -> list[Json]:
    """An entry for each image. Among several, one that cannot be used gets a reason, and the others go on."""
    keep_freed_memory()
    images, estimator = find_files(config.images, SUFFIXES, "pictures"), PoseEstimator(config.run)
    entries: list[Json] = []
    results = results_folder(config, [POSES, "*-overlay.png"], Path("predictions"), numbered=True)
    with results as out, progress("Predicting", len(images), visible=len(images) > 1) as done:
        for path, name in zip(images, distinct_stems(images), strict=True):
            entry: Json = {"file": str(path), "rotation": None, "translation": None}
            try:
                photograph = read_photograph(path)
                pose = estimator(photograph, config.box, config.intrinsics, refine=config.refine, model=config.model)
                entry |= _entry(pose) | _doubt(pose.camera)
                if not config.no_overlay:
                    entry["overlay"] = str(picture := out / f"{name}-overlay.png")
                    save_png(overlay(photograph.pixels, pose, estimator.models[pose.model].sketch), picture)
            except PosewrightError as error:
                entry["reason"] = str(error) if str(path) in str(error) else f"{path}: {error}"
            entries.append(entry)
            done(len(entries), "")
        reasons = [entry["reason"] for entry in entries if "reason" in entry]
        if len(reasons) == len(entries):
            raise PosewrightError(reasons[0])
        write_json(out / POSES, entries)
    for doubt in {entry["doubt"] for entry in entries if "doubt" in entry}:
        say(doubt)
    if any(entry["rotation"] and not entry["translation"] for entry in entries):
        say("The camera is unknown, so there is no translation. Give --intrinsics FX FY CX CY.")
    say(f"The results are in {out}." + (f" {len(reasons):,} could not be used. {reasons[0]}" if reasons else ""))
    return entries
