"""The pages of a picture file, with the values that it stores.

Pillow reads most. It keeps only the high byte of 16-bit colour and stretches Netpbm's values, so those are read here.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from posecore.errors import PosewrightError
from posecore.io.bit_depth import RawPicture, with_significant_bits
from posecore.io.console import say

Page = Image.Image | RawPicture
MAX_PIXELS = 178_956_970
"""Pillow's own limit."""
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GAP = rb"(?:\s|#[^\r\n]*[\r\n])++"
_NETPBM_HEADER = re.compile(rb"\s*P([2356])%b(\d+)%b(\d+)%b(\d+)(?:#[^\r\n]*)?\s" % (_GAP, _GAP, _GAP))


@contextmanager
def decoding(source: object) -> Iterator[None]:
    """Name the file that a decoder fails on. Given a damaged one, they raise errors of every kind."""
    try:
        yield
    except PosewrightError:
        raise
    except Exception as error:
        raise PosewrightError(f"Cannot read the image {source}: {str(error).rstrip('.')}.") from error


def open_with_pillow(file: BinaryIO) -> Image.Image:
    """By content and not by name: phones and messengers call HEIC files .jpg."""
    start = file.read(8)
    file.seek(0)
    if start[4:] == b"ftyp":
        from pi_heif import register_heif_opener

        register_heif_opener()
    try:
        return Image.open(file)
    except Image.UnidentifiedImageError:
        raise ValueError("it is damaged, or in no format that can be read") from None


def _require_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"it claims {width}x{height} pixels, and from 1 to {MAX_PIXELS:,} can be read")


