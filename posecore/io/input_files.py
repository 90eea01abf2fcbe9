"""The files that a command is given, and names for what it makes of each."""

import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from posecore.errors import require
from posecore.io.result_folders import results_in


def natural_order(path: Path) -> list[str | int]:
    """Frame 2 comes before frame 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def files_under(folder: Path) -> list[Path]:
    """Every file in a folder and its subfolders, linked ones too, in the order of their paths.

    Hidden files and folders are skipped. A folder that is reached twice counts once, under its real name if it has
    one here. A broken link is listed, so that its reader can name it.
    """
    files = []
    seen = set(folder.resolve().parents)  # A link that leads upwards would bring in the folder's neighbours.
    real, linked = [folder], deque[Path]()
    while real or linked:
        current = real.pop() if real else linked.popleft()
        if current.resolve() in seen:
            continue
        seen.add(current.resolve())
        for entry in sorted(current.iterdir()):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                (linked if entry.is_symlink() else real).append(entry)
            elif entry.is_file() or not entry.exists():
                files.append(entry)
    return sorted(files)


def without_results(paths: Sequence[Path]) -> list[Path]:
    """Those that no command wrote as its results."""
    results = {folder: results_in(folder) for folder in {path.parent for path in paths}}
    return [path for path in paths if path.name not in results[path.parent]]


def find_files(paths: Sequence[Path], suffixes: Sequence[str], what: str) -> list[Path]:
    """Files stand for themselves, and folders for those in them that have one of the suffixes."""
    files = []
    for path in paths:
        require(path.exists(), f"There is no file or folder {path}.")
        inside = [path]
        if path.is_dir():
            inside = [p for p in path.iterdir() if p.suffix.lower() in suffixes and not p.name.startswith(".")]
            require(inside, f"The folder {path} holds no {what} ({', '.join(suffixes)}).")
        files += sorted(inside, key=natural_order)
    return files


def distinct_stems(files: Sequence[Path]) -> list[str]:
    stems = [path.stem for path in files]
    distinct = len({stem.casefold() for stem in stems}) == len(stems)
    return stems if distinct else [f"{index:05d}-{stem}" for index, stem in enumerate(stems)]
