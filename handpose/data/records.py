"""A hand as the store holds it, whether it was rendered or came from a real data set."""

import numpy as np

from handpose.points.segmentation import SCENE_PIXELS, STORED_POINTS, centre_of, normals_at, points_near, sample
from posecore.data.manifest import Field, Manifest, PublishedHandManifest
from posecore.geometry.camera import Camera

CHUNK_ROWS = 128
CENTRE_ERROR_MM = 12.0
"""Clouds are cut around a centre that is off by about as much as a detector's, and a little nearer the camera."""
CLOUD_FIELDS, SCENE_FIELDS = ("points_mm", "normals", "centre_mm", "joints_mm"), ("scene_mm", "scene_joints_px")
Record = dict[str, np.ndarray]


def record_fields(joints: int) -> dict[str, Field]:
    fields = {
        "points_mm": ("float16", (STORED_POINTS, 3)),
        "normals": ("int8", (STORED_POINTS, 3)),
        "centre_mm": ("float32", (3,)),
        "joints_mm": ("float32", (joints, 3)),
        "scene_mm": ("int16", (SCENE_PIXELS, SCENE_PIXELS)),
        "scene_joints_px": ("float32", (joints, 2)),
    }
    return {name: Field(dtype, shape) for name, (dtype, shape) in fields.items()}


def cloud_record(depth_mm: np.ndarray, camera: Camera, joints_mm: np.ndarray, random: np.random.Generator) -> Record:
    centre = (centre_of(joints_mm) + random.normal((0, 0, -5), CENTRE_ERROR_MM)).astype(np.float32)
    points, _ = points_near(depth_mm, camera, centre)
    cloud = sample(points if len(points) else centre[None])
    normals = np.rint(127 * normals_at(cloud, cloud))
    return {"points_mm": cloud - centre, "normals": normals, "centre_mm": centre, "joints_mm": joints_mm}


def scene_record(scene_mm: np.ndarray, joints_px: np.ndarray) -> Record:
    return {"scene_mm": np.rint(scene_mm).clip(0, 2**15 - 1), "scene_joints_px": joints_px}


def stacked(records: list[Record]) -> Record:
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def fold_rows(manifest: Manifest, split: str, fold: int | None) -> tuple[str, np.ndarray]:
    """The stored split and the rows of it that serve as `split`. A fold tests on one subject of MSRA's."""
    if not (isinstance(manifest, PublishedHandManifest) and manifest.settings.skeleton == "msra"):
        return split, np.arange(manifest.splits[split])
    if fold is None:
        return "train", np.arange(manifest.rows)
    held_out = np.repeat(np.arange(len(manifest.parts)), manifest.parts) == fold
    return "train", np.flatnonzero(held_out if split == "test" else ~held_out)
