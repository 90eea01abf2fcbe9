"""The pictures that --randomize puts behind the model."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from posecore.data.seeded import generator
from posecore.data.writer import is_preview
from posecore.errors import require
from posecore.io.console import say
from posecore.io.input_files import files_under, with_suffixes, without_results
from posecore.io.photographs import SUFFIXES, SequenceBits, read_background

MAX_PIXELS, MAX_PICTURES, GENERATED = 2**25, 2048, 640
"""Every worker holds all backgrounds in the driver's memory."""


def _side_and_capacity(image_side: int) -> tuple[int, int]:
    side = int(np.clip(2 ** np.ceil(np.log2(2 * image_side)), 128, 1024))
    return side, min(MAX_PICTURES, MAX_PIXELS // side**2)


def choose_pictures(folder: Path, image_side: int, seed: int) -> list[Path]:
    require(folder.is_dir(), f"There is no folder {folder}. Give --backgrounds a folder of pictures.")
    files = [path for path in files_under(folder) if not is_preview(path)]
    paths = with_suffixes(without_results(files), SUFFIXES, "pictures")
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


def make_backgrounds(paths: list[Path], image_side: int, seed: int, generated: int = GENERATED) -> np.ndarray:
    """Bytes (pictures, side, side, 3): the user's pictures, or generated ones if there are none."""
    side, capacity = _side_and_capacity(image_side)
    if paths:
        sequences = SequenceBits(paths)
        return np.array([ImageOps.fit(read_background(path, 4 * side, sequences), (side, side)) for path in paths])
    random = generator(seed, "backgrounds")
    return np.array([_clutter(random, side) for _ in range(min(generated, capacity))])


def _palette(random: np.random.Generator, count: int) -> list[tuple[int, ...]]:
    """Most things are dull, and many are nearly black or white. A few are strongly coloured."""
    contrast = 2 ** random.uniform(-1.5, 1)
    grey = 255 * random.beta(random.uniform(0.7, 1.1) * contrast, contrast, (count, 1))
    vivid = random.random((count, 1)) ** (2 ** random.uniform(-1, 3))
    colours = grey + vivid * (255 * random.beta(0.6, 0.8, (count, 3)) - grey)
    return [tuple(colour) for colour in colours.astype(int).tolist()]


def _print(random: np.random.Generator, picture: Image.Image, colours: list[tuple[int, ...]]) -> None:
    """A patch of blocks or stripes in two colours, seen at a slant, as on labels, keyboards and tiles."""
    blocks = random.random(random.integers((1, 3), 14)) < 0.5
    patch = Image.fromarray(np.array([(*colour, 255) for colour in colours], np.uint8)[blocks.astype(int)])
    patch = patch.resize(tuple((picture.width * random.uniform(0.12, 0.6, 2)).astype(int)), Image.Resampling.NEAREST)
    patch = patch.rotate(random.uniform(0, 180), expand=True)
    picture.paste(patch, tuple((random.uniform(-0.2, 0.9, 2) * picture.width).astype(int)), patch)


def _clutter(random: np.random.Generator, side: int) -> Image.Image:
    """Overlapping shapes of all sizes under uneven light. Such "dead leaves" have the edges and spectrum of
    photographs."""
    count, canvas = int(2 ** random.uniform(3, 8.5)), side * (2 if side <= 256 else 1)
    fills = _palette(random, count + 1)
    picture = Image.new("RGB", (canvas, canvas), fills.pop())
    draw = ImageDraw.Draw(picture)
    radii = np.sort(canvas * 0.015 / random.uniform(0.06, 1, count) ** 1.2)[::-1]
    centres, outlines = random.uniform(0, canvas, (count, 1, 2)), random.uniform(-1.5, 1.5, (count, 4, 2))
    shapes = (centres + radii[:, None, None] * outlines).reshape(count, -1).tolist()
    printed = random.integers(0, count, random.integers(0, 7)).tolist()
    for index, (kind, points, radius) in enumerate(zip(random.random(count), shapes, radii.tolist(), strict=True)):
        if index in printed:
            _print(random, picture, [fills[index], tuple(255 - value for value in fills[index])])
        elif kind < 0.2:
            draw.circle(points[:2], radius, fills[index])
        elif kind < 0.3:
            draw.circle(points[:2], 2 * radius, outline=fills[index], width=1 + int(radius / 3))
        elif kind < 0.75:
            draw.polygon(points, fills[index])
        else:
            far = 6 * points[2] - 5 * points[0], 6 * points[3] - 5 * points[1]
            draw.line([*points[:2], *far], fills[index], int(radius / 3))
    picture = picture.reduce(canvas // side)
    for cells in (int(random.integers(3, 9)), int(2 ** random.uniform(3.5, 6))):
        light = 255 - random.uniform(0, 500 / np.sqrt(cells)) * random.random((cells, cells)) ** 2
        shade = Image.fromarray(light.clip(0).astype(np.uint8)).resize((side, side))
        picture = ImageChops.multiply(picture, shade.convert("RGB"))
    return picture.filter(ImageFilter.BoxBlur(side / 100 * random.random() ** 3))
