"""Random materials, lights and sensors."""

import colorsys

import numpy as np

from posecore.geometry.rotations import unit
from render.scenes.scene import Lights, Material, Pattern, Sensor

FINISHES = {"matt": ((0.0, 0.08), (2, 4)), "glossy": ((0.2, 0.9), (4.5, 7.5)), "metal": ((0.5, 1.0), (3.5, 6))}
"""The range of the gloss, and that of the shininess as a power of two."""


def _tint(random: np.random.Generator, most: float) -> np.ndarray:
    return random.uniform(1 - most, 1 + most, 3)


def any_colour(random: np.random.Generator) -> np.ndarray:
    """A third are nearly white, grey or black, as many things are."""
    saturation = random.uniform(0, 0.12) if random.random() < 1 / 3 else random.uniform(0.15, 0.95)
    return np.array(colorsys.hsv_to_rgb(random.random(), saturation, 0.12 + 0.83 * random.random() ** 0.55))


def _finished(random: np.random.Generator, colour: np.ndarray, finish: str, pattern: Pattern | None = None) -> Material:
    gloss, shininess = (random.uniform(*bounds) for bounds in FINISHES[finish])
    metal = random.uniform(0.6, 0.9) if finish == "metal" else 0.0
    return Material(colour, gloss, 2**shininess, metal, pattern)


def _any_finish(random: np.random.Generator, metal_share: float) -> str:
    if random.random() < metal_share:
        return "metal"
    return "matt" if random.random() < 0.5 else "glossy"


def model_material(
    random: np.random.Generator, coloured: bool, paint: tuple[int, int, int] | None, finish: str | None
) -> Material:
    """A mesh with colours keeps them. One without gets `paint`, or any colour."""
    colour = random.uniform(0.8, 1.05) * _tint(random, 0.04)
    if not coloured:
        colour = any_colour(random) if paint is None else colour * paint / 255
    return _finished(random, colour, finish or _any_finish(random, 0 if coloured or paint else 0.25))


def _pattern(random: np.random.Generator, pictures: int, axes: np.ndarray, strength: float) -> Pattern:
    return Pattern(int(random.integers(pictures)), np.column_stack([axes, random.random(2)]), strength)


def clutter_material(random: np.random.Generator, pictures: int) -> Material:
    pattern = None
    if random.random() < 0.5:
        axes = unit(random.normal(size=(2, 3))) * 2 ** random.uniform(-3, -0.5)
        pattern = _pattern(random, pictures, axes, random.uniform(0.4, 1))
    return _finished(random, any_colour(random), _any_finish(random, 0.12), pattern)


def _flat_axes(random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0]])


def table_material(random: np.random.Generator, pictures: int, size: float) -> Material:
    """Printed, grained like wood, or nearly plain. `size` is half the table's side, in widths of the view."""
    axes = _flat_axes(random) * size * 2 ** random.uniform(-0.7, 1.3)
    strength = random.uniform(0.6, 1)
    kind = random.random()
    if kind < 0.5:
        strength = random.uniform(0.05, 0.4)
    if kind < 0.3:
        axes *= [[0.08], [2]]
    colour = any_colour(random)
    colour += 0.5 * (colour.max() - colour)
    return Material(colour, random.uniform(0, 0.15), 12.0, pattern=_pattern(random, pictures, axes, strength))


def backdrop_material(random: np.random.Generator, pictures: int, aspect: float) -> Material:
    axes = _flat_axes(random) * (1, 1 / aspect, 0) * random.uniform(0.25, 0.6)
    return Material(any_colour(random), 0.0, 1.0, pattern=_pattern(random, pictures, axes, random.uniform(0.7, 1)))


def random_lights(random: np.random.Generator, world_to_camera: np.ndarray, radius: float) -> Lights:
    """The key light is above the table. `radius` is that of a usual body."""
    height, longitude = random.uniform(0.35, 0.97), random.uniform(0, 2 * np.pi)
    ring = np.sqrt(1 - height**2)
    exposure = 2 ** random.uniform(-0.6, 1.0)
    directness = random.uniform(0.2, 0.85)
    warmth = 1 + random.uniform(-0.2, 0.25) * np.array([1, 0, -1])
    sky = exposure * (1 - directness) * _tint(random, 0.1)
    return Lights(
        up=world_to_camera[:, 2],
        to_key=world_to_camera @ (ring * np.cos(longitude), ring * np.sin(longitude), height),
        key=1.35 * exposure * directness * warmth,
        softness=radius * 0.07 * random.random() ** 2,
        to_fill=unit(random.normal(size=3) - (0, 0, 1)),
        fill=exposure * random.uniform(0, 0.3) * _tint(random, 0.15),
        sky=sky,
        ground=sky * random.uniform(0.15, 0.5) * _tint(random, 0.15),
    )


def random_sensor(random: np.random.Generator) -> Sensor:
    return Sensor(
        blur=random.random() ** 2,
        noise=0.003 + 0.03 * random.random() ** 3,
        gamma=2 ** random.uniform(-0.25, 0.3),
        vignette=0.3 * random.random() ** 2,
        saturation=random.uniform(0.7, 1.15),
        seed=int(random.integers(2**24)),
    )
