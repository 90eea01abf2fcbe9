"""Depth frame in, joints out."""

import os
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from handpose.config import Finder, unit_in_mm
from handpose.detection.finding import detect, nearest_hand
from handpose.networks.mlp import use_integers
from handpose.networks.model import Answer, HandNetwork
from handpose.points.clouds import Box, build_hierarchy
from handpose.points.neighbours import farthest_points
from handpose.points.segmentation import normals_at, points_near, sample, shrink
from handpose.run_settings import RUN_KIND, HandRunSettings
from handpose.skeletons import SKELETONS
from posecore.compute.devices import choose_device, compute_dtype, without_tf32
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.io.depth import read_depth as read_depth  # The package offers it beside the estimator.
from posecore.io.files import asset
from posecore.runs import WEIGHTS, Run
from posecore.training.checkpoints import load_weights

BUNDLED_RUN = asset("hand_run")
LEAST_PLAUSIBLE_MM, USUAL_MM, FARTHEST_MM = 50.0, (150.0, 1600.0), 2500.0
HAND_AREA_MM2 = (1200.0, 45_000.0)
"""From a hand seen end on, to an open one with some arm. A wall would be 57,000."""
LEAST_DETECTION, LEAST_HEAT = 0.2, {"detector": 0.5, "nearest": 0.6}
"""With the bundled weights, each turns away 1 to 4% of rendered hands. An elbow can reach a heat of 0.55, and without
the detector nothing else tells it from a fist."""
_MIRROR = np.array([-1, 1, 1], np.float32)


@dataclass(frozen=True)
class Hand:
    """Everything is in millimetres in the camera's frame: x right, y down, z forward."""

    joints_mm: np.ndarray | None
    """(joints, 3), or None if the frame shows no hand."""
    reason: str | None = None
    """Why there are no joints."""
    joints_px: np.ndarray | None = None
    points_mm: np.ndarray | None = None
    """The cloud that the network saw."""
    heat: np.ndarray | None = None
    """(points, joints)"""
    vectors: np.ndarray | None = None
    """(points, joints, 3)"""
    doubt: str | None = None
    """Why the intrinsics may not be this frame's."""


def build_network(settings: HandRunSettings) -> HandNetwork:
    joints, stages = len(SKELETONS[settings.skeleton].names), settings.stages
    return HandNetwork(joints, settings.architecture, detector="detector" in stages, regressor="regressor" in stages)


