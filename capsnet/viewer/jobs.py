"""The work that the browser asks for, done in one thread."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

Job = Callable[[], object]
WAKE_SECONDS = 0.25
"""On Windows, Ctrl-C does not end a wait."""


class Jobs:
    """A job that is already waiting is not added again. A drag therefore never builds up a queue: however slow the
    machine, the next picture is that of the newest pose."""

    def __init__(self) -> None:
        self._waiting: list[Job] = []
        self._changed = threading.Condition()

    def add(self, job: Job) -> None:
        with self._changed:
            if job not in self._waiting:
                self._waiting.append(job)
                self._changed.notify()

    def callback(self, job: Job) -> Callable[[Any], None]:
        """For viser's events, which come in threads of its own."""
        return lambda _event: self.add(job)

    def run_next(self) -> None:
        with self._changed:
            while not self._waiting:
                self._changed.wait(WAKE_SECONDS)
            job = self._waiting.pop(0)
        job()

    def run_forever(self) -> NoReturn:
        while True:
            self.run_next()
