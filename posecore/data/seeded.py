"""Random and evenly spread numbers that are addressed by sample index, so that any job can make any sample."""

import zlib

import numpy as np

_PRIMES = (2, 3, 5, 7, 11, 13)
_PHILOX_BLOCK = 4


def _key(seed: int, stream: str) -> np.ndarray:
    return np.array([seed, zlib.crc32(stream.encode())], np.uint64)


def generator(seed: int, stream: str, index: int = 0) -> np.random.Generator:
    """A generator that is independent of those with another seed, stream name or index."""
    return np.random.Generator(np.random.Philox(key=_key(seed, stream), counter=index << 128))


def uniform_rows(seed: int, stream: str, rows: range, width: int) -> np.ndarray:
    """Rows of an endless table of independent numbers in [0, 1)."""
    blocks = -(-width // _PHILOX_BLOCK)
    bits = np.random.Philox(key=_key(seed, stream), counter=rows.start * blocks)
    return np.random.Generator(bits).random((len(rows), blocks * _PHILOX_BLOCK))[:, :width]


def even_rows(seed: int, stream: str, index: np.ndarray, width: int) -> np.ndarray:
    """Points of a Halton sequence, moved by a seeded offset. Every prefix of it fills [0, 1)^width evenly."""
    bases = np.array(_PRIMES[:width])
    remaining = np.repeat(index[:, None], width, 1)
    points, weight = np.zeros(remaining.shape), 1 / bases
    while remaining.any():
        remaining, digit = np.divmod(remaining, bases)
        points += digit * weight
        weight = weight / bases
    return (points + generator(seed, stream).random(width)) % 1
