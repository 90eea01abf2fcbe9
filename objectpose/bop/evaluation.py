"""Scoring an estimator on a BOP data set. It gets each image, its intrinsics and the annotated box, and no more."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from objectpose.bop import metrics
from objectpose.bop.dataset import BopSet, Instance, Result, write_results
from objectpose.bop.matching import match_objects
from objectpose.detection import Box, NoAnswerError
from objectpose.observation import Observation
from objectpose.overlay import overlay
from objectpose.pose import Pose
from objectpose.scores import Scores
from posecore.drawing.mosaics import mosaic, save_png
from posecore.errors import PosewrightError, require
from posecore.geometry.pose import RigidPose
from posecore.geometry.view_regions import region_of
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.runs import SCORES
from render.meshes.loading import load_mesh
from render.models.object_model import ObjectModel

OVERLAYS, OVERLAY_COUNT, OVERLAY_SIDE = "overlays.png", 32, 192
Estimator = Callable[[Observation, Box, ObjectModel], Pose]


@dataclass(frozen=True)
class _Errors:
    """Of one instance. The defaults are those of one that got no answer."""

    rotation_deg: float = 180.0
    scale: float = 1.0
    same_region: bool = False
    translation_mm: float | None = None
    add: float = math.inf
    """In diameters, as are the next three."""
    add_s: float = math.inf
    add_or_add_s: float = math.inf
    mssd: float = math.inf
    mspd: float = math.inf
    """In pixels of an image that is 640 wide."""


class BopEvaluation:
    def __init__(
        self,
        data: BopSet,
        models: Sequence[ObjectModel],
        wanted: int | None,
        least_visible: float,
        regions: np.ndarray | None,
    ) -> None:
        """`regions` are the centres of the estimator's classes, if those are directions of view."""
        self._data = data
        self._regions = regions
        self.matches = match_objects(models, data, wanted)
        self._instances = data.instances(self.matches, least_visible)
        objects = ", ".join(map(str, self.matches))
        require(self._instances, f"{data.root} shows object {objects} nowhere with {least_visible:.0%} of it visible.")
        self._meters = {
            key: metrics.PoseErrors(load_mesh(data.model_path(key)).vertices, data.objects[key]) for key in self.matches
        }

    def run(self, estimator: Estimator, out: Path) -> Json:
        """Write the results file, the overlays and then the scores into `out`."""
        shown = set(self._instances[:: math.ceil(len(self._instances) / OVERLAY_COUNT)])
        errors, results, tiles = [], [], []
        with progress("Evaluating", len(self._instances)) as done:
            for path, group in groupby(self._instances, lambda instance: instance.path):
                instances = list(group)
                try:
                    observation = Observation.of(path, instances[0].intrinsics)
                    started = time.perf_counter()
                    poses = [self._estimate(estimator, observation, instance) for instance in instances]
                except PosewrightError as error:
                    raise PosewrightError(f"{path}: {error}") from error
                seconds = time.perf_counter() - started
                for instance, pose in zip(instances, poses, strict=True):
                    if instance in shown:
                        tiles.append(_tile(observation, instance.box, pose))
                    if pose is None:
                        errors.append(_Errors())
                        continue
                    pose_mm = self.matches[instance.object].in_millimetres(pose.hypothesis.pose)
                    errors.append(self._errors(instance, pose_mm, observation))
                    results.append(Result(instance, pose.confidence, pose_mm, seconds))
                done(len(errors), "")
        scores = self._scores(errors)
        write_results(out / self._data.results_name, results)
        save_png(mosaic(np.array(tiles), 8), out / OVERLAYS)
        write_json(out / SCORES, scores)
        return scores

    def _estimate(self, estimator: Estimator, observation: Observation, instance: Instance) -> Pose | None:
        with suppress(NoAnswerError):
            return estimator(observation, instance.box, self.matches[instance.object].model)
        return None

    def _errors(self, instance: Instance, estimate: RigidPose, observation: Observation) -> _Errors:
        truth, meter = instance.pose_mm, self._meters[instance.object]
        symmetry, diameter = self.matches[instance.object].model.symmetry, self._data.objects[instance.object].diameter
        add, add_s = meter.add(estimate, truth) / diameter, meter.add_s(estimate, truth) / diameter
        same_region = True
        if self._regions is not None:
            estimated, true = region_of(RigidPose.stack([estimate, truth]).view_direction, self._regions, symmetry)
            same_region = estimated == true
        return _Errors(
            rotation_deg=np.degrees(symmetry.error(estimate.rotation[None], truth.rotation[None])[0]),
            scale=float(abs(truth.distance / estimate.distance - 1)),
            same_region=same_region,
            translation_mm=float(np.linalg.norm(estimate.translation - truth.translation)),
            add=add,
            add_s=add_s,
            add_or_add_s=add_s if meter.symmetric else add,
            mssd=meter.largest(estimate, truth) / diameter,
            mspd=meter.largest(estimate, truth, observation.camera) * 640 / observation.camera.width,
        )

    def _scores(self, errors: list[_Errors]) -> Json:
        def column(name: str) -> np.ndarray:
            return np.array([getattr(each, name) for each in errors])

        scores = Scores.of_poses(column("rotation_deg"), column("scale"))
        if self._regions is not None:
            scores = replace(scores, class_accuracy=float(column("same_region").mean()))
        translations = [each.translation_mm for each in errors if each.translation_mm is not None]
        return asdict(scores) | {
            "missed": len(errors) - len(translations),
            "translation_median_mm": float(np.median(translations)) if translations else None,
            "add_recall": float(np.mean(column("add") < metrics.ADD_THRESHOLD)),
            "add_s_recall": float(np.mean(column("add_s") < metrics.ADD_THRESHOLD)),
            "add_or_add_s_recall": float(np.mean(column("add_or_add_s") < metrics.ADD_THRESHOLD)),
            "mssd_average_recall": metrics.average_recall(column("mssd"), metrics.MSSD_THRESHOLDS),
            "mspd_average_recall": metrics.average_recall(column("mspd"), metrics.MSPD_THRESHOLDS),
            "objects": sorted(self.matches),
        }


def _tile(observation: Observation, box: Box, pose: Pose | None) -> np.ndarray:
    picture = overlay(observation.pixels, [pose] if pose else [])
    zoom, reach = picture.width / observation.pixels.width, 0.8 * max(box.width, box.height)
    middle = box.corners.mean(0)
    window = zoom * np.concatenate([middle - reach, middle + reach])
    return np.asarray(picture.crop(tuple(window)).resize((OVERLAY_SIDE, OVERLAY_SIDE)))
