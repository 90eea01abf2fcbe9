"""FBX, text or binary, through ufbx."""

from itertools import chain
from typing import Any

import numpy as np
import ufbx

from render.meshes.materials import (
    BLACK,
    WHITE,
    Colour,
    Map,
    Material,
    OpacityMap,
    Placement,
    opacity_map_of,
    paint,
    with_vertex_colours,
)
from render.meshes.mesh import Axis, Wrap
from render.meshes.polygons import Parts, Polygons, UnreadableError, check_face_count, take
from render.meshes.resources import Picture, Resources
from render.meshes.triangulation import ragged_index

_AXES: dict[int, Axis] = {0: "x", 1: "-x", 2: "y", 3: "-y", 4: "z", 5: "-z"}
_BY_BLENDER = (ufbx.Exporter.BLENDER_BINARY, ufbx.Exporter.BLENDER_ASCII)
_LEGACY_SHADERS = (ufbx.ShaderType.UNKNOWN, ufbx.ShaderType.FBX_LAMBERT, ufbx.ShaderType.FBX_PHONG)
_KEPT: list[Any] = []
"""The binding does not count the references that its lists hand out, so letting go of one frees an object that is in
use. They are all kept here. The process reads only one file, and is then ended without tidying up."""


def read_fbx(data: bytes, resources: Resources) -> list[Polygons]:
    try:
        scene = ufbx.load_memory(
            data,
            file_format=ufbx.FileFormat.FBX,
            ignore_animation=True,
            evaluate_skinning=True,
            use_blender_pbr_material=True,
            index_error_handling=ufbx.IndexErrorHandling.ABORT_LOADING,
        )
    except ufbx.UfbxError as error:
        raise UnreadableError(f"it is malformed or cut short ({error})") from error
    _KEPT.append(scene)
    if len(scene.nurbs_surfaces):
        raise UnreadableError("it has NURBS surfaces; export it again with them converted to polygons")
    resources.unit_mm = round(1000 * scene.settings.unit_meters, 6) or None
    resources.up_axis = _AXES.get(scene.settings.axes.up)
    by_blender = scene.metadata.exporter in _BY_BLENDER
    materials = [_material(material, by_blender) for material in _elements(scene.materials)]

    shapes: dict[tuple[int, ...], Polygons] = {}
    parts = Parts()
    for node in _elements(scene.nodes):
        if node.mesh is None or not _is_shown(node, by_blender):
            continue
        slots = [material.typed_id for material in _elements(node.materials)]
        key = (node.mesh.typed_id, *slots)
        if key not in shapes:
            shapes[key] = _shape(node.mesh, [materials[slot] for slot in slots], resources)
        # A skinned mesh is where its joints put it, in the frame of the scene.
        parts.add(shapes[key].placed(_matrix(node.geometry_to_world)) if node.mesh.skinned_is_local else shapes[key])
    return parts


def _elements(values: Any) -> list[Any]:
    """The only safe way to take nodes, materials or textures out of one of the binding's lists."""
    elements = list(values)
    _KEPT.append(elements)
    return elements


def _is_shown(node: Any, by_blender: bool) -> bool:
    """Of the levels of detail in a group, only the first, which is the finest, is shown."""
    if by_blender:  # There, the children of a hidden object still show, as a mesh does under its hidden skeleton.
        return node.visible
    while node.parent is not None:
        is_level = node.parent.attrib_type == ufbx.ElementType.LOD_GROUP
        if not node.visible or (is_level and _elements(node.parent.children)[0].typed_id != node.typed_id):
            return False
        node = node.parent
    return True


def _matrix(columns: Any) -> np.ndarray:
    return np.vstack([np.array(columns).T, (0, 0, 0, 1)])


def _rows(values: Any, columns: int, dtype: type = np.float64) -> np.ndarray:
    return np.fromiter(chain.from_iterable(values), dtype, columns * len(values)).reshape(-1, columns)


def _indices(values: Any) -> np.ndarray:
    return np.fromiter(values, np.int64, len(values))


