"""Reading a split of a BOP data set, and writing results for bop_toolkit."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from objectpose.detection import Box
from posecore.config import Intrinsics, checked_intrinsics
from posecore.errors import PosewrightError, require
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import nearest_rotation
from posecore.io.files import damaged, read_json, replacing
from posecore.io.stored_json import parse

T = TypeVar("T")
Vector = tuple[float, float, float]
Matrix = tuple[float, float, float, float, float, float, float, float, float]
CAMERAS = "scene_camera*.json"
"""Every scene has one, or one for each sensor, whether or not its ground truth is public."""


@dataclass(frozen=True)
class ContinuousSymmetry:
    axis: Vector
    offset: Vector


@dataclass(frozen=True)
class ObjectInfo:
    """An entry of models_info.json, in millimetres."""

    diameter: float
    min_x: float
    min_y: float
    min_z: float
    size_x: float
    size_y: float
    size_z: float
    symmetries_discrete: tuple[tuple[float, ...], ...] = ()
    symmetries_continuous: tuple[ContinuousSymmetry, ...] = ()

    def __post_init__(self) -> None:
        require(all(len(each) == 16 for each in self.symmetries_discrete), "a symmetry is not a 4x4 matrix")

    @property
    def size(self) -> np.ndarray:
        return np.array([self.size_x, self.size_y, self.size_z])

    @property
    def middle(self) -> np.ndarray:
        return np.array([self.min_x, self.min_y, self.min_z]) + self.size / 2


@dataclass(frozen=True)
class _Truth:
    obj_id: int
    cam_R_m2c: Matrix
    cam_t_m2c: Vector

    def __post_init__(self) -> None:
        require(np.isfinite([*self.cam_R_m2c, *self.cam_t_m2c]).all(), "a pose is not finite")


@dataclass(frozen=True)
class _Visibility:
    bbox_obj: tuple[float, float, float, float]
    visib_fract: float


@dataclass(frozen=True)
class _Camera:
    cam_K: Matrix

    def __post_init__(self) -> None:
        checked_intrinsics(self.intrinsics)

    @property
    def intrinsics(self) -> Intrinsics:
        fx, _, cx, _, fy, cy, *_ = self.cam_K
        return fx, fy, cx, cy


@dataclass(frozen=True)
class _Target:
    scene_id: int
    im_id: int
    obj_id: int


@dataclass(frozen=True, eq=False)
class Instance:
    """One annotated object in one image."""

    scene: int
    image: int
    object: int
    path: Path
    intrinsics: Intrinsics
    box: Box
    """Of the whole silhouette, with the parts that are hidden or outside the image."""
    pose_mm: RigidPose


def _read(path: Path, kind: type[T]) -> T:
    require(path.is_file(), f"There is no file {path}.")
    return parse(read_json(path), kind, path)


def _scenes(folder: Path) -> list[Path]:
    """Of the split or scene that `folder` is. Of a whole data set: the test split if its ground truth is public, else
    the validation split."""
    for pattern in ("", "*/"):
        if found := sorted({path.parent for path in folder.glob(pattern + CAMERAS)}):
            return found
    for pattern in ("test*/*/scene_gt*.json", "val*/*/scene_gt*.json", f"test*/*/{CAMERAS}", f"*/*/{CAMERAS}"):
        if found := sorted({path.parent for path in folder.glob(pattern)}):
            return found
    return []


def is_bop(folder: Path) -> bool:
    return bool(_scenes(folder))


class BopSet:
    def __init__(self, folder: Path, sensor: str | None = None) -> None:
        self.scenes = _scenes(folder.resolve())
        splits = sorted({scene.parent for scene in self.scenes})
        require(len(splits) == 1, f"{folder} has several splits. Give --data one of {', '.join(map(str, splits))}.")
        self.split = splits[0].name
        self.root = splits[0].parent
        self.sensor = sensor
        found = [path for name in ("models_eval", "models") if (path := self.root / name / "models_info.json").exists()]
        require(found, f"{self.root} has no models/models_info.json. Unpack the data set's models there.")
        self._models = found[0].parent
        self.objects = _read(found[0], dict[int, ObjectInfo])

    @property
    def name(self) -> str:
        """The toolkit cuts the name of a results file at _ and -, so this has neither."""
        return re.sub(r"[^0-9A-Za-z]", "", self.root.name)

    @property
    def results_name(self) -> str:
        return f"posewright_{self.name}-{self.split.replace('_', '-', 1)}.csv"

    def model_path(self, object_id: int) -> Path:
        return self._models / f"obj_{object_id:06d}.ply"

    def instances(self, objects: Collection[int], least_visible: float) -> list[Instance]:
        """In the order of their images. Where the data set lists BOP's targets, only those images count."""
        found = [each for scene in self.scenes for each in self._in_scene(scene, objects, least_visible)]
        listed = self.root / "test_targets_bop19.json"
        if not (listed.exists() and self.split.startswith("test")):
            return found
        targets = set(_read(listed, list[_Target]))
        return [each for each in found if _Target(each.scene, each.image, each.object) in targets]

    def _sensor_of(self, scene: Path) -> str:
        """Empty where the scene's files name no sensor."""
        sensors = sorted(path.stem.removeprefix("scene_camera").removeprefix("_") for path in scene.glob(CAMERAS))
        if self.sensor is None:
            require(
                len(sensors) == 1 or "" in sensors,
                f"{scene} has several sensors. Give --sensor one of {', '.join(sensors)}.",
            )
            return sensors[0]
        require(
            self.sensor in sensors, f"{scene} has no sensor {self.sensor}. It names {', '.join(sensors) or 'none'}."
        )
        return self.sensor

    def _in_scene(self, scene: Path, objects: Collection[int], least_visible: float) -> Iterator[Instance]:
        sensor = self._sensor_of(scene)
        ending = f"_{sensor}" if sensor else ""
        require(
            (scene / f"scene_gt{ending}.json").exists(),
            f"The split {self.split} of {self.root} has no ground truth (scene_gt{ending}.json), so it cannot be "
            "scored. Give --data a split that has, such as val.",
        )
        require(scene.name.isdecimal(), f"BOP names a scene's folder by its number, and this is {scene}.")
        truths = _read(scene / f"scene_gt{ending}.json", dict[int, list[_Truth]])
        visibilities = _read(scene / f"scene_gt_info{ending}.json", dict[int, list[_Visibility]])
        cameras = _read(scene / f"scene_camera{ending}.json", dict[int, _Camera])
        folders = sensor, f"gray{ending}", f"rgb{ending}"  # The last one that has an image wins.
        pictures = {path.stem: path for name in folders if name for path in (scene / name).glob("[0-9]*.*")}
        for image in sorted(truths):
            if image not in cameras or len(visibilities.get(image, ())) != len(truths[image]):
                raise damaged(scene, f"its files do not agree about image {image}")
            for truth, visibility in zip(truths[image], visibilities.get(image, ()), strict=True):
                x, y, width, height = visibility.bbox_obj
                if truth.obj_id not in objects or visibility.visib_fract < least_visible or width < 0:
                    continue
                if (path := pictures.get(f"{image:06d}")) is None:
                    raise PosewrightError(f"{scene} has no image {image:06d} in rgb{ending}/ or gray{ending}/.")
                box = Box(x, y, width + 1, height + 1)  # The toolkit's width is the last column less the first.
                pose = RigidPose(nearest_rotation(np.reshape(truth.cam_R_m2c, (3, 3))), np.array(truth.cam_t_m2c))
                yield Instance(int(scene.name), image, truth.obj_id, path, cameras[image].intrinsics, box, pose)


@dataclass(frozen=True)
class Result:
    instance: Instance
    score: float
    pose_mm: RigidPose
    seconds: float
    """Spent on the instance's whole image."""


def write_results(path: Path, results: Iterable[Result]) -> None:
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for result in results:
        instance, pose = result.instance, result.pose_mm
        rotation, translation = (
            " ".join(map(str, each.ravel().tolist())) for each in (pose.rotation, pose.translation)
        )
        cells = instance.scene, instance.image, instance.object, result.score, rotation, translation, result.seconds
        lines.append(",".join(map(str, cells)))
    with replacing(path) as file:
        file.write("\n".join([*lines, ""]).encode())
