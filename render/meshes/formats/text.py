"""Numbers from the text formats, a whole file at a time."""

import numpy as np

from render.meshes.polygons import UnreadableError

_OVERSHOOT, _FAR_OVERSHOOT = 1.5, 4.0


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


def whole(values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) < 2**40).all() or (values % 1).any():
        raise UnreadableError("a count or an index is not a whole number")
    return values.astype(np.int64)


def unit_colours(values: np.ndarray) -> np.ndarray:
    """Text formats write colours (..., 3) from 0 to 1 or from 0 to 255, and do not say which.

    Scanners and filters overshoot 1 here and there, so one large value does not decide.
    """
    brightest = values.max(-1, initial=0).ravel()
    brightest = brightest[brightest > 0]
    if not (brightest > _OVERSHOOT).any():
        return values
    all_whole = not (values[np.isfinite(values)] % 1).any()
    mostly_large = np.median(brightest) > _FAR_OVERSHOOT
    return values / 255 if all_whole or mostly_large else values
