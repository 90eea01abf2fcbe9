"""Reading users' pictures."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from posecore.errors import PosewrightError, require

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
FILM_DIAGONAL_MM = math.hypot(36, 24)
SENSOR_BITS = (8, 10, 12, 16)
Picture = str | os.PathLike[str] | Image.Image | np.ndarray


@contextmanager
def _opened(source: Path | BinaryIO) -> Iterator[Image.Image]:
    try:
        with Image.open(source) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PosewrightError(f"Cannot read the image {source}: {error}") from error


def read_rgb(source: Path | BinaryIO, longest_side: int, *, upright: bool = True) -> Image.Image:
    """Read as 8-bit RGB, no larger than `longest_side`. `upright` applies the camera's EXIF rotation."""
    with _opened(source) as opened:
        opened.draft("RGB", (longest_side, longest_side))
        image: Image.Image = ImageOps.exif_transpose(opened) if upright else opened
        if image.mode.startswith("I"):  # Converting 16 bits would clip them, not scale them.
            image = image.convert("I").point(lambda value: value / 257)
        image = image.convert("RGBA" if image.mode == "P" else image.mode).convert("RGB")
    image.thumbnail((longest_side, longest_side))
    return image


@dataclass(frozen=True)
class Photograph:
    pixels: Image.Image
    """8-bit RGB and upright, with black where it is transparent."""
    alpha: Image.Image | None
    """None if it is opaque."""
    focal_px: float | None
    """From EXIF's 35 mm equivalent."""
    doubt: str | None = None
    """Why the file's focal length is not used, if it has one."""


def _from_array(values: np.ndarray) -> Image.Image:
    require(
        values.size
        and values.ndim in (2, 3)
        and values.shape[2:] in ((), (1,), (3,), (4,))
        and values.dtype.kind in "uif",
        f"An image is (height, width), or (height, width, 3 or 4) in RGB order, not {values.dtype} of {values.shape}.",
    )
    if values.dtype != np.uint8:
        top = float(values.max())
        require(0 <= values.min() <= top < 2**16, "An image's values are from 0 to 1, to 255 or to 65535.")
        # Cameras put their 10 or 12 bits into the low end of 16.
        white = 1 if values.dtype.kind == "f" and top <= 1 else min(2**n - 1 for n in SENSOR_BITS if top < 2**n)
        values = np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


def read_photograph(source: Picture) -> Photograph:
    if isinstance(source, str | os.PathLike):
        with _opened(Path(source)) as opened:
            return read_photograph(opened)
    image = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    equivalent = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    known = isinstance(equivalent, int) and equivalent > 0
    focal_px = equivalent * math.hypot(*image.size) / FILM_DIAGONAL_MM if equivalent and known else None
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        image = _from_array(np.asarray(image))
    if not image.has_transparency_data:
        return Photograph(image.convert("RGB"), None, focal_px)
    image, black = image.convert("RGBA"), Image.new("RGB", image.size)
    black.paste(image, mask=(alpha := image.getchannel("A")))
    return Photograph(black, None if alpha.getextrema()[0] == 255 else alpha, focal_px)
