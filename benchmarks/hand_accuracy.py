"""The bundled weights on unseen renders, on a mesh that they never saw, and on real frames.

Usage: python -m benchmarks.hand_accuracy FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.measuring import outside_data, posewright, print_row
from benchmarks.webxr_hand import webxr_rig
from handpose import HandEstimator, read_depth
from handpose.config import Finder
from handpose.data.result_files import read_rows, to_camera
from handpose.detection.finding import detect, nearest_hand
from handpose.estimator import LEAST_DETECTION
from handpose.points.segmentation import centre_of
from posecore import Camera
from posecore.data.seeded import generator
from posecore.io.files import asset
from render.gl.context import shared_context
from render.hands.rig import Rig
from render.hands.scenes import HandStage

KINECT = (363.9, 363.9, 255.4, 206.3)
FINDERS: tuple[Finder, ...] = ("detector", "nearest")
CLOUDS, SCENES, FOUND_MM = 2000, 1000, 60.0


def rendered_errors(folder: Path) -> None:
    print_row("Rendered hands", "Mean error", "Worst joint under 40 mm", header=True)
    for name, flags in (("MakeHuman, another seed", ()), ("WebXR", ("--hand", webxr_rig(folder)))):
        data = folder / name.split(",")[0]
        posewright("render-hands", "--out", data, "--count", CLOUDS, "--seed", 1, *flags)
        scores = posewright(
            "evaluate-hand", "--data", data, "--split", "train", "--out", f"{data}-scores", "--overwrite"
        ).result
        print_row(name, f"{scores['mean_error_mm']:.1f} mm", f"{scores['good_frames']['40']:.0%}")


def finding() -> None:
    views = HandStage(shared_context(), Rig.load(asset("hand.npz")), 96).views(generator(1, "finding"), SCENES)
    present, centres = ~np.isnan(views.scene_joints_px[:, 0, 0]), centre_of(views.joints_mm)
    real = outside_data() / "hands"
    frames = [read_depth(path).depth for path in sorted((real / "kinect2").glob("*.png"))]
    nyu = read_depth(real / "nyu/test/depth_1_0000001.png")
    tips = to_camera(read_rows(real / "published/nyu_test_groundtruth_label.txt", 42)[1][0], "nyu")[8::-2]

    print_row(
        "Finder",
        "Rendered: found",
        "Rendered: false",
        "Kinect: joints given",
        "Kinect, hand cut away",
        "NYU fingertips",
        header=True,
    )
    for finder in FINDERS:
        estimator, found, false = HandEstimator(finder=finder), [], []
        for scene, camera, centre, shown in zip(views.scenes, views.scene_cameras, centres, present, strict=True):
            guess = _centre(estimator, scene, camera)
            if shown:
                found.append(guess is not None and float(np.linalg.norm(guess - centre)) < FOUND_MM)
            else:
                false.append(guess is not None)
        given = sum(estimator(depth, KINECT, left=True).joints_mm is not None for depth in frames)
        # The left third of these scenes is furniture.
        emptied = sum(estimator(depth * (np.arange(512) < 170), KINECT).joints_mm is not None for depth in frames)
        joints = estimator(nyu.depth, nyu.intrinsics or ()).joints_mm
        error = "not found" if joints is None else f"{np.linalg.norm(joints[4::4] - tips, axis=1).mean():.1f} mm"
        print_row(finder, f"{np.mean(found):.1%}", f"{np.mean(false):.1%}", f"{given} of {len(frames)}", emptied, error)


def _centre(estimator: HandEstimator, scene: np.ndarray, camera: Camera) -> np.ndarray | None:
    if estimator.detector is None:
        return nearest_hand(scene, camera)
    centre, confidence = detect(estimator.detector, scene, camera)
    return centre if confidence >= LEAST_DETECTION else None


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    rendered_errors(Path(sys.argv[1]))
    finding()
