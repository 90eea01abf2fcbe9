"""Starting the same function on one device, on several, or under torchrun."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from posecore.compute.devices import default_device, keep_freed_memory, require_gpus
from posecore.compute.workers import Workers, usable_cores
from posecore.config import TrainingOptions
from posecore.errors import PosewrightError, explained_os_errors, require
from posecore.io.console import say
from posecore.io.files import Json, read_json
from posecore.runs import SCORES, Run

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


def finish_run(
    world: World, claim: AbstractContextManager[Run], fit: Callable[[Run], None], score: Callable[[Run], object]
) -> Json:
    """Do what the claimed run still lacks: `fit` in every process, then `score` in the first, for the result."""
    with ExitStack() as held:
        run = world.on_leader(lambda: held.enter_context(claim))
        if not world.on_leader(lambda: run.finished):
            fit(run)
        elif world.leads:
            say(f"{run.folder} is already trained with these settings. Add --overwrite to do it again.")
        if not world.leads:
            return {}
        if not (run.folder / SCORES).exists():
            score(run)
        return {"run": str(run.folder), **read_json(run.folder / SCORES)}


def under_torchrun() -> bool:
    return all(name in os.environ for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR"))


def chosen_devices(options: TrainingOptions) -> list[torch.device]:
    """A device for each process on this machine."""
    if gpus := options.gpu_indices():
        require_gpus(gpus)
        return [torch.device("cuda", index) for index in gpus]
    if options.processes:
        return [torch.device("cpu")] * options.processes
    if not under_torchrun():
        return [default_device()]
    count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if not torch.cuda.is_available():
        return [torch.device("cpu")] * count
    require_gpus([count - 1])
    return [torch.device("cuda", index) for index in range(count)]


def launch(function: Callable[[World], T], options: TrainingOptions) -> T:
    """Run `function` in every process that `options` asks for. Returns this process's result, or the first one's."""
    devices = chosen_devices(options)
    if under_torchrun():
        local = int(os.environ["LOCAL_RANK"])
        require(local < len(devices), "torchrun started more processes than --gpus or --processes names.")
        return _run(function, World(devices[local], int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])), "env://")
    if len(devices) == 1:
        return _run(function, World(devices[0]), "")

    environment = {"OMP_NUM_THREADS": str(max(1, usable_cores() // len(devices)))}
    if sys.platform == "linux":  # The processes are all here, so nothing needs to listen on the network.
        environment |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder, Workers(len(devices), environment) as workers:
        meeting = Path(folder, "meeting").as_uri()
        worlds = [World(device, rank, len(devices)) for rank, device in enumerate(devices)]
        return workers.each([partial(_run, function, world, meeting) for world in worlds])[0]


def _run(function: Callable[[World], T], world: World, meeting: str) -> T:
    keep_freed_memory(everything=True)
    if world.device.type == "cuda":
        torch.cuda.set_device(world.device)
        torch.backends.cudnn.benchmark = True
    if world.size > 1:
        backend = "nccl" if world.device.type == "cuda" and dist.is_nccl_available() else "gloo"
        dist.init_process_group(backend, meeting, timeout=_PATIENCE, world_size=world.size, rank=world.rank)
    try:
        result = function(world)
    except torch.OutOfMemoryError as error:
        raise PosewrightError(f"{world.device} is out of memory. Lower --batch-size, or use more devices.") from error
    if world.size > 1:
        dist.destroy_process_group()
    return result
