"""Depth frames as cameras and data sets store them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.geometry.camera import Camera
from posecore.io.bit_depth import RawPicture
from posecore.io.picture_files import Page, PictureFile, chosen_page, decoding, open_picture

SUFFIXES = (".png", ".bin", ".npy", ".tif", ".tiff", ".pgm", ".ppm", ".pnm")
MAX_SIDE = 8192
CAMERAS = {
    "nyu": Camera(640, 480, 588.03, 587.07, 320.0, 240.0),
    "icvl": Camera(320, 240, 240.99, 240.96, 160.0, 120.0),
    "msra": Camera(320, 240, 241.42, 241.42, 160.0, 120.0),
}
INTRINSICS = {name: camera.intrinsics for name, camera in CAMERAS.items()}
_MSRA_HEADER_BYTES = 24


@dataclass(frozen=True)
class DepthFrame:
    depth: np.ndarray
    """(height, width), in the file's unit."""
    intrinsics: tuple[float, float, float, float] | None = None
    """Known for the formats that belong to one data set."""


@dataclass
class DepthFile:
    """An open file. TIFF and PGM may hold several frames."""

    path: Path
    picture: PictureFile | None
    pages: int

    def frame(self, page: int) -> DepthFrame:
        if self.picture:
            with decoding(self.path):
                return _from_page(self.picture.page(page))
        try:
            return _ARRAY_READERS[self.path.suffix.lower()](self.path)
        except (OSError, ValueError, EOFError, SyntaxError) as error:
            raise PosewrightError(f"Cannot read {self.path}: {str(error).rstrip('.')}.") from error


@contextmanager
def open_depth(path: Path) -> Iterator[DepthFile]:
    require(path.suffix.lower() in SUFFIXES, f"Cannot read {path}: depth frames are {', '.join(SUFFIXES)}.")
    if path.suffix.lower() in _ARRAY_READERS:
        yield DepthFile(path, None, 1)
    else:
        with open_picture(path) as picture:
            yield DepthFile(path, picture, picture.pages)


def read_depth(path: str | os.PathLike[str], *, page: int | None = None) -> DepthFrame:
    """`page` counts from 0."""
    with open_depth(Path(path)) as file:
        return file.frame(chosen_page(file.path, file.pages, page))


def _check_extent(*sides: int) -> None:
    if len(sides) != 2 or not all(2 <= side <= MAX_SIDE for side in sides):
        raise ValueError(f"a depth frame has two sides of 2 to {MAX_SIDE} pixels, and this has the shape {sides}")


def _read_array(path: Path) -> DepthFrame:
    depth = np.lib.format.open_memmap(path, "r").squeeze()
    _check_extent(*depth.shape)
    if depth.dtype.kind not in "iuf":
        raise ValueError(f"it holds {depth.dtype}, not numbers")
    return DepthFrame(np.array(depth))


def _from_page(page: Page) -> DepthFrame:
    """The values are distances, so no maxval or bit depth scales them."""
    pixels = page.colours if isinstance(page, RawPicture) else np.atleast_3d(np.asarray(page))
    _check_extent(*pixels.shape[:2])
    is_grey = pixels.shape[2] == 1 or bool((pixels == pixels[..., :1]).all())
    if pixels.itemsize > 1 and is_grey:
        return DepthFrame(pixels[..., 0])
    # NYU keeps the high byte in green, which stays low indoors, and the low byte in blue.
    if pixels.itemsize == 1 and pixels.shape[2] >= 3 and not pixels[..., 0].any() and pixels[..., 1].max() < 64:
        depth = pixels[..., 1].astype(np.uint16) << 8 | pixels[..., 2]
        return DepthFrame(depth, INTRINSICS["nyu"] if depth.shape == (480, 640) else None)
    raise ValueError("it is a colour or 8-bit picture, not depth. Save the camera's raw depth as 16-bit PNG or .npy")


def _read_msra(path: Path) -> DepthFrame:
    header = np.fromfile(path, "<i4", 6).tolist()
    width, height, left, top, right, bottom = header if len(header) == 6 else [-1] * 6
    fits = 0 <= left <= right <= width and 0 <= top <= bottom <= height
    if not fits or path.stat().st_size != _MSRA_HEADER_BYTES + 4 * (right - left) * (bottom - top):
        raise ValueError("it is cut short, or not an MSRA frame. Save raw depth from other cameras as .npy")
    _check_extent(height, width)
    depth = np.zeros((height, width), np.float32)
    depth[top:bottom, left:right] = np.fromfile(path, "<f4", offset=_MSRA_HEADER_BYTES).reshape(
        bottom - top, right - left
    )
    return DepthFrame(depth, INTRINSICS["msra"] if depth.shape == (240, 320) else None)


_ARRAY_READERS = {".bin": _read_msra, ".npy": _read_array}
