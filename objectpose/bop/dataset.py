"""Reading the test split of a BOP data set, and writing results for bop_toolkit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posecore.errors import require
from posecore.geometry.rotations import nearest_rotation
from posecore.io.files import Json, damaged, read_json, replacing

GROUND_TRUTH = "scene_gt.json"


@dataclass(frozen=True, eq=False)
class Instance:
    """One annotated object in one image. Lengths are millimetres."""

    scene: int
    image: int
    object: int
    path: Path
    intrinsics: tuple[float, float, float, float]
    box: tuple[float, float, float, float]
    """X Y W H of the whole silhouette, hidden parts included, with W and H counting pixels."""
    visible: float
    rotation: np.ndarray
    translation: np.ndarray


@contextmanager
def _understood(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, np.linalg.LinAlgError) as error:
        raise damaged(path, f"not as BOP defines it: {error!r}") from error


def _scenes(folder: Path) -> list[Path]:
    """Of the data set's test split, or of the split or scene that `folder` is."""
    for pattern in (GROUND_TRUTH, f"*/{GROUND_TRUTH}", f"test*/*/{GROUND_TRUTH}"):
        if found := [path.parent for path in sorted(folder.glob(pattern))]:
            return found
    return []


def is_bop(folder: Path) -> bool:
    return bool(_scenes(folder))


class BopSet:
    def __init__(self, folder: Path) -> None:
        self.scenes = _scenes(folder.resolve())
        splits = sorted({scene.parent for scene in self.scenes})
        require(
            len(splits) == 1, f"{folder} has several test splits. Give --data one of {', '.join(map(str, splits))}."
        )
        self.split, self.root = splits[0].name, splits[0].parent
        found = [path for name in ("models_eval", "models") if (path := self.root / name / "models_info.json").exists()]
        require(found, f"{self.root} has no models/models_info.json. Unpack the data set's models there.")
        self._models = found[0].parent
        with _understood(found[0]):
            self.objects: dict[int, Json] = {int(key): info for key, info in read_json(found[0]).items()}
            for info in self.objects.values():
                info["size"] = np.array([info[f"size_{axis}"] for axis in "xyz"], float)
                info["middle"] = np.array([info[f"min_{axis}"] for axis in "xyz"], float) + info["size"] / 2
                info["diameter"] = float(info["diameter"])

    def model_path(self, object_id: int) -> Path:
        return self._models / f"obj_{object_id:06d}.ply"

    def instances(self, objects: Iterable[int], least_visible: float) -> list[Instance]:
        """In the order of their images. Where the data set lists BOP's targets, only those images count."""
        wanted, listed = set(objects), self.root / "test_targets_bop19.json"
        found = [each for scene in self.scenes for each in _instances(scene, wanted, least_visible)]
        if not (listed.exists() and self.split.startswith("test")):
            return found
        with _understood(listed):
            targets = {(entry["scene_id"], entry["im_id"], entry["obj_id"]) for entry in read_json(listed)}
        return [each for each in found if (each.scene, each.image, each.object) in targets]


def _instances(scene: Path, objects: set[int], least_visible: float) -> Iterator[Instance]:
    truths, infos, cameras = (read_json(scene / f"scene_{name}.json") for name in ("gt", "gt_info", "camera"))
    pictures = {path.stem: path for name in ("gray", "rgb") for path in (scene / name).glob("[0-9]*.*")}
    with _understood(scene):
        for key in sorted(truths, key=int):
            for truth, info in zip(truths[key], infos[key], strict=True):
                x, y, width, height = map(float, info["bbox_obj"])
                if truth["obj_id"] not in objects or info["visib_fract"] < least_visible or width < 0:
                    continue
                require(f"{int(key):06d}" in pictures, f"{scene} has no image {int(key):06d} in rgb/ or gray/.")
                fx, _, cx, _, fy, cy, *_ = map(float, cameras[key]["cam_K"])
                yield Instance(
                    *(int(scene.name), int(key), truth["obj_id"], pictures[f"{int(key):06d}"], (fx, fy, cx, cy)),
                    (x, y, width + 1, height + 1),  # The toolkit's width is the last column less the first.
                    info["visib_fract"],
                    nearest_rotation(np.array(truth["cam_R_m2c"], float).reshape(3, 3)),
                    np.array(truth["cam_t_m2c"], float).reshape(3),
                )


def write_results(path: Path, rows: Iterable[tuple[Instance, float, np.ndarray, float]]) -> None:
    """Each row is an instance, a score, [R | t] in millimetres, and the seconds spent on its whole image."""
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for instance, score, matrix, seconds in rows:
        pose = (" ".join(map(str, values.ravel().tolist())) for values in (matrix[:, :3], matrix[:, 3]))
        lines.append(",".join(map(str, (instance.scene, instance.image, instance.object, score, *pose, seconds))))
    with replacing(path) as file:
        file.write("\n".join([*lines, ""]).encode())
