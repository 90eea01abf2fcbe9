"""Starting the same function on one device, on several, or under torchrun."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from posecore.compute.devices import choose_device, timed_convolutions, without_tf32
from posecore.compute.gpus import require_gpus, usable_gpus
from posecore.compute.memory import keep_freed_memory
from posecore.compute.workers import Workers, usable_cores
from posecore.config import TrainingOptions
from posecore.errors import PosewrightError, explained_memory_errors, explained_os_errors, require

T = TypeVar("T")
_PATIENCE = timedelta(hours=1)
"""The others wait while the first process renders or prepares a data set."""


@dataclass(frozen=True)
class World:
    """One process's place among those that train together."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of `count` samples. The parts cover them once, with no padding."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's values."""
        for values in tensors if self.size > 1 else ():
            dist.broadcast(values, 0)

    def on_leader(self, function: Callable[[], T]) -> T:
        """Run `function` in the first process only. All get its result, or its `PosewrightError`."""
        if self.size == 1:
            return function()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                with explained_os_errors():
                    outcome = [function()]
            except PosewrightError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], PosewrightError):
            raise outcome[0]
        return outcome[0]


def under_torchrun() -> bool:
    return all(name in os.environ for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR"))


def chosen_devices(options: TrainingOptions) -> list[torch.device]:
    """A device for each process on this machine."""
    if gpus := options.gpu_indices():
        require_gpus(gpus, "--gpus")
        return [torch.device("cuda", index) for index in gpus]
    if options.processes:
        return [torch.device("cpu")] * options.processes
    device = choose_device(options.device)
    require(device.type in ("cpu", "cuda"), f"Training runs on cpu or cuda, not on {device.type}.")
    count = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if under_torchrun() else 1
    if count == 1 or device.type == "cpu":
        return [device] * count
    require(options.device in (None, "auto", "cuda"), "Each of torchrun's processes needs its own GPU. Give --gpus.")
    gpus = usable_gpus()
    require(
        len(gpus) >= count,
        f"torchrun started {count} processes, and PyTorch can use {len(gpus)} of the GPUs. Lower --nproc-per-node.",
    )
    return [torch.device("cuda", index) for index in gpus[:count]]


def launch(function: Callable[[World], T], options: TrainingOptions) -> T:
    """Run `function` in every process that `options` asks for. Returns this process's result, or the first one's."""
    devices = chosen_devices(options)
    if under_torchrun():
        local = int(os.environ["LOCAL_RANK"])
        require(local < len(devices), "torchrun started more processes than --gpus or --processes names.")
        return _run(function, World(devices[local], int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])))
    if len(devices) == 1:
        return _run(function, World(devices[0]))

    environment = {"OMP_NUM_THREADS": str(max(1, usable_cores() // len(devices)))}
    if sys.platform == "linux":  # The processes are all here, so nothing needs to listen on the network.
        environment |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder, Workers(len(devices), environment) as workers:
        worlds = [World(device, rank, len(devices)) for rank, device in enumerate(devices)]
        return workers.each([partial(_run_in_worker, function, world, Path(folder, "meeting")) for world in worlds])[0]


def _run_in_worker(function: Callable[[World], T], world: World, meeting: Path) -> T:
    keep_freed_memory(everything=True)
    # Not as a file:// address, whose escapes PyTorch does not undo; and as bytes, because a path need not be UTF-8.
    return _run(function, world, dist.FileStore(os.fsencode(meeting), world.size))  # type: ignore[arg-type]


def _run(function: Callable[[World], T], world: World, store: dist.Store | None = None) -> T:
    """The processes find each other through `store`, or else through torchrun's variables."""
    on_gpu = world.device.type == "cuda"
    with ExitStack() as settings:
        if on_gpu:
            settings.enter_context(torch.cuda.device(world.device))
            settings.enter_context(timed_convolutions())
            settings.enter_context(without_tf32())
        if world.size > 1:
            backend = "nccl" if on_gpu and dist.is_nccl_available() else "gloo"
            dist.init_process_group(backend, timeout=_PATIENCE, world_size=world.size, rank=world.rank, store=store)
        with explained_memory_errors("Lower --batch-size, or train a smaller network."):
            result = function(world)
        if world.size > 1:
            dist.destroy_process_group()
        return result