class HandEstimator:
    """Loads a run once, and then takes one frame at a time. It needs no OpenGL."""

    def __init__(
        self,
        run: str | os.PathLike[str] | None = None,
        *,
        finder: Finder | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.run = Run(run or BUNDLED_RUN)
        self.run.require_finished(RUN_KIND)
        self.settings = self.run.settings(HandRunSettings)
        self.skeleton = SKELETONS[self.settings.skeleton]
        self.voting = self.settings.voting
        self.device = choose_device(device)
        self._dtype = compute_dtype("auto", self.device)
        self.network = build_network(self.settings)
        load_weights(self.network, self.run.folder / WEIGHTS)
        use_integers(self.network.to(self.device).eval().requires_grad_(False))
        require(finder in (None, "detector", "nearest"), "The finder is detector or nearest.")
        require(
            finder != "detector" or self.network.detector, f"{self.run.folder} has no detector. Use --finder nearest."
        )
        self.detector = None if finder == "nearest" else self.network.detector
        # Compiling and folding happen on the first frame. Let that be a made-up one, not the user's.
        self(np.full((48, 48), 500.0), (150, 150, 24, 24), insist=True)

    @property
    def finder(self) -> Finder:
        return "detector" if self.detector else "nearest"

    @torch.inference_mode()
    def answer(self, points: torch.Tensor, normals: torch.Tensor, box: Box) -> Answer:
        """Run the network on clouds that are in their boxes."""
        cloud = build_hierarchy(points, normals, self.network.architecture, self.device, self._dtype)
        return self.network(cloud, points.to(self.device), box.edge.to(self.device), self.voting)

    @torch.inference_mode()
    @without_tf32()
    def __call__(
        self,
        depth: np.ndarray,
        intrinsics: ArrayLike,
        *,
        left: bool = False,
        depth_unit: str | float = "mm",
        insist: bool = False,
        fields: bool = False,
    ) -> Hand:
        """Find one hand in `depth` (height, width), where 0 and NaN are no reading. `intrinsics` are FX FY CX CY,
        or a 3x3 matrix.

        `insist` gives the best guess even for what does not look like a hand. `fields` adds the network's fields.
        """
        depth, camera = _checked(depth, intrinsics, unit_in_mm(depth_unit))
        return replace(self._find(depth, camera, left, insist, fields), doubt=camera.doubt)

    def _find(self, depth: np.ndarray, camera: Camera, left: bool, insist: bool, fields: bool) -> Hand:
        scene, small = shrink(depth, camera)
        readings = np.sort(scene[scene > 0])
        if not len(readings):
            return Hand(None, "The frame has no depth readings.")
        nearest, typical = readings[len(readings) // 500], readings[len(readings) // 2]
        require(
            typical >= LEAST_PLAUSIBLE_MM,
            f"Most depths are about {typical:.3g} mm, which no camera measures. Give --depth-unit, such as m.",
        )

        def nothing(cause: str) -> Hand:
            if not USUAL_MM[0] <= nearest <= USUAL_MM[1]:
                cause += f" The nearest thing is {nearest:,.0f} mm away; if that is wrong, give --depth-unit."
            return Hand(None, cause)

        centre, confidence = detect(self.detector, scene, small) if self.detector else (nearest_hand(scene, small), 1)
        if centre is None and insist:
            centre = nearest_hand(scene, small)
        if centre is None or not (insist or (confidence >= LEAST_DETECTION and centre[2] <= FARTHEST_MM)):
            return nothing("No hand was found in the frame.")
        points, area = points_near(depth, camera, centre)
        if not len(points) or not (insist or HAND_AREA_MM2[0] <= len(points) * area <= HAND_AREA_MM2[1]):
            return nothing("No hand was found: nothing has the size of one.")

        side = _MIRROR if left != self.skeleton.left else np.abs(_MIRROR)
        cloud = sample(points) * side
        chosen = cloud[farthest_points(cloud[None], self.network.architecture.points)[0]]
        places, normals = (torch.from_numpy(each)[None] for each in (chosen, normals_at(chosen, cloud)))
        box = Box.around(places)
        answer = self.answer(box.into(places), normals @ box.axes.mT, box)
        if answer.heat is not None and answer.heat.item() < LEAST_HEAT[self.finder] and not insist:
            return nothing("No hand was found: nothing has the shape of one.")
        joints = (box.out_of(answer.joints.cpu())[0].numpy() * side).astype(float)
        hand = Hand(joints, joints_px=camera.project(joints), points_mm=chosen * side)
        if not fields or answer.fields is None:
            return hand
        values = answer.fields[0].float().cpu().numpy()
        return replace(hand, heat=values[..., 0], vectors=values[..., 1:] @ box.axes[0].numpy() * side)


def _checked(depth: np.ndarray, intrinsics: ArrayLike, millimetres: float) -> tuple[np.ndarray, Camera]:
    depth = np.asarray(depth)
    depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
    require(
        depth.ndim == 2 and min(depth.shape) >= 2 and depth.dtype.kind in "iuf",
        f"A depth frame is an array of numbers of shape (height, width), not {depth.dtype} of shape {depth.shape}.",
    )
    require(depth.dtype != np.uint8, "8 bits cannot hold depth in millimetres. Pass the camera's raw depth.")
    camera = Camera.from_intrinsics(depth.shape[1], depth.shape[0], intrinsics)
    return depth if millimetres == 1 else depth * np.float32(millimetres), camera
