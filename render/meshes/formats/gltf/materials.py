"""glTF's materials."""

from urllib.parse import unquote

import numpy as np

from render.meshes.formats.gltf import schema
from render.meshes.formats.gltf.container import IMAGE_EXTENSIONS, Container, inline_bytes
from render.meshes.materials import BLACK, Map, Material, OpacityMap, Placement
from render.meshes.mesh import Wrap
from render.meshes.resources import Picture

_WRAPS = {schema.CLAMP_TO_EDGE: Wrap.CLAMP, schema.MIRRORED_REPEAT: Wrap.MIRROR}
_FLIP_V = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])


def has_alpha(material: schema.Material) -> bool:
    """A mask that cuts off at 0 leaves everything."""
    return material.alpha_mode == "BLEND" or (material.alpha_mode == "MASK" and material.alpha_cutoff > 0)


def read_material(material: schema.Material, container: Container) -> Material:
    model = material.pbr_metallic_roughness
    factor, texture = model.base_color_factor, model.base_color_texture
    if older := material.extension("KHR_materials_pbrSpecularGlossiness", schema.SpecularGlossiness):
        factor, texture = older.diffuse_factor, older.diffuse_texture
    red, green, blue, alpha = (*factor, 1.0, 1.0, 1.0, 1.0)[:4]
    colour_map = _map(texture, container)

    emission = BLACK
    if material.emissive_factor and "KHR_materials_unlit" not in material.extensions:
        strength = material.extension("KHR_materials_emissive_strength", schema.EmissiveStrength)
        emission = tuple(np.resize(material.emissive_factor, 3) * (strength.emissive_strength if strength else 1))
    emission_map = _map(material.emissive_texture, container) if max(emission) > 0 else None
    if material.emissive_texture and emission_map is None:
        emission = BLACK

    transparent = has_alpha(material)
    return Material(
        colour=(red, green, blue),
        colour_map=colour_map,
        tint=(red, green, blue),
        emission=emission,
        emission_map=emission_map,
        opacity=alpha if transparent else 1.0,
        opacity_map=OpacityMap(colour_map.picture, colour_map.placement) if transparent and colour_map else None,
        alpha_cutoff=material.alpha_cutoff if transparent and material.alpha_mode == "MASK" else 0.0,
        linear=True,
    )


def _map(info: schema.TextureInfo | None, container: Container) -> Map | None:
    if info is None:
        return None
    texture = container.document.textures[info.index]
    alternatives = [texture.extension(name, schema.Texture) for name in IMAGE_EXTENSIONS]
    preferred_first = [alternatives[0], texture, *alternatives[1:]]
    source = next((each.source for each in preferred_first if each and each.source is not None), None)
    if source is None:
        container.resources.note_missing(f"texture {info.index} (in an unsupported format)")
        return None

    sampler = schema.Sampler() if texture.sampler is None else container.document.samplers[texture.sampler]
    wraps = _WRAPS.get(sampler.wrap_s, Wrap.REPEAT), _WRAPS.get(sampler.wrap_t, Wrap.REPEAT)
    transform = info.extension("KHR_texture_transform", schema.TextureTransform) or schema.TextureTransform()
    uv_set = info.tex_coord if transform.tex_coord is None else transform.tex_coord
    return Map(_picture(source, container), Placement(f"TEXCOORD_{uv_set}", _uv_matrix(transform), wraps))


def _picture(index: int, container: Container) -> Picture:
    image = container.document.images[index]
    if image.buffer_view is not None:
        return Picture(f"image {index}", bytes(container.view(image.buffer_view)))
    if image.uri is None or image.uri.startswith("data:"):
        return Picture(f"image {index}", inline_bytes(image.uri or ""))
    # Not every exporter escapes a `%` in a name.
    is_literal = not container.resources.find(unquote(image.uri)) and container.resources.find(image.uri)
    return Picture(image.uri if is_literal else unquote(image.uri))


def _uv_matrix(transform: schema.TextureTransform) -> tuple[float, ...]:
    """KHR_texture_transform is defined with v pointing down. This does the same with v pointing up."""
    cos, sin = np.cos(transform.rotation), np.sin(transform.rotation)
    matrix = np.eye(3)
    matrix[:2, :2] = np.array([[cos, sin], [-sin, cos]]) * transform.scale
    matrix[:2, 2] = transform.offset
    return tuple((_FLIP_V @ matrix @ _FLIP_V)[:2].ravel())
