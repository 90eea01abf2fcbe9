"""Numbers from the text formats, a whole file at a time."""

import numpy as np

from render.meshes.polygons import UnreadableError


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def numbers(text: str, dtype: type = np.float64) -> np.ndarray:
    words = text.split()
    try:
        return np.array(words, dtype)
    except (ValueError, OverflowError) as error:
        word = str(error).rpartition(": ")[2][:40]
        hint = "; write decimals with a point" if "," in word else ""
        kind = "a number" if dtype is np.float64 else "an index"
        raise UnreadableError(f"it has {word} where {kind} belongs{hint}") from error


def word_counts(lines: list[str]) -> np.ndarray:
    return np.fromiter((len(line.split()) for line in lines), np.int64, len(lines))


def table(lines: list[str], columns: int, at_least: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The first numbers of each line (lines, columns), with NaN where a line is short, and each line's count."""
    counts = word_counts(lines)
    if (counts < at_least).any():
        raise UnreadableError(f"the {what} {lines[counts.argmin()].strip()[:60]!r} has fewer than {at_least} numbers")
    values = np.append(numbers(" ".join(lines)), np.nan)
    index = (np.cumsum(counts) - counts)[:, None] + np.arange(columns)
    return values[np.where(np.arange(columns) < counts[:, None], index, -1)], counts


def ragged_index(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges start to start + size, one after the other."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def whole(values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) < 2**40).all() or (values % 1).any():
        raise UnreadableError("a count or an index is not a whole number")
    return values.astype(np.int64)
