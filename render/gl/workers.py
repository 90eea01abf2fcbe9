"""How many processes draw."""

from posecore.compute.workers import usable_cores
from render.gl.context import shared_context

GPU_WORKERS = 2
"""One draws while the other writes. More would only share the card, each with a context of some hundred megabytes."""


def worker_count(jobs: int, gpu: int | None = None) -> int:
    """One for each core if the CPU draws, and a few if a GPU does, but no more than there are `jobs`."""
    count = max(1, min(jobs, usable_cores()))
    # Making a context delays the workers, so it is made only if the answer depends on it.
    if count > GPU_WORKERS and not shared_context(gpu).software:
        return GPU_WORKERS
    return count
