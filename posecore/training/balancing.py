"""Dividing each batch among processes by their measured speeds, so that none waits for another."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from posecore.training.launch import World

LEAST_GAIN = 0.1
"""The division changes only if that promises to shorten a step by this share. Equal devices keep equal parts."""
LEAST_MEASURED_GAIN = 0.03
"""A change that gives less is undone. Where a step has a fixed cost, a smaller part is no quicker."""
LEAST_PART, LEAST_SHARE_OF_EVEN = 8, 0.25
"""Batch normalisation sees only a process's own samples, and needs enough of them."""
FIRST_REST = 8
"""How many measurements pass after a change was undone, before the next is tried. It doubles each time."""


def least_part(total: int, processes: int) -> int:
    even = total // processes
    return min(even, max(LEAST_PART, int(LEAST_SHARE_OF_EVEN * even)))


def divide(total: int, speeds: np.ndarray) -> np.ndarray:
    """Whole parts that sum to `total` and take as nearly the same time as they can."""
    parts = np.full(len(speeds), least_part(total, len(speeds)))
    for _ in range(total - parts.sum()):
        parts[((parts + 1) / speeds).argmin()] += 1
    return parts


class Division:
    """Each process's part of a batch. A change is a trial, which the next measurement confirms or undoes."""

    def __init__(self, batch_size: int, processes: int) -> None:
        self.parts = divide(batch_size, np.ones(processes))
        self._before_trial: tuple[np.ndarray, float] | None = None
        self._rest_left = 0
        self._next_rest = FIRST_REST

    def update(self, seconds: np.ndarray) -> None:
        """`seconds` is how long each process took for its present part."""
        slowest = float(seconds.max())
        if self._before_trial is not None:
            earlier_parts, earlier_slowest = self._before_trial
            self._before_trial = None
            if slowest > (1 - LEAST_MEASURED_GAIN) * earlier_slowest:
                self.parts = earlier_parts
                self._rest_left = self._next_rest
                self._next_rest *= 2
                return
        if self._rest_left:
            self._rest_left -= 1
            return
        speeds = self.parts / seconds
        parts = divide(int(self.parts.sum()), speeds)
        if (parts / speeds).max() < (1 - LEAST_GAIN) * slowest:
            self._before_trial = self.parts, slowest
            self.parts = parts


class Balance:
    """Times the processes, and keeps the division that they share."""

    def __init__(self, world: World, batch_size: int, *, even: bool) -> None:
        self._world = world
        self._active = world.size > 1 and not even
        self._division = Division(batch_size, world.size)
        self._seconds: list[float] = []
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []

    @property
    def parts(self) -> np.ndarray:
        return self._division.parts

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
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            yield
            end.record()
            self._events.append((start, end))

    def adjust(self) -> None:
        """All processes call this together, once the device has caught up."""
        if not self._active:
            return
        seconds = torch.zeros(self._world.size, device=self._world.device)
        measured = self._seconds or [start.elapsed_time(end) / 1000 for start, end in self._events]
        seconds[self._world.rank] = statistics.median(measured)
        self._seconds.clear()
        self._events.clear()
        self._division.update(self._world.sum(seconds).cpu().numpy())

    @torch.no_grad()
    def share_statistics(self, network: nn.Module) -> None:
        """Give every process the mean of all their batch-norm statistics, weighted by their parts."""
        running = [values for name, values in network.named_buffers() if name.endswith(("running_mean", "running_var"))]
        if self._world.size == 1 or not running:
            return
        share = float(self.parts[self._world.rank] / self.parts.sum())
        means = self._world.sum(share * torch.cat(running))
        for values, mean in zip(running, means.split([len(each) for each in running]), strict=True):
            values.copy_(mean)