class PictureFile:
    """An open file. A page is valid until the next is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._image = open_with_pillow(file)
        # The further pictures in a camera's JPEG are previews and gain maps.
        self.pages: int = 1 if self._image.format == "MPO" else getattr(self._image, "n_frames", 1)

    def is_raw(self, index: int) -> bool:
        """Whether the page is a `RawPicture`. This decodes nothing."""
        return self._image.mode[0] in "IF"

    def page(self, index: int) -> Page:
        self._image.seek(index)
        self._image.load()
        return RawPicture(np.atleast_3d(np.asarray(self._image))) if self.is_raw(index) else self._image

    def exif(self, index: int) -> Image.Exif:
        return self._image.getexif()


class _DeepPng(PictureFile):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        if self.pages > 1 and self._image.mode[0] != "I":
            raise ValueError("it is an animated PNG of 16-bit colour. Save its frames as files, or as a TIFF")

    def is_raw(self, index: int) -> bool:
        return True

    def page(self, index: int) -> Page:
        if self._image.mode[0] == "I":
            self._image.seek(index)
            values = np.atleast_3d(np.asarray(self._image))
        else:
            from imagecodecs import png_decode

            self._file.seek(0)
            values = png_decode(self._file.read())
        bits = self._significant_bits()
        return with_significant_bits(values, bits) if 0 < bits < 16 else RawPicture(values)

    def _significant_bits(self) -> int:
        self._file.seek(8)
        while True:
            length, kind = struct.unpack(">I4s", self._file.read(8))
            if kind == b"sBIT":
                return self._file.read(1)[0]
            if kind == b"IDAT":
                return 16
            self._file.seek(length + 4, 1)


class _Tiff(PictureFile):
    def __init__(self, file: BinaryIO) -> None:
        from tifffile import TiffFile

        self._file = file
        every: list[Any] = list(TiffFile(file).pages)
        # Thumbnails and masks are stored as pages too.
        self._pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every[:1]
        self.pages = len(self._pages)
        self._opened: Image.Image | None = None
        if not self.pages:
            raise ValueError("it has no pages")

    def is_raw(self, index: int) -> bool:
        page = self._pages[index]
        is_grey_or_rgb = page.photometric in (0, 1, 2)
        return is_grey_or_rgb and page.dtype is not None and page.dtype.itemsize > 1

    def page(self, index: int) -> Page:
        page = self._pages[index]
        _require_size(page.imagewidth, page.imagelength)
        if not self.is_raw(index):
            self._file.seek(0)
            self._opened = self._opened or open_with_pillow(self._file)
            self._opened.seek(page.index)
            self._opened.load()
            return self._opened
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise ValueError(f"it has the shape {page.shape}, which is neither grey nor RGB")
        values = page.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else np.atleast_3d(values)
        if page.photometric == 0 and values.dtype.kind == "u":  # Zero is white.
            return RawPicture(2**page.bitspersample - 1 - values, 2**page.bitspersample - 1)
        if page.bitspersample < 16:
            return RawPicture(values, 2**page.bitspersample - 1)
        # Some programs put the picture's own largest value into this tag, which says nothing about white.
        stated = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
        is_white = stated in (2**bits - 1 for bits in range(8, 16)) and values.max() <= stated
        return RawPicture(values, stated if is_white else None)

    def exif(self, index: int) -> Image.Exif:
        exif = Image.Exif()
        self._file.seek(0)
        exif.load_from_fp(self._file)
        return exif


class _Netpbm(PictureFile):
    """PGM and PPM. A file may hold several pictures, one after the other."""

    def __init__(self, file: BinaryIO) -> None:
        self._content = file.read()
        self._headers = []
        position = 0
        while header := _NETPBM_HEADER.match(self._content, position):
            self._headers.append(header)
            shape, dtype = self._layout(header)
            position = header.end() + int(np.prod(shape)) * dtype.itemsize
            if header[1] in b"23":  # Text, which holds one picture.
                break
        self.pages = len(self._headers)
        if not self.pages:
            raise ValueError("its header is damaged")

    @staticmethod
    def _layout(header: re.Match[bytes]) -> tuple[tuple[int, int, int], np.dtype]:
        kind, width, height, white = map(int, header.groups())
        _require_size(width, height)
        if not 0 < white < 2**16:
            raise ValueError(f"its maxval is {white}, not from 1 to 65535")
        return (height, width, 3 if kind in (3, 6) else 1), np.dtype("u1" if white < 256 else ">u2")

    def is_raw(self, index: int) -> bool:
        return True

    def page(self, index: int) -> Page:
        header = self._headers[index]
        shape, dtype = self._layout(header)
        if header[1] in b"23":
            values = np.array(re.sub(rb"#.*", b"", self._content[header.end() :]).split(), dtype)
        else:
            values = np.frombuffer(self._content, dtype, int(np.prod(shape)), header.end())
        white = int(header[4])
        # Most programs write 65535 for any 16-bit array, whatever is in it.
        return RawPicture(values.reshape(shape).astype(dtype.newbyteorder("=")), white if white < 2**16 - 1 else None)

    def exif(self, index: int) -> Image.Exif:
        return Image.Exif()


@contextmanager
def open_picture(path: Path) -> Iterator[PictureFile]:
    """Ask for its pages under `decoding`."""
    with decoding(path):
        file = path.open("rb")
    with file:
        with decoding(path):
            start = file.read(25)
            file.seek(0)
            if start.startswith(_TIFF_MAGIC):
                opened: PictureFile = _Tiff(file)
            elif start.startswith((b"P2", b"P3", b"P5", b"P6")):
                opened = _Netpbm(file)
            elif start.startswith(b"\x89PNG") and start[24:] == b"\x10":
                opened = _DeepPng(file)
            else:
                opened = PictureFile(file)
        yield opened


def chosen_page(path: Path, pages: int, page: int | None) -> int:
    """The index of the page that a caller asks for. Without one it is the first, and the others are named."""
    if page is None and pages > 1:
        say(f"{path} has {pages:,} pages, and all but the first are left out.")
    if not 0 <= (page or 0) < pages:
        raise PosewrightError(f"{path} has no page {page}. Its pages are 0 to {pages - 1}.")
    return page or 0
