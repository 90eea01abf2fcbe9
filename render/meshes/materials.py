"""One form for the materials of all formats, and how it becomes colours, textures and opacity on polygons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.polygons import Polygons
from render.meshes.resources import REPEATING, Picture, Resources, Wraps, resized

Colour = tuple[float, ...]
BLACK, WHITE, GREY = (0.0,) * 3, (1.0,) * 3, (PLAIN_GREY / 255,) * 3
UvSets = Callable[[str], np.ndarray | None]
"""From the name of a UV set to the u and v of every corner (corners, 2), with NaN where a corner has none."""


@dataclass(frozen=True)
class Placement:
    """How a picture lies on a surface."""

    uv_set: str = ""
    matrix: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
    """The two rows of the affine map from the corners' u and v to the picture's, with v pointing up."""
    wraps: Wraps = REPEATING

    def applied(self, uv: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.matrix, (2, 3))
        return uv @ matrix[:, :2].T + matrix[:, 2]


@dataclass(frozen=True)
class Map:
    picture: Picture
    placement: Placement = Placement()


@dataclass(frozen=True)
class OpacityMap(Map):
    channel: str = "a"
    """`r`, `g`, `b`, `a`, or `a or grey` for the brightness of a picture that has no alpha."""
    inverted: bool = False


@dataclass(frozen=True)
class Material:
    colour: Colour = GREY
    """What shows where there is no colour map, or its file is missing."""
    colour_map: Map | None = None
    tint: Colour = WHITE
    """Multiplies the colour map."""
    emission: Colour = BLACK
    """Is added to the colour. It multiplies the emission map."""
    emission_map: Map | None = None
    opacity: float = 1.0
    opacity_map: OpacityMap | None = None
    alpha_cutoff: float = 0.0
    """As in `Mesh`."""
    linear: bool = False
    """The numbers here, and the corners' own colours, are linear light and not sRGB. Pictures are always sRGB."""


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)


def to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((np.abs(srgb) + 0.055) / 1.055) ** 2.4)


LINEAR_OF_BYTE = to_linear(np.arange(256) / 255).astype(np.float32)


def srgb_bytes(linear: np.ndarray) -> np.ndarray:
    return np.rint(255 * to_srgb(linear.clip(0, 1))).astype(np.uint8)


def paint(
    part: Polygons,
    materials: Sequence[Material],
    material_of: np.ndarray,
    uv_sets: UvSets,
    resources: Resources,
    own: np.ndarray | None = None,
) -> None:
    """Give each polygon its material. The corners' `own` colours (corners, 3 or 4) multiply colour and opacity."""
    part.colours = np.empty((len(part.corners), 3))
    part.texture_of = np.full(len(part.sizes), NO_TEXTURE)
    opacity = np.ones(len(part.corners))
    cutoff = np.zeros(len(part.sizes))
    owner = np.repeat(np.arange(len(part.sizes)), part.sizes)
    by_material = np.argsort(material_of[owner], kind="stable")
    used, firsts = np.unique(material_of[owner[by_material]], return_index=True)

    for index, corners in zip(used, np.split(by_material, firsts[1:]), strict=False):
        material = materials[index]
        own_colours = np.ones((1, 3)) if own is None else own[corners, :3]
        part.colours[corners] = _shown(material.colour, own_colours, material, material.emission_map is None)
        opacity[corners] = material.opacity
        cutoff[owner[corners]] = material.alpha_cutoff

        material, placement = _with_one_placement(material, resources)
        uv = None if placement is None else uv_sets(placement.uv_set)
        if placement is None or uv is None:
            continue
        texture = _texture(material, placement, resources)
        if texture == NO_TEXTURE:
            continue
        without_uv = owner[corners[np.isnan(uv[corners, 0])]]
        textured = ~np.isin(owner[corners], without_uv)
        corners = corners[textured]
        part.texture_of[owner[corners]] = texture
        if part.uv is None:
            part.uv = np.zeros((len(part.corners), 2))
        part.uv[corners] = placement.applied(np.nan_to_num(uv[corners]))
        factor = WHITE if _glows(material) else _diffuse_factor(material, resources)
        part.colours[corners] = _shown(factor, own_colours if own is None else own_colours[textured], material, False)

    if own is not None and own.shape[1] == 4:
        opacity *= own[:, 3]
    if (opacity < 1).any() or any(materials[index].opacity_map or materials[index].alpha_cutoff for index in used):
        part.opacity, part.alpha_cutoff = opacity, cutoff


def _glows(material: Material) -> bool:
    return max(material.emission) > 0


def _as_linear(colour: Colour | np.ndarray, material: Material) -> np.ndarray:
    return np.asarray(colour) if material.linear else to_linear(np.asarray(colour))


def _shown(factor: Colour, own_colours: np.ndarray, material: Material, with_emission: bool) -> np.ndarray:
    """The sRGB colours of corners."""
    colours = np.asarray(factor) * own_colours
    if with_emission and _glows(material):
        return to_srgb(_as_linear(colours, material) + _as_linear(material.emission, material))
    return to_srgb(colours) if material.linear else colours


