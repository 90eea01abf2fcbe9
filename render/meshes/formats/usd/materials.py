"""USD's materials: UsdPreviewSurface, and the colour and texture of MaterialX's and Omniverse's common surfaces."""

from dataclasses import replace
from typing import Any

import numpy as np
from pxr import Ar, Sdf, Usd, UsdShade

from render.meshes.materials import BLACK, WHITE, Colour, Map, Material, OpacityMap, Placement
from render.meshes.mesh import Wrap
from render.meshes.resources import Picture

TIME = Usd.TimeCode.EarliestTime()
_COLOUR_INPUTS = ("diffuseColor", "base_color", "diffuse_color_constant")
_DEFAULT_COLOUR = (0.18, 0.18, 0.18)
_WRAPS = {"clamp": Wrap.CLAMP, "black": Wrap.CLAMP, "mirror": Wrap.MIRROR}


class Surface:
    """The surface shader of a material."""

    def __init__(self, shader: Any) -> None:
        self.shader = shader
        self.colour_input = next((name for name in _COLOUR_INPUTS if shader.GetInput(name)), _COLOUR_INPUTS[0])

    @classmethod
    def of(cls, material: Any) -> "Surface | None":
        shaders = (material.ComputeSurfaceSource(context)[0] for context in ("", "mtlx", "mdl"))
        return next((cls(shader) for shader in shaders if shader), None)

    def colour_primvar(self) -> str | None:
        """The name of the mesh's own values that give the colour, if they do."""
        return _primvar_name(_source(self.shader, self.colour_input))

    def material(self) -> Material:
        colour_map, tint = self._map(self.colour_input)
        if colour_map is None and (asset := _value(self.shader, "diffuse_texture")):
            colour_map, tint = Map(_picture(asset)), WHITE
        colour = _colour(_value(self.shader, self.colour_input))
        if colour is None:
            colour = WHITE if colour_map or self.colour_primvar() else _DEFAULT_COLOUR
        emission_map, emission = self._map("emissiveColor")
        if emission_map is None:
            emission = _colour(_value(self.shader, "emissiveColor")) or BLACK
        material = Material(colour, colour_map, tint, emission, emission_map, linear=True)

        cutoff = float(_value(self.shader, "opacityThreshold") or 0)
        picture_map, _ = self._map("opacity")
        if picture_map is None:
            return replace(material, opacity=(_colour(_value(self.shader, "opacity")) or WHITE)[0], alpha_cutoff=cutoff)
        output = _producer(self.shader, "opacity").GetBaseName()
        channel = output if output in ("r", "g", "b", "a") else "a or grey"
        scale = _value(_source(self.shader, "opacity"), "scale") or (1.0,) * 4
        factor = scale["rgba".index(channel[0])]
        # A negative scale, with a bias of 1, is how a map is inverted.
        opacity_map = OpacityMap(picture_map.picture, picture_map.placement, channel, inverted=factor < 0)
        return replace(material, opacity=abs(factor), opacity_map=opacity_map, alpha_cutoff=cutoff)

    def _map(self, name: str) -> tuple[Map | None, Colour]:
        """The texture that feeds an input, and what multiplies it."""
        texture = _source(self.shader, name)
        asset = texture and _value(texture, "file")
        if not asset:
            return None, WHITE
        coordinates, matrix = _source(texture, "st"), np.eye(2, 3)
        if coordinates and "Transform2d" in (coordinates.GetShaderId() or ""):
            matrix = _uv_matrix(coordinates)
            coordinates = _source(coordinates, "in")
        along_u, along_v = (_WRAPS.get(_value(texture, key), Wrap.REPEAT) for key in ("wrapS", "wrapT"))
        placement = Placement(_primvar_name(coordinates) or "", tuple(matrix.ravel()), (along_u, along_v))
        return Map(_picture(asset), placement), _colour(_value(texture, "scale")) or WHITE


def _producer(shader: Any, name: str) -> Any:
    """The attribute at the far end of an input's connections: a shader's output, or an input that has a value."""
    wanted = shader.GetInput(name)
    attributes = wanted.GetValueProducingAttributes() if wanted else []
    return attributes[0] if attributes else None


def _value(shader: Any, name: str) -> Any:
    producer = _producer(shader, name)
    return None if producer is None or UsdShade.Output.IsOutput(producer) else producer.Get(TIME)


def _source(shader: Any, name: str) -> Any:
    """The shader that feeds an input, or None."""
    producer = _producer(shader, name)
    return UsdShade.Shader(producer.GetPrim()) if producer and UsdShade.Output.IsOutput(producer) else None


def _primvar_name(shader: Any) -> str | None:
    name = shader and (_value(shader, "varname") or _value(shader, "geomprop"))
    return str(name) if name else None


def _colour(value: Any) -> Colour | None:
    return None if value is None else tuple(np.resize(np.array(value, np.float64), 3))


def _uv_matrix(transform: Any) -> np.ndarray:
    """UsdTransform2d scales, then turns anticlockwise, then moves."""
    angle = np.radians(_value(transform, "rotation") or 0)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scale, translation = _value(transform, "scale") or (1, 1), _value(transform, "translation") or (0, 0)
    return np.column_stack([turn * np.array(scale), np.array(translation)])


def _picture(asset: Sdf.AssetPath) -> Picture:
    """USD's resolver also reads from within a USDZ. What it does not find is looked for beside the model."""
    opened = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(asset.resolvedPath)) if asset.resolvedPath else None
    if not opened:
        return Picture(asset.path)
    return Picture(asset.resolvedPath, bytes(opened.GetBuffer()))
