"""Reading a file in a process of its own, because a native library may crash or hang on a damaged one."""

import faulthandler
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from posecore.compute.workers import Workers
from posecore.errors import PosewrightError

T = TypeVar("T")
LEAST_SECONDS = 120
SECONDS_PER_MEGABYTE = 30


def read_isolated(read: Callable[[Path], T], path: Path) -> T:
    seconds = LEAST_SECONDS + SECONDS_PER_MEGABYTE * path.stat().st_size / 2**20
    start = time.monotonic()
    with Workers(1, environment={}) as worker:
        try:
            (outcome,) = worker.each([partial(_watched, read, path, seconds)])
        except PosewrightError as death:
            if time.monotonic() - start >= seconds:
                cause = f"did not finish in {seconds:.0f} seconds. The file may be damaged or too intricate"
            else:
                cause = "crashed. The file is damaged, or too large for this machine's memory"
            raise PosewrightError(f"Cannot read {path}: the library that reads it {cause}. Export it again.") from death
    if isinstance(outcome, PosewrightError):
        raise outcome
    return outcome


def _watched(read: Callable[[Path], T], path: Path, seconds: float) -> T | PosewrightError:
    """A refusal is returned, so that only the worker's death is raised."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):  # The libraries print their complaints beside raising them.
        os.dup2(nowhere, descriptor)
    # This timer is a native thread, so it also ends a library that never gives control back to Python.
    faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
    try:
        return read(path)
    except PosewrightError as refusal:
        return refusal
