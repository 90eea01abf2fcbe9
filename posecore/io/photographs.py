"""Reading users' pictures."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from posecore.config import check_bits
from posecore.errors import PosewrightError, require
from posecore.io.bit_depth import SENSOR_BITS, RawPicture, bits_needed, choose_white, evident_white, to_bytes
from posecore.io.exif import focal_length
from posecore.io.picture_files import PictureFile, chosen_page, decoding, open_picture, open_with_pillow

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".gif", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif", ".pgm", ".ppm", ".pnm"),
)
Picture = str | os.PathLike[str] | Image.Image | np.ndarray


def read_rgb(source: Path | BinaryIO, longest_side: int, *, upright: bool = True) -> Image.Image:
    """A drawn picture, such as a texture, as 8-bit RGB and no larger than `longest_side`. White is the largest value
    that the file can hold. `upright` applies the EXIF rotation."""
    with decoding(source), ExitStack() as files:
        opened = open_with_pillow(files.enter_context(source.open("rb")) if isinstance(source, Path) else source)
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
    bits_doubt: str | None = None
    """Why it may be too bright or too dark."""


class SequenceBits:
    """The fewest bits that hold all the frames of a sequence, so that a dark one is not brightened more than the next.

    A sequence is the pictures of one size in one folder, among those that do not state their bit depth.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._bits: dict[tuple[Path, tuple[int, ...]], int] = {}
        for path in paths:
            # A file that cannot be read is reported when its turn comes.
            with suppress(PosewrightError), open_picture(path) as file, decoding(path):
                for index in filter(file.is_raw, range(file.pages)):
                    picture = file.page(index)
                    if isinstance(picture, RawPicture) and not evident_white(picture):
                        bits = max(bits_needed(picture), self.of(path, picture) or SENSOR_BITS[0])
                        self._bits[self._sequence(path, picture)] = bits

    @staticmethod
    def _sequence(path: Path, picture: RawPicture) -> tuple[Path, tuple[int, ...]]:
        return path.parent.resolve(), picture.values.shape

    def of(self, path: Path, picture: RawPicture) -> int | None:
        return self._bits.get(self._sequence(path, picture))


def _from_image(image: Image.Image) -> Photograph:
    xmp = image.info.get("xmp") or b""
    focal_px, doubt = focal_length(image.getexif(), xmp if isinstance(xmp, bytes) else b"", image.size)
    image = ImageOps.exif_transpose(image)
    if not image.has_transparency_data:
        return Photograph(image.convert("RGB"), None, focal_px, doubt)
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    on_black = Image.new("RGB", image.size)
    on_black.paste(image, mask=alpha)
    is_opaque = alpha.getextrema()[0] == 255
    return Photograph(on_black, None if is_opaque else alpha, focal_px, doubt)


def _from_raw(picture: RawPicture, exif: Image.Exif, bits: int | None, sequence_bits: int | None = None) -> Photograph:
    white, bits_doubt = choose_white(picture, bits, sequence_bits)
    is_bytes = picture.values.dtype == np.uint8 and white == 255
    values = picture.values if is_bytes else to_bytes(picture, white)
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    focal_px, doubt = focal_length(exif, b"", image.size)
    image.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    return replace(_from_image(image), focal_px=focal_px, doubt=doubt, bits_doubt=bits_doubt)


def read_page(
    file: PictureFile, path: Path, index: int, bits: int | None = None, sequences: SequenceBits | None = None
) -> Photograph:
    with decoding(path):
        page = file.page(index)
        if isinstance(page, RawPicture):
            return _from_raw(page, file.exif(index), bits, sequences.of(path, page) if sequences else None)
        return _from_image(page)


def _unread_file(image: Image.Image) -> Path | None:
    """The file of an image that Pillow has opened but not decoded, if decoding may cut its values to 8 bits."""
    name = getattr(image, "filename", None)
    may_be_cut = image.format in ("PNG", "TIFF", "PPM") and getattr(image, "tile", None) and image.tell() == 0
    return Path(os.fsdecode(name)) if name and may_be_cut and Path(os.fsdecode(name)).is_file() else None


def read_photograph(source: Picture, *, bits: int | None = None, page: int | None = None) -> Photograph:
    """`bits` is the camera's bit depth, for a picture that does not state it. `page` counts from 0."""
    check_bits(bits)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with open_picture(path) as file:
            return read_page(file, path, chosen_page(path, file.pages, page), bits)
    if isinstance(source, Image.Image):
        if unread := _unread_file(source):
            return read_photograph(unread, bits=bits, page=0)
        if source.mode[0] in "IF":
            return _from_raw(RawPicture(np.atleast_3d(np.asarray(source))), source.getexif(), bits)
        return _from_image(source)
    values = np.asarray(source)
    is_picture = values.size and values.ndim in (2, 3) and values.shape[2:] in ((), (1,), (3,), (4,))
    require(
        is_picture and values.dtype.kind in "uif",
        f"An image is (height, width), or (height, width, 3 or 4) in RGB order, not {values.dtype} of {values.shape}.",
    )
    return _from_raw(RawPicture(np.atleast_3d(values)), Image.Exif(), bits)


def read_background(path: Path, longest_side: int, sequences: SequenceBits) -> Image.Image:
    """A photograph's first page as 8-bit RGB, no larger than `longest_side`."""
    with open_picture(path) as file:
        index = chosen_page(path, file.pages, None)
        if not file.is_raw(index):
            return read_rgb(path, longest_side)  # It decodes a large JPEG at a fraction of its size.
        image = read_page(file, path, index, sequences=sequences).pixels
    image.thumbnail((longest_side, longest_side))
    return image
