"""The loop of the commands that give an answer for each picture: every page of every file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from posecore.errors import PosewrightError
from posecore.io.console import progress, say
from posecore.io.files import Json
from posecore.io.input_files import distinct_names


class Paged(Protocol):
    pages: int


File = TypeVar("File", bound=Paged)


@dataclass(frozen=True)
class Frame(Generic[File]):
    file: File
    """It is open."""
    path: Path
    page: int
    name: str
    """What the names of its results start with."""


class Frames(Generic[File]):
    """The pages of some files. Among several, one that cannot be used gets a reason, and the others go on."""

    def __init__(self, paths: Sequence[Path], open_file: Callable[[Path], AbstractContextManager[File]]) -> None:
        self.paths, self._open_file = paths, open_file
        self._pages = [self._count_pages(path) for path in paths]
        names = []
        for path, pages in zip(paths, self._pages, strict=True):
            names += [f"{path.stem}-page{page:04d}" for page in range(pages)] if pages > 1 else [path.stem]
        self.names = distinct_names(names)

    def _count_pages(self, path: Path) -> int:
        with suppress(PosewrightError), self._open_file(path) as file:
            return file.pages
        return 1  # Its entry will say why it cannot be read.

    def _outcomes(self, answer: Callable[[Frame[File]], Json]) -> Iterator[tuple[Json, Json | PosewrightError]]:
        """For each frame, the keys that say which it is, and its answer or error."""
        names = iter(self.names)
        for path, pages in zip(self.paths, self._pages, strict=True):
            with ExitStack() as stack:
                file = None
                for page in range(pages):
                    name = next(names)
                    place: Json = {"file": str(path), "page": page} if pages > 1 else {"file": str(path)}
                    try:
                        file = file or stack.enter_context(self._open_file(path))
                        yield place, answer(Frame(file, path, page, name))
                    except PosewrightError as error:
                        yield place, error

    def entries(self, answer: Callable[[Frame[File]], Json], blank: Json) -> list[Json]:
        """An entry for each frame: `blank`, with the frame's answer or with the reason that it has none."""
        entries, reasons = [], []
        with progress("Predicting", len(self.names), visible=len(self.names) > 1) as report:
            for place, outcome in self._outcomes(answer):
                if isinstance(outcome, PosewrightError):
                    reasons.append(str(outcome) if place["file"] in str(outcome) else f"{place['file']}: {outcome}")
                    outcome = {"reason": reasons[-1]}
                entries.append(place | blank | outcome)
                report(len(entries), "")
        if len(reasons) == len(entries):
            raise PosewrightError(reasons[0])
        for doubt in dict.fromkeys(entry["doubt"] for entry in entries if "doubt" in entry):
            say(doubt)
        if reasons:
            say(f"{len(reasons):,} could not be used. {reasons[0]}")
        return entries
