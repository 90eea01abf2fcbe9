"""A data set of scenes in the BOP format. Depth is drawn as it is written, unless the data set stores it."""

from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np

from posecore.compute.workers import Workers
from posecore.data.manifest import SPLITS, SceneManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.errors import require
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.io.stored_json import to_json
from render.export.bop import SCENE_IMAGES, write_tables
from render.export.bop_models import unit_in_mm, write_models
from render.export.png import DEEPEST, depth_pixels, open_store, save_pixels
from render.gl.workers import worker_count
from render.meshes.mesh import Mesh
from render.models.object_model import mesh_path
from render.scenes.labels import NO_MODEL, visible_mask, whole_mask
from render.scenes.samples import SceneSampler
from render.scenes.scene import FARTHEST

LEAST_VISIBLE = 0.1
"""BOP's targets are the instances of which this share is seen."""


def _units_mm(store: Store, unit: str | None) -> list[float]:
    """The models must keep the sizes that they have beside each other in the pictures."""
    manifest = store.manifest_of(SceneManifest)
    units = list(manifest.settings.units_mm)
    if manifest.settings.units_given or len(set(units)) > 1:
        require(unit is None, f"The units of {store.folder} were settled when it was rendered. Leave --unit out.")
        return units
    largest = int(np.argmax([model.radius for model in manifest.models]))
    mesh = Mesh.load(mesh_path(store.folder / SOURCE, largest))
    return [unit_in_mm(mesh, manifest.models[largest].name, unit)] * len(units)


def write_bop_scenes(store: Store, folder: Path, unit: str | None) -> None:
    manifest = store.manifest_of(SceneManifest)
    settings = manifest.settings
    require(
        settings.depth or manifest.revision == manifest.CURRENT_REVISION,
        f"{store.folder} was rendered by another release, whose depth this one cannot draw. Render it again.",
    )
    units = _units_mm(store, unit)
    frames = write_models(folder, store.folder / SOURCE, manifest.models, lambda index, _: units[index])
    largest_mm = max(model.radius * each for model, each in zip(manifest.models, units, strict=True))
    step_mm = FARTHEST * largest_mm * settings.camera.fitting_distance / settings.scale[0] / DEEPEST
    write_json(folder / "camera.json", to_json(settings.camera) | {"depth_scale": step_mm})

    scenes = [(split, scene) for split in SPLITS for scene in range(-(-manifest.splits[split] // SCENE_IMAGES))]
    calls = (partial(_write_scene, store.folder, folder, *scene, frames, step_mm) for scene in scenes)
    targets, done = [], 0
    with Workers(worker_count(manifest.rows // 100)) as workers, progress("Exporting", manifest.rows) as report:
        for (split, scene), images in zip(scenes, workers.map(calls), strict=True):
            done += len(images)
            report(done, "")
            if split == "test":
                targets += [
                    {"im_id": image, "inst_count": count, "obj_id": number, "scene_id": scene}
                    for image, counts in enumerate(images)
                    for number, count in sorted(counts.items())
                ]
    write_json(folder / "test_targets_bop19.json", targets)


@cache
def _sampler(data: Path) -> SceneSampler:
    return SceneSampler(data, open_store(data).manifest_of(SceneManifest))


def _toolkit_box(box: np.ndarray) -> list[int]:
    """Its width is the last column less the first."""
    return (box - (0, 0, 1, 1)).tolist()


def _write_scene(
    data: Path, root: Path, split: str, scene: int, frames: list[ModelFrame], step_mm: float
) -> list[Counter[int]]:
    """Write one of BOP's scenes, which is a folder of frames, and count each frame's targets by their object."""
    store = open_store(data)
    manifest, columns = store.manifest_of(SceneManifest), store.split(split)
    folder = root / split / f"{scene:06d}"
    for name in ("rgb", "depth", "mask", "mask_visib"):
        (folder / name).mkdir(parents=True)
    tables: dict[str, dict[int, object]] = {"scene_gt": {}, "scene_camera": {}, "scene_gt_info": {}}
    targets = []
    for image, row in enumerate(range(manifest.splits[split])[scene * SCENE_IMAGES : (scene + 1) * SCENE_IMAGES]):
        sample = {name: column[row] for name, column in columns.items()}
        depth = sample["depth"] if "depth" in sample else _sampler(data).depth(manifest.split_rows(split)[row])
        save_pixels(sample["image"], folder / "rgb" / f"{image:06d}.png")
        save_pixels(depth_pixels(depth, step_mm * float(frames[0].unit)), folder / "depth" / f"{image:06d}.png")
        truths: list[Json] = []
        infos: list[Json] = []
        for slot in np.flatnonzero(sample["model"] != NO_MODEL).tolist():
            model = int(sample["model"][slot])
            whole, visible = whole_mask(sample["masks"], slot), visible_mask(sample["masks"], slot)
            save_pixels(whole, folder / "mask" / f"{image:06d}_{slot:06d}.png")
            save_pixels(visible, folder / "mask_visib" / f"{image:06d}_{slot:06d}.png")
            pose = frames[model].from_file(RigidPose(sample["rotation"][slot], sample["translation"][slot]))
            rotation, translation = pose.rotation.ravel().tolist(), pose.translation.tolist()
            truths.append({"cam_R_m2c": rotation, "cam_t_m2c": translation, "obj_id": model + 1})
            pixels, seen = int(sample["pixels"][slot]), int(np.count_nonzero(visible))
            infos.append(
                {
                    "bbox_obj": _toolkit_box(sample["box"][slot]),
                    "bbox_visib": _toolkit_box(sample["visible_box"][slot]),
                    "px_count_all": pixels,
                    "px_count_valid": int(np.count_nonzero(depth[whole])),
                    "px_count_visib": seen,
                    "visib_fract": seen / pixels,
                }
            )
        tables["scene_gt"][image] = truths
        tables["scene_gt_info"][image] = infos
        tables["scene_camera"][image] = {"cam_K": manifest.intrinsics.ravel().tolist(), "depth_scale": step_mm}
        pairs = zip(truths, infos, strict=True)
        targets.append(Counter(truth["obj_id"] for truth, info in pairs if info["visib_fract"] >= LEAST_VISIBLE))
    write_tables(folder, tables)
    return targets
