"""Making a model that is too dark to be seen against black lighter."""

from dataclasses import replace

import numpy as np

from posecore.io.console import say
from render.meshes.mesh import NO_TEXTURE, Mesh
from render.meshes.scattering import scatter
from render.meshes.transparency import FAINTEST

LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
BLACK, DARK = 16, 32
"""Of 255. Below the first a colour is taken for a fault of the file; below the second it hardly shows on black."""
HUE_WEIGHT = 0.25
"""In colour, a strong blue shows although its luma is low."""
BRIGHT_SHARE = 0.05
"""A model is as bright as this share of its surface is. One white label does not make a black part visible."""
LIFTED_BLACK = 110
_LIGHTER = np.rint(LIFTED_BLACK + (255 - LIFTED_BLACK) * np.sqrt(np.arange(256) / 255)).astype(np.uint8)
"""It keeps the order of all values, so no marking is lost."""


def _brightness(mesh: Mesh, hue_weight: float) -> float:
    """The luma, or the strongest channel times `hue_weight` if that is more."""
    faces, weights = scatter(mesh, 4000)
    colours = mesh.colours_at(faces, weights)
    values = np.maximum((colours @ LUMA)[:, 0], hue_weight * colours.max(1))
    there = mesh.opacity_at(faces, weights) >= FAINTEST
    return 255 * float(np.quantile(values[there] if there.any() else values, 1 - BRIGHT_SHARE))


def bright_enough(mesh: Mesh, name: str, colour: bool, *, on_black: bool = True) -> Mesh:
    """The mesh, or a lighter one if it would not show. Before other backgrounds a dark model shows as it is, and
    photographs of it are dark too, so there only a black one is changed."""
    least, hue_weight = BLACK, 1.0
    if on_black:
        least = DARK
        hue_weight = HUE_WEIGHT if colour else 0.0
    if mesh.colours is None or _brightness(mesh, hue_weight) >= least:
        return mesh
    say(f"{name} is too dark to be seen, so it is drawn lighter.")
    textured = np.zeros(len(mesh.faces), bool) if mesh.texture_of is None else mesh.texture_of != NO_TEXTURE
    colours = _LIGHTER[mesh.colours]
    colours[textured] = 255  # A dark colour, as some exporters write beside a texture, would hide that texture.
    mesh = replace(mesh, colours=colours)
    if mesh.textures and _brightness(mesh, hue_weight) < LIFTED_BLACK:
        mesh = replace(mesh, textures=[np.dstack([_LIGHTER[each[..., :3]], each[..., 3:]]) for each in mesh.textures])
    return mesh
