"""Which parts of an image vote for which class."""

import colorsys

import numpy as np
from PIL import Image

from posecore.drawing.mosaics import as_rgb

TEN_COLOURS = (
    *((31, 140, 255), (255, 140, 14), (50, 200, 50), (240, 50, 50), (175, 110, 255)),
    *((170, 110, 70), (255, 130, 210), (0, 150, 120), (225, 225, 30), (20, 220, 225)),
)
GOLDEN_RATIO = (5**0.5 - 1) / 2
FULL_TINT = 0.7


def class_colours(count: int) -> np.ndarray:
    """Bytes (count, 3) that are easy to tell apart on black."""
    if count <= len(TEN_COLOURS):
        return np.array(TEN_COLOURS[:count], np.uint8)
    colours = [colorsys.hsv_to_rgb(index * GOLDEN_RATIO % 1, 0.85 - 0.3 * (index % 2), 1) for index in range(count)]
    return np.rint(255 * np.array(colours)).astype(np.uint8)


def vote_map(
    inputs: np.ndarray, votes: np.ndarray, side: int, centres: np.ndarray | None = None, most: float | None = None
) -> Image.Image:
    """One input (size, size, colours) in grey, tinted by the class that gets most of each place's `votes`.

    `votes` are (classes, rows, columns), and `centres` are `Routing.centres`: a pixel belongs to the nearest place.
    The tint grows from an even share to the share `most`, by default the largest here.
    """
    classes, rows, _ = votes.shape
    centres = (np.arange(rows) + 0.5) / rows if centres is None else centres
    nearest = np.abs((np.arange(side)[:, None] + 0.5) / side - centres).argmin(1)
    lead = votes.max(0) - 1 / classes
    tint = FULL_TINT * (lead / max((most or votes.max()) - 1 / classes, 1e-4)).clip(0, 1)
    colours = class_colours(classes)[votes.argmax(0)]
    tint, colours = tint[nearest][:, nearest, None], colours[nearest][:, nearest]
    grey = Image.fromarray(np.rint(255 * as_rgb(inputs[None])[0]).astype(np.uint8)).convert("L")
    behind = np.asarray(grey.resize((side, side), Image.Resampling.NEAREST))[..., None]
    return Image.fromarray(
        np.rint((1 - tint) * behind + tint * colours * (0.45 + 0.55 * behind / 255)).astype(np.uint8)
    )
