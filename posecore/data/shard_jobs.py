"""Having workers make the rows of a shard."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from posecore.compute.memory import keep_freed_memory
from posecore.compute.workers import Workers
from posecore.data.manifest import Manifest
from posecore.data.shard_folders import missing_shards, require_one_origin
from posecore.data.shard_writer import RowWriter, writing_shard
from posecore.data.store import Store
from posecore.data.writer import PREVIEW
from posecore.io.console import progress, say
from posecore.io.files import Json, locked


class Sampler(Protocol):
    def samples(self, rows: range) -> Mapping[str, np.ndarray]: ...


_tools: tuple[Sampler, RowWriter]
"""Each worker's own."""


def _equip(folder: Path, manifest: Manifest, shard: int, make_sampler: Callable[[], Sampler]) -> None:
    global _tools
    keep_freed_memory(everything=True)  # Every chunk needs the same large arrays again.
    _tools = make_sampler(), RowWriter(folder, manifest, shard)


def _make_chunk(rows: range) -> range:
    sampler, writer = _tools
    writer.write(rows.start, sampler.samples(rows))
    return rows


def _close_files() -> None:
    _, writer = _tools
    writer.close()


def fill_shard(
    folder: Path,
    manifest: Manifest,
    shard: int,
    workers: Workers,
    make_sampler: Callable[[], Sampler],
    *,
    overwrite: bool,
    label: str = "Rendering",
) -> bool:
    """Write the rows that the shard lacks. Returns False if it was finished already."""
    with writing_shard(folder, manifest, shard, overwrite=overwrite) as state:
        if state is None:
            require_one_origin(folder, manifest)
            say(f"{folder} is already made with these settings. Add --overwrite to do it again.")
            return False
        if state.done:
            say(f"Continuing from image {state.done:,}.")
        workers.each([partial(_equip, folder, manifest, shard, make_sampler)] * len(workers))
        with progress(label, len(state.rows), state.done) as report:
            for rows in workers.map((partial(_make_chunk, rows) for rows in state.remaining_chunks()), short=True):
                state.advance(rows)
                report(state.done, "")
        workers.each([_close_files] * len(workers))  # Windows cannot rename a folder in which a file is open.
    return True


def summary(folder: Path, manifest: Manifest, draw_preview: Callable[[Store], None], *, redraw: bool) -> Json:
    """What a command reports about a data set. Once all shards are in, this draws its contact sheet."""
    result: Json = {"data": str(folder), **manifest.splits}
    if missing := missing_shards(folder, manifest):
        return result | {"missing_shards": missing}
    require_one_origin(folder, manifest)
    with locked(folder, PREVIEW, wait=True):  # Two shards may finish together.
        if redraw or not (folder / PREVIEW).exists():
            draw_preview(Store(folder))
    return result | {"contact_sheet": str(folder / PREVIEW)}
