"""The grid of tiles that many images are drawn into, and reading them out of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from render.gl.context import Context
from render.gl.objects import Attachment


@dataclass(frozen=True)
class Atlas:
    columns: int
    rows: int
    width: int
    height: int
    """Of a tile, in pixels."""

    @property
    def extent(self) -> tuple[int, int]:
        return self.columns * self.width, self.rows * self.height

    def batches(self, count: int) -> Iterator[slice]:
        tiles = self.columns * self.rows
        return (slice(start, min(start + tiles, count)) for start in range(0, count, tiles))

    def tile_table(self, count: int) -> np.ndarray:
        """(count, 1, 4), of which the first two are the middle of each image's tile, from -1 to 1."""
        row, column = np.divmod(np.arange(count) % (self.columns * self.rows), self.columns)
        table = np.zeros((count, 1, 4), np.float32)
        table[:, 0, 0] = (2 * column + 1) / self.columns - 1
        table[:, 0, 1] = (2 * row + 1) / self.rows - 1
        return table


class Reader:
    """Copies tiles from the bound target into `result`. A GPU draws the next atlas while the last one is unpacked."""

    def __init__(self, context: Context, atlas: Atlas, source: Attachment, result: np.ndarray) -> None:
        self._atlas = atlas
        self._source = source
        self._result = result
        self._overlap = not context.software
        self._waiting: tuple[slice, int] | None = None

    def _rows(self, batch: slice) -> int:
        return math.ceil((batch.stop - batch.start) / self._atlas.columns) * self._atlas.height

    def _unpack(self, batch: slice, pixels: np.ndarray) -> None:
        atlas, images = self._atlas, self._result[batch]
        tiles = pixels.reshape(-1, atlas.height, atlas.columns, atlas.width, pixels.shape[-1])
        for column in range(atlas.columns):
            wanted = images[column :: atlas.columns]
            drawn = tiles[: len(wanted), :, column]
            if wanted.shape == drawn.shape:
                wanted[:] = drawn
            else:
                for channel in range(wanted.shape[-1]):  # NumPy is slow to copy three of every four at once.
                    wanted[..., channel] = drawn[..., channel]

    def read(self, batch: slice) -> None:
        if not self._overlap:
            self._unpack(batch, self._source.read(self._rows(batch)))
            return
        started = batch, self._source.start_reading(self._rows(batch))
        self.finish()
        self._waiting = started

    def finish(self) -> None:
        if self._waiting:
            (batch, buffer), self._waiting = self._waiting, None
            self._unpack(batch, self._source.finish_reading(buffer, self._rows(batch)))
