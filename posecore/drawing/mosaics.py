"""Laying small images out as one picture."""

from pathlib import Path

import numpy as np
from PIL import Image

from posecore.io.files import replacing

GUTTER_GREY, GUTTER_PIXELS = 64, 2


def as_rgb(images: np.ndarray) -> np.ndarray:
    """Grey (n, h, w) or (n, h, w, 1), or colour (n, h, w, 3), to colour."""
    return np.broadcast_to(images.reshape(*images.shape[:3], -1), (*images.shape[:3], 3))


def mosaic(images: np.ndarray, columns: int, tile_pixels: int = 84) -> Image.Image:
    """Bytes (n, h, w[, c]) in rows of `columns`. Tiles grow by whole factors, so that pixels stay visible."""
    images = as_rgb(images)
    count, height, width = images.shape[:3]
    longest = max(height, width)
    zoom = max(1, tile_pixels // longest) if longest <= 4 * tile_pixels else 4 * tile_pixels / longest
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    step_x, step_y = size[0] + GUTTER_PIXELS, size[1] + GUTTER_PIXELS
    columns = min(columns, count)
    extent = columns * step_x + GUTTER_PIXELS, -(-count // columns) * step_y + GUTTER_PIXELS
    sheet = Image.new("RGB", extent, (GUTTER_GREY,) * 3)
    for index, image in enumerate(images):
        tile = Image.fromarray(image).resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX)
        sheet.paste(tile, (GUTTER_PIXELS + index % columns * step_x, GUTTER_PIXELS + index // columns * step_y))
    return sheet


def save_png(picture: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        picture.save(file, "PNG", compress_level=3)


def save_animation(frames: list[Image.Image], path: Path, milliseconds: int = 60) -> None:
    with replacing(path) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)


def psnr_db(mean_squared_error: float) -> float:
    """Peak signal-to-noise ratio for values from 0 to 1, capped at 100 dB so that it is always a number."""
    return float(-10 * np.log10(max(mean_squared_error, 1e-10)))
