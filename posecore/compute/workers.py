"""Worker processes that run functions for their parent.

They are fresh interpreters, because a forked child hangs once the parent has had an OpenGL context. Unlike those of
`multiprocessing`, they do not import the user's script, so it needs no `__main__` guard, and they end with the parent.
"""

import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import TracebackType
from typing import Any, BinaryIO, Self, TypeVar, cast

from posecore.errors import PosewrightError, explained_os_errors

T = TypeVar("T")
_CALLS_AHEAD = 2
"""A worker has its next call at hand when it ends one."""
_SECONDS_FOR_THE_CAUSE = 2.0
_PR_SET_PDEATHSIG = 1
ONE_THREAD = {"LP_NUM_THREADS": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""A process for each core, each on one thread, is faster than the threads of llvmpipe or BLAS."""


def usable_cores() -> int:
    """The cores that this job may use, shared fairly with other torchrun processes on the machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


class Workers:
    """Use it in a `with` block. On Linux the processes also end with the thread that started them."""

    def __init__(self, count: int, environment: Mapping[str, str] = ONE_THREAD) -> None:
        search_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
        variables = {**os.environ, **environment, "PYTHONPATH": search_path}
        self._replies: queue.Queue[tuple[int, Any, BaseException | None]] = queue.Queue()
        self._processes = [
            # A session of their own keeps Ctrl-C for the parent, which then stops them.
            subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=variables,
                start_new_session=True,
            )
            for _ in range(count)
        ]
        self._listeners = [threading.Thread(target=self._listen, args=(i,), daemon=True) for i in range(count)]
        for listener in self._listeners:
            listener.start()

    def __len__(self) -> int:
        return len(self._processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for process in self._processes:
            process.kill()
        for process, listener in zip(self._processes, self._listeners, strict=True):
            listener.join()
            with suppress(BrokenPipeError):
                process.__exit__(None, None, None)

    def _listen(self, worker: int) -> None:
        process = self._processes[worker]
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                value, error = pickle.load(cast(BinaryIO, process.stdout))
                self._replies.put((worker, value, error))
        status = process.wait()
        cause = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        message = (
            f"Worker process {worker} {cause}, perhaps for lack of memory. What was saved so far is intact: "
            "run the same command again to continue."
        )
        self._replies.put((worker, None, PosewrightError(message)))

    def _send(self, worker: int, call: Callable[[], object]) -> None:
        pipe = cast(BinaryIO, self._processes[worker].stdin)
        with suppress(BrokenPipeError):  # The listener reports the death.
            pickle.dump(call, pipe)
            pipe.flush()

    def _receive(self) -> tuple[int, Any]:
        worker, value, error = self._replies.get()
        if error is None:
            return worker, value
        # When one worker fails, those that talk to it fail too, and their complaint may arrive first.
        cause: BaseException | None = error
        with suppress(queue.Empty):
            while not isinstance(cause, PosewrightError):
                cause = self._replies.get(timeout=_SECONDS_FOR_THE_CAUSE)[2]
            error = cause
        raise error

    def each(self, calls: list[Callable[[], T]]) -> list[T]:
        """Run call i on worker i, all at once."""
        for worker, call in enumerate(calls):
            self._send(worker, call)
        results = dict(self._receive() for _ in calls)
        return [results[worker] for worker in range(len(calls))]

    def map(self, calls: Iterable[Callable[[], T]], *, short: bool = False) -> Iterator[T]:
        """Give each call to the next free worker, and yield results in order. `short` calls are sent ahead."""
        numbered = enumerate(calls)
        assigned: list[list[int]] = [[] for _ in self._processes]
        early: dict[int, T] = {}

        def feed(worker: int) -> None:
            for number, call in islice(numbered, 1):
                assigned[worker].append(number)
                self._send(worker, call)

        for _ in range(_CALLS_AHEAD if short else 1):
            for worker in range(len(self)):
                feed(worker)
        due = 0
        while any(assigned):
            worker, value = self._receive()
            early[assigned[worker].pop(0)] = value
            feed(worker)
            while due in early:
                yield early.pop(due)
                due += 1


def _end_with_parent() -> None:
    """The thread that reads the calls ends the process too, but cannot while a library holds the interpreter's lock."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions, and gives Ctrl-C to every process.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes for calls and replies off the standard streams, which libraries touch."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What they print must not mix with the replies.
    # SciPy's Fortran library looks at standard input as it loads. On Windows that waits for any read in progress.
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return requests, replies


def _serve() -> None:
    _end_with_parent()
    requests, replies = _private_pipes()
    calls: queue.Queue[Callable[[], object] | Exception] = queue.Queue()
    threading.Thread(target=_read_calls, args=(requests, calls), daemon=True).start()
    while True:
        reply: tuple[object, Exception | None]
        try:
            call = calls.get()
            if isinstance(call, Exception):
                raise call
            with explained_os_errors():
                reply = call(), None
        except PosewrightError as error:
            reply = None, error
        except Exception:
            reply = None, RuntimeError(f"A worker process failed:\n{traceback.format_exc()}")
        try:
            pickle.dump(reply, replies)
            replies.flush()
        except BrokenPipeError:
            os._exit(1)


def _read_calls(requests: BinaryIO, calls: "queue.Queue[Callable[[], object] | Exception]") -> None:
    while True:
        try:
            calls.put(pickle.load(requests))
        except (EOFError, pickle.UnpicklingError):
            os._exit(1)  # The parent is gone: stop at once, even in the middle of a call.
        except Exception as error:
            calls.put(error)
