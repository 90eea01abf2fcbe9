"""The `render-hands` command."""

import hashlib
import time
from functools import partial
from pathlib import Path

from handpose.config import RenderHandsConfig
from handpose.data.records import CHUNK_ROWS, Record, cloud_record, record_fields, scene_record, stacked
from handpose.drawing.overlay import hands_contact_sheet
from handpose.points.segmentation import SCENE_PIXELS
from posecore.compute.workers import Workers
from posecore.data.manifest import RenderedHandManifest, RenderedHandSettings
from posecore.data.seeded import generator
from posecore.data.shard_jobs import fill_shard, summary
from posecore.data.writer import SOURCE, matching_manifest, publish, require_space, staging
from posecore.errors import explained_os_errors
from posecore.io.files import Json, asset
from render.config import shard_of
from render.gl.context import shared_context
from render.gl.workers import worker_count
from render.hands.rig import JOINTS, Rig
from render.hands.scenes import HandStage

TEST_SHARE = 50
RIG = "hand.npz"


class HandSampler:
    def __init__(self, folder: Path, seed: int, gpu: int | None) -> None:
        self._seed = seed
        self._stage = HandStage(shared_context(gpu), Rig.load(folder / SOURCE / RIG), SCENE_PIXELS)

    def samples(self, rows: range) -> Record:
        random = generator(self._seed, f"hands from {rows.start}")
        views = self._stage.views(random, len(rows))
        clouds = [
            cloud_record(*view, joints, random) for view, joints in zip(views.close_ups, views.joints_mm, strict=True)
        ]
        return stacked(clouds) | scene_record(views.scenes, views.scene_joints_px)


@explained_os_errors()
def render_hands(config: RenderHandsConfig) -> Json:
    """Render the data set that `config` describes, or the part of it that is still missing."""
    started, folder, (shard, shards) = time.perf_counter(), Path(config.out), shard_of(config.shard)
    rig_path = Path(config.hand or asset(RIG))
    rig = Rig.load(rig_path)
    shared_context(config.gpu)  # Without OpenGL, stop before anything is written.
    digest = hashlib.sha256(b"".join(array.tobytes() for array in vars(rig).values())).hexdigest()[:16]
    settings = RenderedHandSettings(
        skeleton="rendered", hand=digest, count=config.count, seed=config.seed, shards=shards
    )
    with staging(folder) as stage:
        if not (manifest := matching_manifest(folder, settings, overwrite=config.overwrite)):
            fields, test = record_fields(JOINTS), max(1, config.count // TEST_SHARE)
            require_space(folder, fields, config.count // shards)
            rig.save(stage / RIG)
            splits = {"train": config.count - test, "test": test}
            manifest = RenderedHandManifest(
                splits=splits,
                shards=shards,
                chunk_rows=CHUNK_ROWS,
                settings=settings,
                fields=fields,
                revision=RenderedHandManifest.CURRENT_REVISION,
            )
            publish(folder, stage, manifest, inputs=[rig_path])
    with Workers(config.workers or worker_count(1 + config.count // shards // CHUNK_ROWS, config.gpu)) as workers:
        wrote = fill_shard(
            folder,
            manifest,
            shard,
            workers,
            partial(HandSampler, folder, config.seed, config.gpu),
            overwrite=config.overwrite,
        )
    return summary(folder, manifest, hands_contact_sheet, redraw=wrote) | {
        "seconds": round(time.perf_counter() - started, 2)
    }
