"""COLLADA's effects. pycollada does not read wrap modes, nor the textures of version 1.5."""

from xml.etree.ElementTree import Element

import numpy as np

from render.meshes.formats.collada.document import Document
from render.meshes.formats.text import numbers
from render.meshes.materials import BLACK, GREY, WHITE, Map, Material, OpacityMap, Placement, opacity_map_of
from render.meshes.mesh import Wrap
from render.meshes.resources import Picture

_SHADERS = ("phong", "blinn", "lambert", "constant")
_WRAPS = {"MIRROR": Wrap.MIRROR, "CLAMP": Wrap.CLAMP, "BORDER": Wrap.CLAMP}
_LUMINANCE = (0.212671, 0.715160, 0.072169)


def read_material(document: Document, instance: Element) -> Material:
    """The material that an `instance_material` binds. Its UV sets are named by their number."""
    material = document.find("material", instance.get("target"))
    reference = None if material is None else material.find("instance_effect")
    effect = None if reference is None else document.find("effect", reference.get("url"))
    if effect is None:
        return Material()
    shader = next((each for each in effect.findall("profile_COMMON/technique/*") if each.tag in _SHADERS), None)
    if shader is None:
        return Material()
    uv_sets = {each.get("semantic"): each.get("input_set", "") for each in instance.findall("bind_vertex_input")}
    return _Effect(document, effect, shader, uv_sets).material()


class _Effect:
    def __init__(self, document: Document, effect: Element, shader: Element, uv_sets: dict[str | None, str]) -> None:
        self.document = document
        self.shader = shader
        self.uv_sets = uv_sets
        self.parameters = {each.get("sid"): each for each in effect.iter("newparam")}

    def material(self) -> Material:
        colour, colour_map = self._numbers("diffuse"), self._map("diffuse")
        emission, emission_map = self._numbers("emission"), self._map("emission")
        if colour is None and colour_map is None:  # The `constant` shader has only an emission.
            colour, colour_map = emission, emission_map
            emission = emission_map = None
        glow = BLACK if emission is None else tuple(np.resize(emission, 3))
        opacity, opacity_map = self._opacity(colour_map)
        return Material(
            colour=GREY if colour is None else tuple(np.resize(colour, 3)),
            colour_map=colour_map,
            emission=WHITE if emission_map else glow,
            emission_map=emission_map,
            opacity=opacity,
            opacity_map=opacity_map,
            linear=self.document.is_by_blender,
        )

    def _opacity(self, colour_map: Map | None) -> tuple[float, OpacityMap | None]:
        transparent = self.shader.find("transparent")
        if transparent is None:
            return 1.0, None
        mode = transparent.get("opaque", "A_ONE")
        zero_is_opaque = mode.endswith("ZERO")
        if picture_map := self._map("transparent"):
            return 1.0, opacity_map_of(picture_map, colour_map, inverted=zero_is_opaque)
        colour, factor = self._numbers("transparent"), self._numbers("transparency")
        colour = np.ones(4) if colour is None else np.append(colour, [1.0] * 4)
        amount = (colour[:3] @ _LUMINANCE if mode.startswith("RGB") else colour[3]) * (
            1 if factor is None else factor[0]
        )
        opacity = float(1 - amount if zero_is_opaque else amount)
        # Many exporters have `transparency` the wrong way round, and so call every opaque material wholly clear.
        is_inverted = opacity < 1e-3 and colour[3] > 0
        return 1.0 if is_inverted else opacity, None

    def _numbers(self, name: str) -> np.ndarray | None:
        value = self.shader.find(f"{name}/*")
        if value is not None and value.tag == "param":
            parameter = self.parameters.get(value.get("ref"))
            value = None if parameter is None else next((each for each in parameter if "float" in each.tag), None)
        if value is None or value.tag == "texture" or not (value.text or "").strip():
            return None
        return numbers(value.text or "")

    def _map(self, name: str) -> Map | None:
        texture = self.shader.find(f"{name}/texture")
        if texture is None:
            return None
        parameter = self.parameters.get(texture.get("texture"))
        sampler = None if parameter is None else parameter.find("sampler2D")
        uv_set = self.uv_sets.get(texture.get("texcoord"), "")
        if sampler is None:  # Some exporters name the image itself.
            return Map(self._picture(texture.get("texture", "")), Placement(uv_set))
        along_u, along_v = (_WRAPS.get(sampler.findtext(key, "").strip(), Wrap.REPEAT) for key in ("wrap_s", "wrap_t"))
        if (instance := sampler.find("instance_image")) is not None:
            image = instance.get("url", "")
        else:
            image = sampler.findtext("source", "").strip()
            if (surface := self.parameters.get(image)) is not None:
                image = surface.findtext("surface/init_from", "")
        return Map(self._picture(image), Placement(uv_set, wraps=(along_u, along_v)))

    def _picture(self, image_id: str) -> Picture:
        image = self.document.find("image", image_id)
        if image is None:
            return Picture(image_id)
        if embedded := image.findtext("init_from/hex") or image.findtext("data"):
            return Picture(image_id, bytes.fromhex("".join(embedded.split())))
        return self.document.picture(image.findtext("init_from/ref") or image.findtext("init_from") or image_id)
