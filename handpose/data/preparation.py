"""Turning a published data set into the shared store, once."""

import hashlib
import os
from functools import partial
from pathlib import Path

import numpy as np

from handpose.data.published import MSRA_SUBJECTS, SPLIT_READERS, Frames, read_msra, recognise
from handpose.data.records import CHUNK_ROWS, Record, cloud_record, record_fields, scene_record, stacked
from handpose.points.segmentation import shrink
from posecore.compute.workers import Workers, usable_cores
from posecore.data.manifest import MANIFEST, SPLITS, PublishedHandManifest, PublishedHandSettings, read_manifest
from posecore.data.seeded import generator
from posecore.data.shard_folders import missing_shards
from posecore.data.shard_jobs import fill_shard
from posecore.data.writer import SOURCE, matching_manifest, publish, require_space, staging
from posecore.geometry.camera import Camera
from posecore.io.depth import INTRINSICS, read_depth
from posecore.io.files import read_json, write_json

PATHS, JOINTS = "frames.json", "joints_mm.npy"


class FrameSampler:
    def __init__(self, folder: Path, root: Path, skeleton: str) -> None:
        self._root, self._intrinsics = root, INTRINSICS[skeleton]
        self._paths, self._joints = read_json(folder / SOURCE / PATHS), np.load(folder / SOURCE / JOINTS)

    def samples(self, rows: range) -> Record:
        records = []
        for row in rows:
            depth, joints = read_depth(self._root / self._paths[row]).depth, self._joints[row]
            camera = Camera(depth.shape[1], depth.shape[0], *self._intrinsics)
            scene, small = shrink(depth, camera)
            cloud = cloud_record(depth, camera, joints, generator(0, f"frame {row}"))
            records.append(cloud | scene_record(scene, small.project(joints)))
        return stacked(records)


def prepare(data: Path) -> Path:
    """The store for the data set in `data`, which is made or continued under datasets/ unless it is there."""
    name, root = recognise(data)
    if name == "msra":  # All of it is stored as one split, and a fold chooses rows.
        parts = [read_msra(root, subject).present() for subject in range(MSRA_SUBJECTS)]
        splits = {"train": sum(len(part.paths) for part in parts), "test": 0}
    else:
        parts = [SPLIT_READERS[name](root, split).present() for split in SPLITS]
        splits = {split: len(part.paths) for split, part in zip(SPLITS, parts, strict=True)}
    frames = Frames.joined(parts)
    paths = [path.relative_to(root).as_posix() for path in frames.paths]
    digest = hashlib.sha256(os.fsencode("\n".join(paths)) + frames.joints_mm.tobytes()).hexdigest()[:16]
    folder = Path("datasets", f"{name}-{digest[:6]}")
    settings = PublishedHandSettings(skeleton=name, labels=digest)
    with staging(folder) as stage:
        # What another release left unfinished is begun again. It holds nothing that the download does not.
        unfinished = (folder / MANIFEST).exists() and bool(missing_shards(folder, read_manifest(folder)))
        manifest = matching_manifest(folder, settings, overwrite=unfinished)
        if manifest is None:
            fields = record_fields(frames.joints_mm.shape[1])
            require_space(folder, fields, len(paths))
            write_json(stage / PATHS, paths)
            np.save(stage / JOINTS, frames.joints_mm)
            manifest = PublishedHandManifest(
                splits=splits,
                shards=1,
                chunk_rows=CHUNK_ROWS,
                settings=settings,
                fields=fields,
                parts=tuple(len(part.paths) for part in parts),
                origin=str(root.resolve()),
                revision=PublishedHandManifest.CURRENT_REVISION,
            )
            publish(folder, stage, manifest)
    if missing_shards(folder, manifest):
        with Workers(min(usable_cores(), 1 + len(paths) // CHUNK_ROWS)) as workers:
            fill_shard(
                folder,
                manifest,
                0,
                workers,
                partial(FrameSampler, folder, root, name),
                overwrite=False,
                label="Preparing",
            )
    return folder
