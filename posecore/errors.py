"""The one exception that is meant for users."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class PosewrightError(Exception):
    """A problem that the user can mend. The message gives the cause and the remedy."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise PosewrightError(message)


_NO_MEMORY = ("DefaultCPUAllocator", "out of memory", "bad_alloc", "Cannot allocate memory")
"""PyTorch raises a RuntimeError, and only its words tell the cause."""


@contextmanager
def explained_memory_errors(remedy: str = "Close other programs, or give it less at once.") -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not isinstance(error, MemoryError) and not any(words in str(error) for words in _NO_MEMORY):
            raise
        if "CUDA" in str(error):
            raise PosewrightError(f"The GPU is out of memory. {remedy} Or give --device cpu.") from error
        raise PosewrightError(f"The machine is out of memory. {remedy}") from error


@contextmanager
def explained_os_errors() -> Iterator[None]:
    """Turn what the operating system refuses into a message. Also works as a decorator."""
    try:
        with explained_memory_errors():
            yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise PosewrightError(
                f"The disk is full or a size limit is reached{where}. What was saved so far is intact: "
                "free some space and run the same command again."
            ) from error
        raise PosewrightError(f"{error.strerror or error}{where}. Check the path and its permissions.") from error
