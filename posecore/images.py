"""Reading users' pictures."""

from pathlib import Path
from typing import BinaryIO

from PIL import Image, ImageOps

from posecore.errors import PosewrightError


def read_rgb(source: Path | BinaryIO, longest_side: int, *, upright: bool = True) -> Image.Image:
    """Read as 8-bit RGB, no larger than `longest_side`. `upright` applies the camera's EXIF rotation."""
    try:
        with Image.open(source) as opened:
            opened.draft("RGB", (longest_side, longest_side))
            image: Image.Image = ImageOps.exif_transpose(opened) if upright else opened
            if image.mode.startswith("I"):  # Converting 16 bits would clip them, not scale them.
                image = image.convert("I").point(lambda value: value / 257)
            image = image.convert("RGBA" if image.mode == "P" else image.mode).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise PosewrightError(f"Cannot read the image {source}: {error}") from error
    image.thumbnail((longest_side, longest_side))
    return image
