"""Small images in a table, with a title and labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from posecore.drawing.mosaics import GUTTER_PIXELS, mosaic

PAPER, INK = (24, 24, 24), (230, 230, 230)
MARGIN, TITLE_SIZE, LABEL_SIZE, LINE = 10, 16, 12, 16


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def _shortened(line: str, width: float) -> str:
    """The end of a name tells it from its neighbours better than the start."""
    font = _font(LABEL_SIZE)
    if font.getlength(line) <= width:
        return line
    while line and font.getlength(f"…{line}") > width:
        line = line[1:]
    return f"…{line}"


def sheet(
    tiles: np.ndarray, title: str, row_labels: Sequence[str], column_labels: Sequence[str] = (), tile_pixels: int = 84
) -> Image.Image:
    """`tiles` are (rows, columns, height, width, colours), from 0 to 1. A label may have several lines."""
    rows, columns = tiles.shape[:2]
    table = mosaic(np.rint(255 * tiles).astype(np.uint8).reshape(-1, *tiles.shape[2:]), columns, tile_pixels)
    step_x, step_y = (table.width - GUTTER_PIXELS) / columns, (table.height - GUTTER_PIXELS) / rows
    font = _font(LABEL_SIZE)
    left = 2 * MARGIN + round(max(font.getlength(line) for label in row_labels for line in label.split("\n")))
    top = 2 * MARGIN + TITLE_SIZE + LINE * max((label.count("\n") + 1 for label in column_labels), default=0)
    width = max(left + table.width, MARGIN + round(_font(TITLE_SIZE).getlength(title))) + MARGIN
    picture = Image.new("RGB", (width, top + table.height + MARGIN), PAPER)
    picture.paste(table, (left, top))
    draw = ImageDraw.Draw(picture)
    draw.text((MARGIN, MARGIN), title, INK, _font(TITLE_SIZE))
    for row, label in enumerate(row_labels):
        draw.multiline_text((left - MARGIN, top + (row + 0.5) * step_y), label, INK, font, anchor="rm", align="right")
    for column, label in enumerate(column_labels):
        lines = "\n".join(_shortened(line, step_x - 2) for line in label.split("\n"))
        draw.multiline_text(
            (left + (column + 0.5) * step_x, top - 2), lines, INK, font, anchor="md", spacing=1, align="center"
        )
    return picture


def stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    whole = Image.new("RGB", (max(each.width for each in pictures), sum(each.height for each in pictures)), PAPER)
    top = 0
    for each in pictures:
        whole.paste(each, (0, top))
        top += each.height
    return whole
