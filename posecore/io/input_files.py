"""The files that a command is given, and names for what it makes of each."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from posecore.errors import require
from posecore.io.console import say
from posecore.io.result_folders import results_in

MOST_NAMED = 8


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
    """Those that no command wrote as its results. The others are named as left out."""
    results = {folder: results_in(folder) for folder in {path.parent for path in paths}}
    say_left_out([path for path in paths if path.name in results[path.parent]], "as Posewright's own results")
    return [path for path in paths if path.name not in results[path.parent]]


def say_left_out(paths: Sequence[Path], why: str) -> None:
    """Name some of each kind, so that a thousand notes do not hide one picture."""
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix["" if path.is_dir() else path.suffix.lower()].append(str(path))
    for names in by_suffix.values():
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        say(f"Left out, {why}: {', '.join(names[:MOST_NAMED])}{more}.")


def with_suffixes(files: Sequence[Path], suffixes: Sequence[str], what: str) -> list[Path]:
    """Those that can be read, going by their names. The others are named as left out."""
    say_left_out(
        [path for path in files if path.suffix.lower() not in suffixes], f"as no format of {what} that is read"
    )
    return [path for path in files if path.suffix.lower() in suffixes]


def find_files(paths: Sequence[Path], suffixes: Sequence[str], what: str) -> list[Path]:
    """Files stand for themselves, and folders for those in them that have one of the suffixes.

    Subfolders are not entered: beside a camera's pictures they tend to hold masks and depth. Results are never input,
    even if they are named, as the shell names them for *.png. All that is left out is said.
    """
    files = []
    for path in paths:
        require(path.exists(), f"There is no file or folder {path}.")
        if not path.is_dir():
            files.append(path)
            continue
        entries = sorted((entry for entry in path.iterdir() if not entry.name.startswith(".")), key=natural_order)
        subfolders = [entry for entry in entries if entry.is_dir()]
        say_left_out(subfolders, "as subfolders are read only when they are named")
        inside = with_suffixes(without_results([entry for entry in entries if not entry.is_dir()]), suffixes, what)
        hint = f" Name its subfolders, such as {subfolders[0]}." if subfolders else ""
        require(inside, f"The folder {path} holds no {what} ({', '.join(suffixes)}).{hint}")
        files += inside
    files = without_results(files)
    require(files, f"{paths[0]} is one of Posewright's own results. Give the {what} themselves.")
    return files


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, numbered if any two are the same where case is ignored."""
    if len({name.casefold() for name in names}) == len(names):
        return list(names)
    return [f"{index:05d}-{name}" for index, name in enumerate(names)]