def _diffuse_factor(material: Material, resources: Resources) -> Colour:
    has_picture = material.colour_map is not None and resources.colours(material.colour_map.picture) is not None
    return material.tint if has_picture else material.colour


def _with_one_placement(material: Material, resources: Resources) -> tuple[Material, Placement | None]:
    """A face has one texture, so the maps are merged. Those that lie otherwise than the most telling are left out."""
    if not _glows(material):
        material = replace(material, emission_map=None)
    elif material.colour_map and max(material.tint) == 0:
        material = replace(material, colour=BLACK, colour_map=None)
    maps = {name: getattr(material, name) for name in ("colour_map", "opacity_map", "emission_map")}
    placement = next((each.placement for each in maps.values() if each), None)
    for name, each in maps.items():
        if each and placement and replace(each.placement, wraps=placement.wraps) != placement:
            resources.notes.append(
                f"gives {each.picture.name} other UVs than its material's other maps. It is left out."
            )
            if name == "opacity_map":
                material = replace(material, opacity_map=None)
            else:
                material = replace(material, emission=BLACK, emission_map=None)
    return material, placement


def _texture(material: Material, placement: Placement, resources: Resources) -> int:
    alpha = _alpha(material.opacity_map, resources) if material.opacity_map else None
    if alpha is None and not _glows(material):
        if material.colour_map is None:
            return NO_TEXTURE
        return resources.texture(material.colour_map.picture, placement.wraps)
    recipe = material if _glows(material) else (material.colour_map, material.opacity_map)
    return resources.made_texture(recipe, lambda: _merged(material, alpha, resources), placement.wraps)


def _alpha(opacity_map: OpacityMap, resources: Resources) -> np.ndarray | None:
    """The bytes of an opacity map, or None if it is missing or opaque."""
    if opacity_map not in resources.opacities:
        colours = resources.colours(opacity_map.picture)
        alpha = resources.alpha(opacity_map.picture) if opacity_map.channel.startswith("a") else None
        if colours is not None and opacity_map.channel in ("r", "g", "b"):
            alpha = colours[..., "rgb".index(opacity_map.channel)]
        elif colours is not None and opacity_map.channel == "a or grey" and (alpha is None or alpha.min() == 255):
            alpha = np.rint(colours.mean(2, dtype=np.float32)).astype(np.uint8)
        if alpha is not None and opacity_map.inverted:
            alpha = 255 - alpha
        resources.opacities[opacity_map] = None if alpha is None or alpha.min() == 255 else alpha
    return resources.opacities[opacity_map]


def _merged(material: Material, alpha: np.ndarray | None, resources: Resources) -> np.ndarray | None:
    """Colour, emission and alpha in one texture, as large as the largest of them."""
    colours = resources.colours(material.colour_map.picture) if material.colour_map else None
    glow = resources.colours(material.emission_map.picture) if material.emission_map else None
    shapes = [pixels.shape[:2] for pixels in (colours, glow, alpha) if pixels is not None]
    if not shapes:
        return None
    shape = tuple(np.max(shapes, 0))
    merged = np.full((*shape, 3), 255, np.uint8) if colours is None else resized(colours, shape)
    if _glows(material):
        light = LINEAR_OF_BYTE[merged] * _as_linear(_diffuse_factor(material, resources), material).astype(np.float32)
        emission = _as_linear(material.emission, material).astype(np.float32)
        if glow is not None:
            light += LINEAR_OF_BYTE[resized(glow, shape)] * emission
        elif material.emission_map is None:
            light += emission
        merged = srgb_bytes(light)
    return merged if alpha is None else np.dstack([merged, resized(alpha, shape)])


def opacity_map_of(picture_map: Map, colour_map: Map | None, inverted: bool = False) -> OpacityMap:
    """For formats that do not say which channel counts: the colour map's alpha, or another picture's alpha or grey."""
    is_colour_map = colour_map is not None and colour_map.picture == picture_map.picture
    if is_colour_map:
        return OpacityMap(picture_map.picture, picture_map.placement, "a")
    return OpacityMap(picture_map.picture, picture_map.placement, "a or grey", inverted)


def with_vertex_colours(
    materials: list[Material], colours: np.ndarray | None
) -> tuple[list[Material], np.ndarray | None]:
    """The arguments of `paint` for a format whose materials do not say whether they use the corners' sRGB `colours`.

    As in OBJ, they stand in place of plain materials' colours, and a texture wins over them. Where they are the same
    all over, they are an exporter's filling.
    """
    if colours is None or not len(colours):
        return materials, None
    colours = colours[:, :3]
    is_filling = not np.ptp(colours, axis=0).any()
    if materials and (is_filling or any(material.colour_map for material in materials)):
        return materials, None
    return [replace(material, colour=WHITE, linear=False) for material in materials or [Material()]], colours
