"""A frame's masks and boxes, and how they are stored.

One 16-bit picture holds all masks. Bit i says that instance i covers the pixel, hidden or not. The top four bits are
the number of the instance that is seen there, from 1.
"""

from dataclasses import dataclass

import numpy as np

from render.config import MAX_INSTANCES

NO_MODEL = -1


def whole_mask(masks: np.ndarray, instance: int) -> np.ndarray:
    """Where an instance of a scene would be seen if nothing hid it. `masks` is the stored field."""
    return masks & (1 << int(instance)) != 0


def visible_mask(masks: np.ndarray, instance: int) -> np.ndarray:
    """Where an instance of a scene is seen. `masks` is the stored field."""
    return masks >> MAX_INSTANCES == int(instance) + 1


def box_of(mask: np.ndarray, left: int = 0, top: int = 0) -> tuple[int, int, int, int]:
    """The first column and row of a mask that is not empty, and the numbers of columns and rows."""
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return int(xs[0] + left), int(ys[0] + top), int(xs[-1] - xs[0] + 1), int(ys[-1] - ys[0] + 1)


@dataclass(frozen=True)
class Silhouette:
    """All of an instance, in a window that may reach out of the frame."""

    left: int
    top: int
    mask: np.ndarray


@dataclass(frozen=True)
class Extent:
    box: tuple[int, int, int, int]
    visible_box: tuple[int, int, int, int]
    pixels: int
    visible_share: float


def add_masks(masks: np.ndarray, slot: int, silhouette: Silhouette, seen: np.ndarray, number: int) -> Extent | None:
    """Enter the instance that has `number` in the picture `seen` into `masks`, unless none of it is seen."""
    height, width = silhouette.mask.shape
    left, top = max(silhouette.left, 0), max(silhouette.top, 0)
    window = np.s_[top : silhouette.top + height, left : silhouette.left + width]
    visible = seen[window] == number
    if not visible.any():
        return None
    whole = silhouette.mask.copy()
    in_frame = whole[top - silhouette.top :, left - silhouette.left :][: visible.shape[0], : visible.shape[1]]
    in_frame |= visible  # The two are drawn apart, and may round a pixel of the outline differently.
    masks[window] |= in_frame * np.uint16(1 << slot) | visible * np.uint16(slot + 1 << MAX_INSTANCES)
    pixels = int(np.count_nonzero(whole))
    box = box_of(whole, silhouette.left, silhouette.top)
    return Extent(box, box_of(visible, left, top), pixels, np.count_nonzero(visible) / pixels)
