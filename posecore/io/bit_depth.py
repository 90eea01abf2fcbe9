"""Which value is white in a picture of more than 8 bits.

Cameras put their 10, 12 or 14 bits into the low end of 16, and most formats do not say so. Such a picture cannot be
told from a dark one. Its bits are then the fewest that hold its whole sequence, and that comes with a doubt.
"""

from dataclasses import dataclass

import numpy as np

from posecore.errors import require

SENSOR_BITS = (8, 10, 12, 14, 16)
FLOAT_OVERSHOOT = 2.0
"""Resampling and sharpening take values that were from 0 to 1 a little past 1."""
DARK_BYTE = 32


@dataclass(frozen=True)
class RawPicture:
    values: np.ndarray
    """As stored: (height, width, channels), which are grey or RGB, and perhaps alpha."""
    white: float | None = None
    """If the file states it."""
    least_bits: int = 8

    @property
    def colours(self) -> np.ndarray:
        return self.values[..., : 3 if self.values.shape[2] >= 3 else 1]

    @property
    def brightest(self) -> float:
        top = float(self.values.max())
        require(0 <= self.values.min() <= top < 2**16, "An image's values are from 0 to 1, to 255 or to 65535.")
        return float(self.colours.max())


def with_significant_bits(values: np.ndarray, bits: int) -> RawPicture:
    """A 16-bit PNG whose sBIT chunk gives `bits`. The standard stretches those to 16, but some cameras do not."""
    colours = RawPicture(values).colours
    if colours.max() >= 2**bits:
        return RawPicture(values, 2**16 - 1)
    could_be_stretched = (colours % 2 ** (16 - bits)).max() <= 1
    return RawPicture(values, least_bits=bits) if could_be_stretched else RawPicture(values, 2**bits - 1)


def evident_white(picture: RawPicture) -> float | None:
    """The value of white, where the file or the kind of its numbers leaves no doubt."""
    top, kind = picture.brightest, picture.values.dtype
    if picture.white:
        return picture.white
    if kind.kind == "f":
        return 1 if top <= FLOAT_OVERSHOOT else None
    if kind == np.uint8:
        return 255
    widened_from_bytes = top > 255 and not (picture.colours % 257).any()
    return 2**16 - 1 if widened_from_bytes else None


def bits_needed(picture: RawPicture) -> int:
    least = max(picture.least_bits, int(picture.brightest).bit_length())
    return min(bits for bits in SENSOR_BITS if bits >= least)


def choose_white(picture: RawPicture, bits: int | None, sequence_bits: int | None = None) -> tuple[float, str | None]:
    """The value of white, and why it may be wrong. `bits` are the user's, and `sequence_bits` hold all its frames."""
    if white := picture.white or (None if bits and picture.values.dtype == np.uint16 else evident_white(picture)):
        return white, None
    top = picture.brightest
    if bits:
        require(top < 2**bits, f"The values reach {top:,.0f}, which {bits} bits cannot hold. Raise --bits.")
        return 2**bits - 1, None
    own = bits_needed(picture)
    chosen = max(own, sequence_bits or own)
    plain_bytes = chosen == 8 and picture.values.dtype != np.uint16 and top >= DARK_BYTE
    if own == 16 or plain_bytes:
        return 2**chosen - 1, None
    basis = "its values" if sequence_bits is None else "the values of the pictures of its size in its folder"
    return 2**chosen - 1, (
        f"The picture does not state its bit depth, and is read as {chosen} bits, the fewest that hold {basis}. "
        "If the camera's differ, give --bits."
    )


def to_bytes(picture: RawPicture, white: float) -> np.ndarray:
    whites = np.full(picture.values.shape[2], white, np.float32)
    has_alpha = len(whites) in (2, 4)
    if has_alpha and picture.white is None:  # Opaque is the largest value of the file, or of the sensor.
        alpha = RawPicture(picture.values[..., -1:])
        whites[-1] = evident_white(alpha) or 2 ** bits_needed(alpha) - 1
    return np.rint(picture.values * (255 / whites)).clip(0, 255).astype(np.uint8)
