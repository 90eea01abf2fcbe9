"""Folders for scores, pictures and predictions."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from posecore.errors import require
from posecore.io.files import SCRATCH_PREFIX, replacing


def _new_numbered(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1 + max((int(path.name) for path in parent.iterdir() if path.name.isdecimal()), default=0)):
        with suppress(FileExistsError):  # Another job took it first.
            (parent / str(number)).mkdir()
            break
    return parent / str(number)


def _version(path: Path) -> tuple[int, int]:
    """A replaced file is a new inode, even where the clock is too coarse to tell."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


@contextmanager
def results_folder(config: Any, patterns: Collection[str], default: Path, *, numbered: bool = False) -> Iterator[Path]:
    """The folder for a command's results, whose names match `patterns`.

    Without `config.out` it is `default`, or a new numbered one in that. In `config.out`, a command may repeat its own
    results, but replaces those of another only with `config.overwrite`. Only that deletes anything.
    """
    out = Path(config.out) if config.out else _new_numbered(default) if numbered else default
    settings = {name: value for name, value in asdict(config).items() if name not in ("out", "overwrite")}
    origin = json.dumps(settings, default=lambda path: str(Path(path).resolve()), sort_keys=True).encode()
    record = out / f"{SCRATCH_PREFIX}{type(config).__name__}"
    earlier = {path: _version(path) for pattern in patterns for path in out.glob(pattern)}
    at_home = not numbered and out.resolve() == default.resolve()
    own = at_home or (record.exists() and record.read_bytes() == origin)
    require(
        own or config.overwrite or not earlier, f"{out} holds other results. Choose another --out, or add --overwrite."
    )
    created = (numbered and not config.out) or not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        yield out
    except BaseException:
        if created and not any(out.iterdir()):
            out.rmdir()
        raise
    with replacing(record) as file:
        file.write(origin)
    if config.overwrite:
        for path, version in earlier.items():  # What was not replaced would pass for one of the new results.
            if _version(path) == version:
                path.unlink()
