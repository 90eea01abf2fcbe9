"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[int, str], None]
"""Takes the amount that is done and a short note."""

SECONDS_BETWEEN_LINES = 10.0


def printable(text: str, encoding: str | None = None) -> str:
    """With escapes for what the encoding lacks. A file's name need not even be valid UTF-8."""
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, done: int = 0, *, visible: bool = True) -> Iterator[Report]:
    """A bar on a terminal; in a log file, a line now and then."""
    if not visible:
        yield lambda _done, _note: None
    elif sys.stderr.isatty():
        with _bar(label, total, done) as report:
            yield report
    else:
        last = time.monotonic()

        def line(done: int, note: str) -> None:
            nonlocal last
            if done == total or time.monotonic() - last > SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(f"{label} {done:,}/{total:,} {note}".rstrip())

        yield line


@contextmanager
def _bar(label: str, total: int, done: int) -> Iterator[Report]:
    from rich import progress as widgets
    from rich.console import Console

    with widgets.Progress(
        widgets.TextColumn("{task.description}", markup=False),
        widgets.BarColumn(),
        widgets.MofNCompleteColumn(),
        widgets.TimeRemainingColumn(elapsed_when_finished=True),
        widgets.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total, completed=done, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)
