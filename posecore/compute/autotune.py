"""Choosing between equal ways of computing something, by timing them on the device in hand."""

import hashlib
import os
import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import torch

TRIES = 3
_chosen: dict[str, str] = {}


def _seconds(way: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    way()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started


def _note(key: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "posewright")  # noqa: PTH111
    return folder / hashlib.sha256(key.encode()).hexdigest()[:24]


def fastest(job: str, ways: Mapping[str, Callable[[], object]], device: torch.device) -> str:
    """The name of the quickest way to do `job`. The ways round differently, so the answer is kept in the user's cache
    folder: runs on one machine then repeat bit for bit, even where the times are close."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.node()
    key = f"{job} on {hardware} with {torch.__version__}"
    if key not in _chosen:
        with suppress(OSError):
            _chosen[key] = _note(key).read_text(errors="replace")
    if _chosen.get(key) not in ways:
        times = {name: min(_seconds(way, device) for _ in range(TRIES)) for name, way in ways.items()}
        _chosen[key] = min(times, key=times.__getitem__)
        with suppress(OSError):
            _note(key).parent.mkdir(parents=True, exist_ok=True)
            _note(key).write_text(_chosen[key])
    return _chosen[key]
