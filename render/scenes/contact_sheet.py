"""A data set of scenes at a glance."""

import numpy as np
from PIL import Image, ImageDraw

from posecore.data.store import Store
from posecore.data.writer import PREVIEW
from posecore.drawing.mosaics import mosaic, save_png
from render.scenes.labels import NO_MODEL

COLOURS = "#00e676", "#ff4081", "#40c4ff", "#ffea00", "#ff9100", "#b388ff"
LARGE_TILE, SMALL_TILE = 320, 192


def write_contact_sheet(store: Store) -> None:
    """The first training frames. Each instance's visible box is in its model's colour, around it its whole box."""
    split = store.split("train")
    height, width = split["image"].shape[1:3]
    tile, columns, rows = (LARGE_TILE, 4, 3) if max(width, height) > SMALL_TILE else (SMALL_TILE, 6, 4)
    zoom = tile / max(width, height)
    size = max(1, round(zoom * width)), max(1, round(zoom * height))
    tiles = []
    for row in range(min(len(split["image"]), columns * rows)):
        picture = Image.fromarray(split["image"][row]).resize(size, Image.Resampling.BOX)
        draw, models = ImageDraw.Draw(picture, "RGBA"), split["model"][row]
        for slot in np.flatnonzero(models != NO_MODEL):
            for field, colour in (("box", "#ffffff70"), ("visible_box", COLOURS[models[slot] % len(COLOURS)])):
                x, y, across, down = (zoom * split[field][row][slot]).tolist()
                draw.rectangle((x, y, x + across, y + down), outline=colour)
        tiles.append(np.asarray(picture))
    save_png(mosaic(np.array(tiles), columns), store.folder / PREVIEW)
