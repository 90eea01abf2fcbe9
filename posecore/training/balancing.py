"""Dividing each batch among processes by their measured speeds, so that none waits for another."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from posecore.training.launch import World

LEAST_GAIN = 0.1
"""The division changes only if that would shorten a step by this share. Equal devices keep equal parts."""
LEAST_PART = 2
"""Batch normalisation needs as many."""


def divide(total: int, speeds: np.ndarray) -> np.ndarray:
    """Whole parts that sum to `total` and take as nearly the same time as they can."""
    parts = np.full(len(speeds), min(LEAST_PART, total // len(speeds)))
    for _ in range(total - parts.sum()):
        parts[((parts + 1) / speeds).argmin()] += 1
    return parts


class Balance:
    def __init__(self, world: World, batch_size: int, *, even: bool) -> None:
        self._world, self._active = world, world.size > 1 and not even
        self.parts = divide(batch_size, np.ones(world.size))
        self._seconds: list[float] = []
        self._events: list[list[torch.cuda.Event]] = []

    @property
    def own(self) -> slice:
        start = int(self.parts[: self._world.rank].sum())
        return slice(start, start + int(self.parts[self._world.rank]))

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Around this process's own work in a step. A GPU notes the time itself, so nothing waits for it."""
        if not self._active:
            yield
        elif self._world.device.type == "cpu":
            started = time.perf_counter()
            yield
            self._seconds.append(time.perf_counter() - started)
        else:
            self._events.append(events := [torch.cuda.Event(enable_timing=True) for _ in range(2)])
            events[0].record()
            yield
            events[1].record()

    def adjust(self) -> None:
        """All processes call this together, once the device has caught up."""
        if not self._active:
            return
        own = statistics.median(self._seconds or [start.elapsed_time(end) / 1000 for start, end in self._events])
        self._seconds, self._events = [], []
        world = self._world
        seconds = world.sum(own * torch.eye(world.size, device=world.device)[world.rank]).cpu().numpy()
        speeds = self.parts / seconds
        parts = divide(int(self.parts.sum()), speeds)
        if (parts / speeds).max() < (1 - LEAST_GAIN) * seconds.max():
            self.parts = parts
