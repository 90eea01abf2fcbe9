"""The visual scene of a COLLADA file, before any animation."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from collada import controller, scene

from render.meshes.formats.collada.document import Document
from render.meshes.formats.collada.materials import read_material
from render.meshes.formats.text import numbers
from render.meshes.materials import Material, paint, with_vertex_colours
from render.meshes.mesh import Axis
from render.meshes.polygons import Parts, Polygons, UnreadableError, check_placement_count, join, take, transformed
from render.meshes.resources import Resources
from render.meshes.skinning import skinned

_UP_AXES: dict[str, Axis] = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}


@dataclass
class _Placed:
    """A node or an instance, with where it is and the ids of the nodes that lead to it."""

    item: Any
    transform: np.ndarray
    path: tuple[str, ...]


def read_collada(data: bytes, resources: Resources) -> list[Polygons]:
    document = Document(data)
    unit = document.root.find("asset/unit")
    metres = 1.0 if unit is None else float(unit.get("meter", "1").replace(",", "."))
    resources.unit_mm = 1000 * metres if 0 < metres < np.inf else None
    resources.up_axis = _UP_AXES.get(document.root.findtext("asset/up_axis", "").strip())
    return _Scene(document, resources).parts()


class _Scene:
    def __init__(self, document: Document, resources: Resources) -> None:
        self.document = document
        self.resources = resources
        self.file = document.geometry()
        self._primitives = cache(self._read_primitives)
        self._positions = cache(_positions)

    def parts(self) -> list[Polygons]:
        visual_scene = self.file.scene or next(iter(self.file.scenes), None)
        if visual_scene is None:
            return [piece for geometry in self.file.geometries for piece in self._primitives(geometry, None)]
        placed = _flattened(visual_scene.nodes)
        shape = cache(lambda geometry, binding: join(self._primitives(geometry, binding)))
        parts = Parts()
        for each in placed:
            if isinstance(each.item, scene.GeometryNode):
                parts.add(shape(each.item.geometry, each.item.xmlnode.get("binding")).placed(each.transform))
            elif isinstance(each.item, scene.ControllerNode):
                parts.add(self._deformed(each, placed))
        return parts

    def _deformed(self, instance: _Placed, placed: list[_Placed]) -> Polygons:
        """The mesh of a morph at its default weights, or of a skin where its joints put it."""
        deformer = instance.item.controller
        skin = deformer if isinstance(deformer, controller.Skin) else None
        morph = deformer
        if skin is not None:
            written = self.document.find("controller", skin.id)
            source = "" if written is None else written.find("skin").get("source", "")  # type: ignore[union-attr]
            morph = self.file.controllers.get(source.removeprefix("#"))
        geometry = morph.source_geometry if skin is None else skin.geometry
        pieces = self._primitives(geometry, instance.item.xmlnode.get("binding"))
        if not pieces:
            return join([])
        vertices = pieces[0].vertices if morph is None else _morphed(morph)
        if skin is None:
            return join([replace(piece, vertices=vertices) for piece in pieces]).placed(instance.transform)

        vertices = transformed(vertices, skin.bind_shape_matrix)
        posed = transformed(vertices, instance.transform)
        joints = _joint_transforms(skin, instance, placed)
        if joints is not None:
            if self.document.is_by_blender:  # It gives the bind shape in the frame of the skeleton, not of the scene.
                vertices = posed
            vertex_of = np.repeat(np.arange(len(skin.vcounts)), skin.vcounts)
            joint_of = np.concatenate(skin.joint_index)
            weights = take(skin.weights.data.ravel(), np.concatenate(skin.weight_index), "weight")
            joint_of[joint_of == -1] = len(joints)  # That is the mesh itself.
            moved = skinned(vertices, np.array([*joints, instance.transform]), vertex_of, joint_of, weights)
            posed = np.where(np.isnan(moved), posed, moved)
        return join([replace(piece, vertices=posed) for piece in pieces])

    def _read_primitives(self, geometry: Any, binding: str | None) -> list[Polygons]:
        instances = [] if binding is None else self.document.bindings[int(binding)].iter("instance_material")
        materials = {each.get("symbol"): read_material(self.document, each) for each in instances}
        only_one = next(iter(materials.values())) if len(materials) == 1 else None
        return [self._polygons(geometry, each, materials.get(each.material, only_one)) for each in geometry.primitives]

    def _polygons(self, geometry: Any, primitive: Any, material: Material | None) -> Polygons:
        index = primitive.index.reshape(-1, primitive.nindices)
        sizes = getattr(primitive, "vcounts", np.full(len(index) // 3, 3))
        if sizes.sum() != len(index):
            raise UnreadableError("its faces do not have as many corners as they announce")
        part = Polygons(self._positions(geometry), primitive.vertex_index.ravel(), sizes)

        def at_corners(semantic: str, wanted_set: str = "") -> np.ndarray | None:
            inputs = [(name, offset, source) for offset, _, _, name, source in primitive.sources.get(semantic, [])]
            if not inputs:
                return None
            _, offset, source = next((each for each in inputs if each[0] == wanted_set), inputs[0])
            return take(source.data, index[:, offset], semantic.lower()).astype(np.float64)

        def corner_uv(name: str) -> np.ndarray | None:
            uv = at_corners("TEXCOORD", name)
            return None if uv is None else uv[:, :2]

        materials, own = with_vertex_colours([material] if material else [], at_corners("COLOR"))
        if materials:
            paint(part, materials, np.zeros(len(sizes), int), corner_uv, self.resources, own)
        return part


def _flattened(roots: list[Any]) -> list[_Placed]:
    placed = [_Placed(node, node.matrix.astype(np.float64), (node.id,)) for node in roots]
    for parent in placed:  # The list grows as children are found.
        check_placement_count(len(placed))
        for child in getattr(parent.item, "children", []):
            if isinstance(child, scene.Node):
                placed.append(_Placed(child, parent.transform @ child.matrix, (*parent.path, child.id)))
            else:
                placed.append(_Placed(child, parent.transform, parent.path))
    return placed


def _positions(geometry: Any) -> np.ndarray:
    """They are read again, as pycollada's single precision is too coarse for a model far from the origin."""
    vertices = next(each for each in geometry.sourceById.values() if isinstance(each, dict))
    source = vertices["POSITION"]
    return numbers(source.xmlnode.findtext("{*}float_array")).reshape(len(source.data), -1)


