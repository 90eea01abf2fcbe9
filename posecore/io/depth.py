"""Depth frames as cameras and data sets store them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from posecore.errors import PosewrightError, require

SUFFIXES = (".png", ".bin", ".npy", ".tif", ".tiff", ".pgm")
MAX_SIDE = 8192
INTRINSICS = {
    "nyu": (588.03, 587.07, 320.0, 240.0),
    "icvl": (240.99, 240.96, 160.0, 120.0),
    "msra": (241.42, 241.42, 160.0, 120.0),
}
_MSRA_HEADER_BYTES = 24


@dataclass(frozen=True)
class DepthFrame:
    depth: np.ndarray
    """(height, width), in the file's unit."""
    intrinsics: tuple[float, float, float, float] | None = None
    """Known for the formats that belong to one data set."""


def read_depth(path: str | os.PathLike[str]) -> DepthFrame:
    path = Path(path)
    require(path.suffix.lower() in SUFFIXES, f"Cannot read {path}: depth frames are {', '.join(SUFFIXES)}.")
    reader = {".bin": _read_msra, ".npy": _read_array}.get(path.suffix.lower(), _read_image)
    try:
        return reader(path)
    except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        raise PosewrightError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _check_extent(*sides: int) -> None:
    if len(sides) != 2 or not all(2 <= side <= MAX_SIDE for side in sides):
        raise ValueError(f"a depth frame has two sides of 2 to {MAX_SIDE} pixels, and this has the shape {sides}")


def _read_array(path: Path) -> DepthFrame:
    depth = np.lib.format.open_memmap(path, "r").squeeze()
    _check_extent(*depth.shape)
    if depth.dtype.kind not in "iuf":
        raise ValueError(f"it holds {depth.dtype}, not numbers")
    return DepthFrame(np.array(depth))


def _read_image(path: Path) -> DepthFrame:
    with Image.open(path) as image:
        _check_extent(*image.size)
        mode, pixels = image.mode, np.asarray(image)
    if mode.startswith(("I", "F")):
        return DepthFrame(pixels)
    # NYU keeps the high byte in green, which stays low indoors, and the low byte in blue.
    if mode in ("RGB", "RGBA") and not pixels[..., 0].any() and pixels[..., 1].max() < 64:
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
