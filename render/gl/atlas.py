"""The grid of tiles that many images are drawn into, and reading them out of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from render.gl.context import Context
from render.gl.objects import Target


@dataclass(frozen=True)
class Atlas:
    columns: int
    rows: int
    width: int
    height: int
    """Of a tile, in pixels."""

    def batches(self, count: int) -> Iterator[slice]:
        tiles = self.columns * self.rows
        return (slice(start, min(start + tiles, count)) for start in range(0, count, tiles))

    def tile_table(self, count: int) -> np.ndarray:
        row, column = np.divmod(np.arange(count), self.columns)
        table = np.zeros((count, 1, 4), np.float32)
        table[:, 0, 0], table[:, 0, 1] = (2 * column + 1) / self.columns - 1, (2 * row + 1) / self.rows - 1
        return table


class Reader:
    """Copies tiles from the bound target into `result`. A GPU draws the next atlas while the last one is unpacked."""

    def __init__(self, context: Context, atlas: Atlas, target: Target, result: np.ndarray) -> None:
        self._atlas, self._target, self._result, self._overlap = atlas, target, result, not context.software
        self._waiting: tuple[slice, int] | None = None

    def _rows(self, batch: slice) -> int:
        return -(-(batch.stop - batch.start) // self._atlas.columns) * self._atlas.height

    def _unpack(self, batch: slice, pixels: np.ndarray) -> None:
        atlas, images = self._atlas, self._result[batch]
        tiles = pixels.reshape(-1, atlas.height, atlas.columns, atlas.width, pixels.shape[-1]).swapaxes(1, 2)
        images[:] = tiles.reshape(-1, atlas.height, atlas.width, pixels.shape[-1])[
            : len(images), ..., : images.shape[-1]
        ]

    def read(self, batch: slice) -> None:
        if not self._overlap:
            self._unpack(batch, self._target.read(self._rows(batch)))
            return
        started = batch, self._target.start_reading(self._rows(batch))
        self.finish()
        self._waiting = started

    def finish(self) -> None:
        if self._waiting:
            (batch, buffer), self._waiting = self._waiting, None
            self._unpack(batch, self._target.finish_reading(buffer, self._rows(batch)))