def _morphed(morph: Any) -> np.ndarray:
    base = _positions(morph.source_geometry)
    is_relative = morph.xmlnode.find("{*}morph").get("method") == "RELATIVE"
    vertices = base.copy()
    for target, weight in morph.target_list:
        if weight:
            vertices += weight * (_positions(target) if is_relative else _positions(target) - base)
    return vertices


def _joint_transforms(skin: Any, instance: _Placed, placed: list[_Placed]) -> list[np.ndarray] | None:
    """What each joint does to the bound mesh; None if the scene lacks some of the joints."""
    skeletons = {(each.text or "").strip().removeprefix("#") for each in instance.item.xmlnode.findall("{*}skeleton")}
    nodes = [each for each in placed if isinstance(each.item, scene.Node)]
    in_skeleton = [each for each in nodes if skeletons.intersection(each.path)]
    # A joint is named by its sid within the skeleton, or else by its id. Later entries win.
    by_name = {each.item.id: each for each in nodes}
    by_name |= {each.item.xmlnode.get("sid"): each for each in [*reversed(nodes), *reversed(in_skeleton)]}
    names = [str(name) for name in skin.weight_joints.data.ravel()]
    if not all(name in by_name for name in names):
        return None
    inverse_binds = skin.sourcebyid[skin.joint_matrix_source].data.reshape(-1, 4, 4)
    return [by_name[name].transform @ inverse for name, inverse in zip(names, inverse_binds, strict=True)]
