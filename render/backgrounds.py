"""The pictures that --randomize puts behind the model."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from posecore.console import say
from posecore.errors import require
from posecore.images import read_rgb
from posecore.sequences import generator

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS, MAX_PICTURES, GENERATED = 2**25, 2048, 192
"""Every worker holds all backgrounds in the driver's memory."""


def _side_and_capacity(image_side: int) -> tuple[int, int]:
    side = int(np.clip(2 ** np.ceil(np.log2(2 * image_side)), 128, 1024))
    return side, min(MAX_PICTURES, MAX_PIXELS // side**2)


def choose_pictures(folder: Path, image_side: int, seed: int) -> list[Path]:
    require(folder.is_dir(), f"There is no folder {folder}. Give --backgrounds a folder of pictures.")
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    require(paths, f"The folder {folder} holds no pictures ({', '.join(SUFFIXES)}).")
    capacity = _side_and_capacity(image_side)[1]
    if len(paths) > capacity:
        say(f"{folder} holds {len(paths):,} pictures. {capacity:,} fit at this size, and --seed chooses which.")
        paths = [paths[i] for i in np.sort(generator(seed, "backgrounds").permutation(len(paths))[:capacity])]
    return paths


def digest(paths: list[Path]) -> str:
    state = hashlib.sha256()
    for path in paths:
        state.update(path.read_bytes())
    return state.hexdigest()[:16]


def make_backgrounds(paths: list[Path], image_side: int, seed: int) -> np.ndarray:
    """Bytes (pictures, side, side, 3): the user's pictures, or generated ones if there are none."""
    side, capacity = _side_and_capacity(image_side)
    if paths:
        return np.array([ImageOps.fit(read_rgb(path, 4 * side), (side, side)) for path in paths])
    random = generator(seed, "backgrounds")
    return np.array([_clutter(random, side) for _ in range(min(GENERATED, capacity))])


def _clutter(random: np.random.Generator, side: int) -> Image.Image:
    """Overlapping shapes of all sizes under smooth noise. Such "dead leaves" have the edges and spectrum of
    photographs."""
    count = int(2 ** random.uniform(2, 8.5))
    grey = random.uniform(0, 255, (count + 1, 1))
    colours = grey + random.uniform(0.1, 1) * (random.uniform(0, 255, (count + 1, 3)) - grey)
    fills = [tuple(colour) for colour in colours.astype(int).tolist()]
    picture = Image.new("RGB", (side, side), fills.pop())
    draw = ImageDraw.Draw(picture)
    radii = np.sort(side * 0.02 / random.uniform(0.05, 1, count))[::-1]
    centres, outlines = random.uniform(0, side, (count, 1, 2)), random.uniform(-1.5, 1.5, (count, 4, 2))
    shapes = (centres + radii[:, None, None] * outlines).reshape(count, -1).tolist()
    for kind, points, radius, fill in zip(random.random(count), shapes, radii.tolist(), fills, strict=True):
        if kind < 0.35:
            draw.circle(points[:2], radius, fill)
        elif kind < 0.8:
            draw.polygon(points, fill)
        else:
            draw.line(
                [*points[:2], 6 * points[2] - 5 * points[0], 6 * points[3] - 5 * points[1]], fill, int(radius / 3)
            )
    for cells in (4, int(2 ** random.uniform(3, 6))):
        noise = Image.fromarray(random.integers(0, 256, (cells, cells), np.uint8)).resize((side, side))
        picture = Image.blend(picture, noise.convert("RGB"), random.uniform(0, 0.3))
    return picture.filter(ImageFilter.BoxBlur(random.uniform(0, side / 128)))
