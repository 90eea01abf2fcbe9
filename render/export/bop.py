"""The BOP format, as bop_toolkit's docs/bop_datasets_format.md defines it. Depth and masks are drawn as they are
written, so any data set can be exported, whether or not it stores them."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from posecore.compute.workers import Workers
from posecore.data.manifest import SPLITS, ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.geometry.pose import ModelFrame
from posecore.io.console import progress
from posecore.io.files import Json, write_json
from posecore.io.stored_json import to_json
from render.drawing.painter import Painter
from render.export.bop_models import unit_in_mm, write_models
from render.export.detections import object_sampler
from render.export.png import depth_pixels, depth_step, open_store, save_pixels
from render.gl.rasteriser import Rasteriser
from render.gl.workers import worker_count
from render.scenes.labels import box_of

SCENE_IMAGES = 1000
NO_BOX = [-1, -1, -1, -1]


def write_bop(store: Store, folder: Path, unit: str | None) -> None:
    manifest = store.manifest_of(ObjectManifest)
    models = manifest.models
    frames = write_models(folder, store.folder / SOURCE, models, lambda i, mesh: unit_in_mm(mesh, models[i].name, unit))
    scales = [depth_step(store, index) / frame.unit for index, frame in enumerate(frames)]
    write_json(folder / "camera.json", to_json(manifest.settings.camera) | {"depth_scale": max(scales)})

    scenes = [(split, scene) for split in SPLITS for scene in range(-(-manifest.splits[split] // SCENE_IMAGES))]
    calls = (partial(_write_scene, store.folder, folder, *scene, frames) for scene in scenes)
    targets, done = [], 0
    with (
        Workers(worker_count(len(scenes))) as workers,
        progress("Exporting", manifest.rows) as report,
    ):
        for (split, scene), objects in zip(scenes, workers.map(calls), strict=True):
            report(done := done + len(objects), "")
            if split == "test":
                targets += [
                    {"im_id": image, "inst_count": 1, "obj_id": each, "scene_id": scene}
                    for image, each in enumerate(objects)
                ]
    write_json(folder / "test_targets_bop19.json", targets)


@cache
def _wide_painter(data: Path, index: int) -> Painter:
    """Like the toolkit, count a silhouette that leaves the image on a canvas three times as wide and high."""
    sampler = object_sampler(data)
    own = sampler.camera
    wide = replace(own, width=3 * own.width, height=3 * own.height, cx=own.cx + own.width, cy=own.cy + own.height)
    return sampler.painter(index, Rasteriser(sampler.context, wide))


def _box(mask: np.ndarray, left: int = 0, top: int = 0) -> list[int]:
    """As the toolkit's `calc_2d_bbox`: the width is the last column less the first."""
    x, y, width, height = box_of(mask, left, top)
    return [x, y, width - 1, height - 1]


def _visibility(silhouette: np.ndarray, mask: np.ndarray, visible: np.ndarray) -> Json:
    """`silhouette` is `mask`, or its like on the wide canvas."""
    whole, seen = int(silhouette.sum()), int(visible.sum())
    top, left = (np.array(mask.shape) - silhouette.shape) // 2
    return {
        "bbox_obj": _box(silhouette, left, top) if seen and whole else NO_BOX,
        "bbox_visib": _box(visible) if seen else NO_BOX,
        "px_count_all": whole,
        "px_count_valid": int(mask.sum()),
        "px_count_visib": seen,
        "visib_fract": min(seen / whole, 1.0) if whole else 0.0,
    }


def _write_scene(data: Path, root: Path, split: str, scene: int, frames: list[ModelFrame]) -> list[int]:
    """Write one scene, and return the object of each of its images."""
    store, sampler = open_store(data), object_sampler(data)
    whole = store.manifest.split_rows(split)
    rows = whole[scene * SCENE_IMAGES : (scene + 1) * SCENE_IMAGES]
    folder, colours = (
        root / split / f"{scene:06d}",
        "rgb" if store.manifest_of(ObjectManifest).settings.color else "gray",
    )
    for name in (colours, "depth", "mask", "mask_visib"):
        (folder / name).mkdir(parents=True)
    tables: dict[str, dict[int, object]] = {"scene_gt": {}, "scene_camera": {}, "scene_gt_info": {}}
    objects = np.empty(len(rows), int)
    for first in range(0, len(rows), store.manifest.chunk_rows):
        chunk = rows[first : first + store.manifest.chunk_rows]
        images = store.split(split)["image"][chunk.start - whole.start : chunk.stop - whole.start]
        for each in sampler.by_model(chunk):
            positions, index, poses, variation = each.positions, each.model, each.poses, each.variation
            painter, frame, step = sampler.painters[index], frames[index], depth_step(store, index)
            layers = painter.layers(poses, ("depth", "mask"), variation)
            masks = painter.layers(poses, ("mask",))["mask"] | layers["mask"] if variation else layers["mask"]
            bop_poses = frame.from_file(sampler.models[index].frame.to_file(poses))
            may_leave = sampler.camera.sine_to_edge(poses.translation) < 0.999
            objects[first + positions] = index + 1
            for k, position in enumerate(positions.tolist()):
                image, silhouette = first + position, masks[k]
                if may_leave[k]:
                    silhouette = _wide_painter(data, index).layers(poses[k : k + 1], ("mask",))["mask"][0]
                save_pixels(images[position], folder / colours / f"{image:06d}.png")
                save_pixels(depth_pixels(layers["depth"][k], step), folder / "depth" / f"{image:06d}.png")
                save_pixels(masks[k], folder / "mask" / f"{image:06d}_000000.png")
                save_pixels(layers["mask"][k], folder / "mask_visib" / f"{image:06d}_000000.png")
                pose = {"cam_R_m2c": poses.rotation[k].ravel().tolist(), "cam_t_m2c": bop_poses.translation[k].tolist()}
                tables["scene_gt"][image] = [pose | {"obj_id": index + 1}]
                camera = {"cam_K": sampler.camera.matrix.ravel().tolist(), "depth_scale": step / frame.unit}
                tables["scene_camera"][image] = camera
                tables["scene_gt_info"][image] = [_visibility(silhouette, masks[k], layers["mask"][k])]
    write_tables(folder, tables)
    return objects.tolist()


def write_tables(folder: Path, tables: dict[str, dict[int, object]]) -> None:
    for name, table in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(table, sort_keys=True))
