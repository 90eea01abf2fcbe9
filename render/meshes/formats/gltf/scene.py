"""The default scene of a glTF file, as a viewer shows it before any animation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from trimesh import transformations
from trimesh.scene.transforms import SceneGraph
from trimesh.util import triangle_strips_to_faces

from render.meshes.formats.gltf import schema
from render.meshes.formats.gltf.container import Container, normalised
from render.meshes.formats.gltf.materials import has_alpha, read_material
from render.meshes.materials import Material, paint, to_srgb
from render.meshes.polygons import Parts, Polygons, UnreadableError, check_face_count, check_placement_count, join
from render.meshes.resources import Resources
from render.meshes.skinning import skinned

_SAME_PLACE = 1e-5
"""As a share of a mesh's size: what rounding in the matrices of a skin amounts to."""


def read_gltf(data: bytes, resources: Resources) -> list[Polygons]:
    resources.unit_mm = 1000.0
    return Scene(Container(data, resources)).parts()


@dataclass
class _Primitive:
    polygons: Polygons
    definition: schema.Primitive
    attribute: Callable[[str], np.ndarray | None]
    """The values of the attribute of that name."""


class Scene:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.document = container.document
        self._graph = SceneGraph()
        self._primitives = cache(self._read_primitives)
        self._shape = cache(self._read_shape)
        self._material = cache(self._read_material)

    def parts(self) -> list[Polygons]:
        parts = Parts()
        for index in self._link_nodes():
            node = self.document.nodes[index]
            if node.mesh is None:
                continue
            weights = tuple(node.weights or self.document.meshes[node.mesh].weights)
            transform = self._world_transform(index)
            if node.skin is not None:
                joints = self._joint_transforms(self.document.skins[node.skin])
                for primitive in self._primitives(node.mesh):
                    parts.add(_posed(self._morphed(primitive, weights), primitive, joints, transform))
            elif instancing := node.extension("EXT_mesh_gpu_instancing", schema.Instancing):
                shape, instances = self._shape(node.mesh, weights), self._instances(instancing)
                check_face_count(len(instances) * shape.triangle_count)
                for instance in instances:
                    parts.add(shape.placed(transform @ instance))
            else:
                parts.add(self._shape(node.mesh, weights).placed(transform))
        return parts

    def _link_nodes(self) -> list[int]:
        """Enter all nodes into the graph, and return those that show in the scene."""
        nodes = self.document.nodes
        check_placement_count(len(nodes))
        parents = {child: parent for parent, node in enumerate(nodes) for child in node.children}
        roots = [index for index in range(len(nodes)) if index not in parents]
        if self.document.scenes:
            in_scene = self.document.scenes[self.document.scene].nodes
            roots = [index for index in in_scene if parents.get(index) not in in_scene]

        shown, pending = [], list(dict.fromkeys(roots))
        seen = set()
        while pending:
            index = pending.pop()
            if index in seen:
                raise UnreadableError("a node has two parents, or contains itself")
            seen.add(index)
            visibility = nodes[index].extension("KHR_node_visibility", schema.Visibility)
            if visibility is None or visibility.visible:
                shown.append(index)
                pending += nodes[index].children
        for index in roots:
            parents.pop(index, None)
        for index, node in enumerate(nodes):
            parent = str(parents[index]) if index in parents else self._graph.base_frame
            self._graph.update(str(index), parent, matrix=_local_transform(node))
        return shown

    def _world_transform(self, node: int) -> np.ndarray:
        return self._graph.get(str(node))[0]

    def _joint_transforms(self, skin: schema.Skin) -> np.ndarray:
        transforms = np.array([self._world_transform(joint) for joint in skin.joints])
        if skin.inverse_bind_matrices is None:
            return transforms
        return transforms @ self.container.array(skin.inverse_bind_matrices).reshape(-1, 4, 4)[: len(transforms)].mT

    def _instances(self, instancing: schema.Instancing) -> list[np.ndarray]:
        arrays = {name: self.container.array(index) for name, index in instancing.attributes.items()}
        count = min(map(len, arrays.values()))
        check_placement_count(count)
        known = {name.lower(): arrays[name] for name in ("TRANSLATION", "ROTATION", "SCALE") if name in arrays}
        nodes = [schema.Node(**{name: values[row].tolist() for name, values in known.items()}) for row in range(count)]
        return [_local_transform(node) for node in nodes]

    def _read_shape(self, mesh: int, weights: tuple[float, ...]) -> Polygons:
        pieces = Parts()
        for primitive in self._primitives(mesh):
            pieces.add(self._morphed(primitive, weights))
        return join(pieces)

    def _morphed(self, primitive: _Primitive, weights: tuple[float, ...]) -> Polygons:
        vertices = primitive.polygons.vertices
        for weight, target in zip(weights, primitive.definition.targets, strict=False):
            if weight and "POSITION" in target:
                vertices = vertices + weight * self.container.array(target["POSITION"]).astype(np.float64)
        return replace(primitive.polygons, vertices=vertices)

    def _read_primitives(self, mesh: int) -> list[_Primitive]:
        definitions = [each for each in self.document.meshes[mesh].primitives if "POSITION" in each.attributes]
        accessors = self.document.accessors
        counted = [each.attributes["POSITION"] if each.indices is None else each.indices for each in definitions]
        check_face_count(sum(accessors[index].count for index in counted) // 3)
        return [self._read_primitive(definition) for definition in definitions]

    def _read_primitive(self, definition: schema.Primitive) -> _Primitive:
        unpacked, faces = self.container.draco_arrays(definition)

        def attribute(name: str) -> np.ndarray | None:
            if name in unpacked or name not in definition.attributes:
                return unpacked.get(name)
            return self.container.array(definition.attributes[name])

        vertices = np.asarray(attribute("POSITION"), np.float64)
        if faces is None:
            indices = (
                np.arange(len(vertices)) if definition.indices is None else self.container.array(definition.indices)
            )
            faces = _triangles(indices.ravel().astype(np.int64), definition.mode)
        primitive = _Primitive(Polygons.of_triangles(vertices, faces), definition, attribute)
        if len(faces):
            self._paint(primitive)
        return primitive

    def _read_material(self, index: int) -> Material:
        return read_material(self.document.materials[index], self.container)

    def _paint(self, primitive: _Primitive) -> None:
        part, material = primitive.polygons, primitive.definition.material
        own = primitive.attribute("COLOR_0")
        if own is not None:
            own = part.at_corners(normalised(own))
        if material is None:
            part.colours = None if own is None else to_srgb(own[:, :3])
            return
        if own is not None and not has_alpha(self.document.materials[material]):
            own = own[:, :3]

        def corner_uv(name: str) -> np.ndarray | None:
            uv = primitive.attribute(name)
            if uv is None:
                uv = primitive.attribute("TEXCOORD_0")
            if uv is None:
                return None
            uv = uv.astype(np.float32)
            return part.at_corners(np.column_stack([uv[:, 0], 1 - uv[:, 1]]))

        paint(
            part, [self._material(material)], np.zeros(len(part.sizes), int), corner_uv, self.container.resources, own
        )


def _triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    """Points and lines have none."""
    if mode == schema.TRIANGLES:
        if len(indices) % 3:
            raise UnreadableError("a mesh ends in the middle of a triangle")
        return indices.reshape(-1, 3)
    if mode == schema.TRIANGLE_STRIP and len(indices) >= 3:
        return triangle_strips_to_faces([indices])
    if mode == schema.TRIANGLE_FAN and len(indices) >= 3:
        return np.column_stack([indices[1:-1], indices[2:], np.full(len(indices) - 2, indices[0])])
    return np.empty((0, 3), np.int64)


def _local_transform(node: schema.Node) -> np.ndarray:
    matrix = np.eye(4) if node.matrix is None else np.reshape(node.matrix, (4, 4)).T
    if node.translation is not None:
        matrix = matrix @ transformations.translation_matrix(node.translation)
    if node.rotation is not None:
        x, y, z, w = node.rotation
        matrix = matrix @ transformations.quaternion_matrix([w, x, y, z])
    if node.scale is not None:
        matrix = matrix @ np.diag([*node.scale, 1.0])
    return matrix


def _posed(part: Polygons, primitive: _Primitive, joints: np.ndarray, node_transform: np.ndarray) -> Polygons:
    """A skinned primitive. Its joints place it; its own node places only the vertices that follow no joint."""
    joint_sets: list[np.ndarray] = []
    weight_sets: list[np.ndarray] = []
    while (joint_set := primitive.attribute(f"JOINTS_{len(joint_sets)}")) is not None:
        weight_sets.append(normalised(np.asarray(primitive.attribute(f"WEIGHTS_{len(joint_sets)}"))))
        joint_sets.append(joint_set.astype(np.int64))
    rigid = part.placed(node_transform)
    if not joint_sets or not len(part.vertices):
        return rigid
    joint_of, weights = np.hstack(joint_sets), np.hstack(weight_sets)
    vertex_of = np.repeat(np.arange(len(joint_of)), joint_of.shape[1])
    vertices = skinned(part.vertices, joints, vertex_of, joint_of.ravel(), weights.ravel())
    vertices = np.where(np.isnan(vertices), rigid.vertices, vertices)
    # In the usual case the joints put the mesh where its node does, and the node does so without their rounding.
    if np.abs(vertices - rigid.vertices).max() <= _SAME_PLACE * np.ptp(vertices, axis=0).max():
        return rigid
    posed = replace(part, vertices=vertices)
    return posed.reversed() if np.linalg.det(joints[joint_of.ravel()[weights.argmax()]]) < 0 else posed
