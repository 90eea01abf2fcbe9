"""Finding an object that lies on a plain background."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from objectpose.observation import Observation

WORKING_SIDE = 512
PLAIN_SHARE, PLAIN_LEVELS = 0.85, 14
"""A background is plain if this share of the border is within so many grey levels of a smooth surface."""
LEAST_CONTRAST = 12
LEAST_PIECE = 0.05
"""Pieces that are smaller than this share of the largest are specks."""
BOX_SLACK = 0.15
"""A given box may be too small by this share on each side."""


@dataclass(frozen=True)
class Cutout:
    box: tuple[float, float, float, float] | None
    """None if there is nothing on the background."""
    on_black: Image.Image


def _departure(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel is from a quadratic surface through the border, and the same for the border alone."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in pixels.shape[:2]), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * y, x * x + y * y], -1)
    border = np.maximum(abs(x), abs(y)) > 0.97
    known, colours = terms[border], pixels[border]
    errors = np.abs(colours - np.median(colours, 0)).max(1)
    for _ in range(3):  # The object may touch the border.
        kept = errors <= np.quantile(errors, 0.75)
        surface = np.linalg.lstsq(known[kept], colours[kept])[0]
        errors = np.abs(colours - known @ surface).max(1)
    return np.abs(pixels - terms @ surface).max(-1), errors


def cut_out(observation: Observation, near: tuple[float, float, float, float] | None = None) -> Cutout | None:
    """None if the background is neither transparent nor plain. With a box `near`, what is outside it is background."""
    from scipy import ndimage

    pixels, factor = observation.pixels, -(-max(observation.pixels.size) // WORKING_SIDE)
    if observation.alpha:
        mask = np.asarray(observation.alpha.reduce(factor)) > 127
    else:
        small = np.asarray(pixels.reduce(factor), np.float32)
        departure, at_border = _departure(small)
        noise = np.quantile(at_border, PLAIN_SHARE)
        if noise > PLAIN_LEVELS:
            return None
        mask = departure > max(LEAST_CONTRAST, 3 * noise)
    found = mask.copy()
    if near:
        centres = factor * (np.indices(mask.shape)[::-1].transpose(1, 2, 0) + 0.5)
        mask = mask & (np.abs((centres - near[:2]) / near[2:] - 0.5) <= 0.5 + BOX_SLACK).all(-1)
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return Cutout(None, pixels)
    sizes = np.bincount(pieces.ravel())[1:]
    mask = np.r_[False, sizes >= LEAST_PIECE * sizes.max()][pieces]
    on_colour = not observation.alpha and not mask.all() and np.median(small[~mask]) > LEAST_CONTRAST
    if on_colour or (near and (found & ~mask).any()):
        shape = Image.fromarray(255 * mask.astype(np.uint8)).resize(pixels.size, Image.Resampling.BILINEAR)
        pixels = Image.composite(pixels, Image.new("RGB", pixels.size), shape)
    rows, columns = ndimage.find_objects(mask.astype(np.uint8))[0]
    x, y, right, bottom = (float(factor * each) for each in (columns.start, rows.start, columns.stop, rows.stop))
    return Cutout((x, y, right - x, bottom - y), pixels)