def _shape(mesh: Any, materials: list[Material], resources: Resources) -> Polygons:
    check_face_count(mesh.num_triangles)
    starts, sizes = _rows(mesh.faces, 2, np.int64).T
    corners = ragged_index(starts, sizes)
    positions = mesh.skinned_position
    part = Polygons(_rows(positions.values, 3), _indices(positions.indices)[corners], sizes)

    def at_corners(attribute: Any, columns: int) -> np.ndarray | None:
        if not attribute.exists:
            return None
        return take(_rows(attribute.values, columns), _indices(attribute.indices)[corners], "value")

    uv_sets: dict[str, np.ndarray | None] = {}

    def corner_uv(name: str) -> np.ndarray | None:
        if name not in uv_sets:
            named = (each.vertex_uv for each in mesh.uv_sets if each.name == name)
            uv_sets[name] = at_corners(next(named, mesh.vertex_uv), 2)
        return uv_sets[name]

    materials, own = with_vertex_colours(materials, at_corners(mesh.vertex_color, 4))
    if materials:
        material_of = _indices(mesh.face_material) if len(mesh.face_material) else np.zeros(len(sizes), np.int64)
        paint(part, materials, material_of.clip(0, len(materials) - 1), corner_uv, resources, own)
    return part.only(_indices(mesh.face_hole) == 0) if len(mesh.face_hole) else part


def _material(material: Any, by_blender: bool) -> Material:
    """ufbx gives the shaders of Maya, 3ds Max, Blender and others one set of names."""
    maps = material.pbr
    colour_map, emission_map = _map(maps.base_color, by_blender), _map(maps.emission_color, by_blender)
    emission = WHITE if emission_map else _colour(maps.emission_color) or BLACK
    strength = maps.emission_factor.value_vec4.x if maps.emission_factor.has_value else 1.0
    opacity, opacity_map = _opacity(material, colour_map, by_blender)
    # The diffuse factor says how much light the surface gives back, and is no part of its colour.
    return Material(
        colour=_colour(maps.base_color) or Material.colour,
        colour_map=colour_map,
        emission=tuple(strength * value for value in emission),
        emission_map=emission_map,
        opacity=opacity,
        opacity_map=opacity_map,
        linear=by_blender,
    )


def _opacity(material: Any, colour_map: Map | None, by_blender: bool) -> tuple[float, OpacityMap | None]:
    opacity, legacy = material.pbr.opacity, material.fbx
    for slot in (opacity, legacy.transparency_color, legacy.transparency_factor):
        if picture_map := _map(slot, by_blender):
            return 1.0, opacity_map_of(picture_map, colour_map)
    if material.shader_type not in _LEGACY_SHADERS and opacity.has_value:
        return opacity.value_vec4.x, None
    for each in material.props.props:
        if each.name == "Opacity":
            return each.value_vec4.x, None
    # Exporters put the transparency into either of the two, and 1 into the other. Some write 1 into both for none.
    transparency = legacy.transparency_factor.value_vec4.x * float(np.mean(_colour(legacy.transparency_color) or WHITE))
    return 1 - transparency if transparency < 1 else 1.0, None


def _colour(slot: Any) -> Colour | None:
    return tuple(slot.value_vec4[:3]) if slot.has_value else None


def _map(slot: Any, by_blender: bool) -> Map | None:
    """Of a layered texture or a shader's graph, the first file."""
    if slot.texture is None or not slot.texture_enabled or not len(slot.texture.file_textures):
        return None
    texture = _elements(slot.texture.file_textures)[0]
    name = texture.relative_filename or texture.absolute_filename or texture.filename
    along_u, along_v = (
        Wrap.CLAMP if mode == ufbx.WrapMode.CLAMP else Wrap.REPEAT for mode in (texture.wrap_u, texture.wrap_v)
    )
    matrix = _matrix(texture.texture_to_uv)[:2, [0, 1, 3]]
    if by_blender:  # It writes the size of a tile, where others write the number of tiles.
        matrix[:, :2] /= np.square(matrix[:, :2]).sum(0)
    placement = Placement(texture.uv_set, tuple(matrix.ravel()), (along_u, along_v))
    return Map(Picture(name or texture.name, texture.content or None), placement)
