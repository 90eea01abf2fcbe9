"""USD's meshes and simple solids, each in its own frame."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from pxr import Sdf, UsdGeom, UsdShade

from render.meshes.formats.usd.materials import TIME, Surface
from render.meshes.materials import GREY, WHITE, Material, paint, to_linear
from render.meshes.polygons import Polygons, UnreadableError, check_face_count, take
from render.meshes.resources import Resources

_ROUND_SEGMENTS = 96
_Z_TO_AXIS = {"X": [2, 0, 1], "Y": [1, 2, 0], "Z": [0, 1, 2]}
_UV_TYPES = (Sdf.ValueTypeNames.TexCoord2fArray, Sdf.ValueTypeNames.Float2Array)
_WITHOUT_SURFACE = ("Points", "BasisCurves", "NurbsCurves", "HermiteCurves")


class Shapes:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._materials: dict[str, Material] = {}

    def read(self, prim: Any) -> Polygons | None:
        """None for points and curves."""
        kind = prim.GetTypeName()
        if kind in _WITHOUT_SURFACE:
            return None
        part = _mesh(UsdGeom.Mesh(prim)) if kind == "Mesh" else _solid(prim)
        if not len(part.sizes):
            return part
        self._paint(part, prim)
        if holes := kind == "Mesh" and UsdGeom.Mesh(prim).GetHoleIndicesAttr().Get(TIME):
            part = part.only(~np.isin(np.arange(len(part.sizes)), holes))
        is_left_handed = UsdGeom.Gprim(prim).GetOrientationAttr().Get() == UsdGeom.Tokens.leftHanded
        return part.reversed() if is_left_handed else part

    def _paint(self, part: Polygons, prim: Any) -> None:
        subsets = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
        slot_of = np.zeros(len(part.sizes), np.int64)
        for slot, subset in enumerate(subsets, 1):
            slot_of[np.array(subset.GetIndicesAttr().Get(TIME) or [], np.int64)] = slot
        surfaces = [_bound_surface(each) for each in [prim, *(subset.GetPrim() for subset in subsets)]]
        primvars = UsdGeom.PrimvarsAPI(prim)

        def named(name: str | None) -> np.ndarray | None:
            return _at_corners(primvars.FindPrimvarWithInheritance(name), part) if name else None

        @cache
        def corner_uv(name: str) -> np.ndarray | None:
            others = [each.GetPrimvarName() for each in primvars.GetPrimvars() if each.GetTypeName() in _UV_TYPES]
            return next((uv[:, :2] for each in [name, "st", *others] if (uv := named(each)) is not None), None)

        if not any(surfaces) and named("displayColor") is None:
            return
        own = np.ones((len(part.corners), 4))
        materials = []
        for slot, surface in enumerate(surfaces):
            corners = np.repeat(slot_of == slot, part.sizes)
            colours = named("displayColor" if surface is None else surface.colour_primvar())
            if colours is not None:
                own[corners, :3] = colours[corners, :3]
            if surface is not None:
                materials.append(self._material(surface))
                continue
            if (opacity := named("displayOpacity")) is not None:
                own[corners, 3] = opacity[corners, 0]
            materials.append(Material(tuple(to_linear(np.array(GREY))) if colours is None else WHITE, linear=True))
        paint(part, materials, slot_of, corner_uv, self.resources, own)

    def _material(self, surface: Surface) -> Material:
        path = str(surface.shader.GetPath())
        if path not in self._materials:
            self._materials[path] = surface.material()
        return self._materials[path]


def _bound_surface(prim: Any) -> Surface | None:
    binding = UsdShade.MaterialBindingAPI(prim)
    for purpose in (UsdShade.Tokens.preview, UsdShade.Tokens.full):
        material, _ = binding.ComputeBoundMaterial(purpose)
        if material:
            return Surface.of(material)
    return None


def _mesh(mesh: Any) -> Polygons:
    """A subdivision surface is taken as its polygons."""
    attributes = mesh.GetPointsAttr(), mesh.GetFaceVertexIndicesAttr(), mesh.GetFaceVertexCountsAttr()
    points, corners, sizes = (attribute.Get(TIME) or [] for attribute in attributes)
    part = Polygons(np.array(points, np.float64).reshape(-1, 3), np.array(corners, np.int64), np.array(sizes, np.int64))
    check_face_count(part.triangle_count)
    if part.sizes.sum() != len(part.corners):
        raise UnreadableError(f"the faces of {mesh.GetPath()} do not have as many corners as they announce")
    return part


def _solid(prim: Any) -> Polygons:
    from trimesh import creation

    def value(name: str) -> Any:
        return prim.GetAttribute(name).Get(TIME)

    match prim.GetTypeName():
        case "Cube":
            solid = creation.box([value("size")] * 3)
        case "Sphere":
            solid = creation.icosphere(4, value("radius"))
        case "Cylinder":
            solid = creation.cylinder(value("radius"), value("height"), _ROUND_SEGMENTS)
        case "Cone":
            solid = creation.cone(value("radius"), value("height"), _ROUND_SEGMENTS)
            solid.apply_translation((0, 0, -value("height") / 2))
        case "Capsule":
            solid = creation.capsule(value("height"), value("radius"), (_ROUND_SEGMENTS // 2, _ROUND_SEGMENTS))
        case "Plane":
            extent = (value("width"), value("length")) if value("axis") == "Z" else (value("length"), value("width"))
            corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (*extent, 0) / 2
            return Polygons(corners[:, _Z_TO_AXIS[value("axis")]], np.arange(4), np.array([4]))
        case kind:
            raise UnreadableError(f"{prim.GetPath()} is a {kind}, which is not supported; convert it to a mesh")
    part = Polygons.of_triangles(np.array(solid.vertices), np.array(solid.faces))
    axis = value("axis") if prim.HasAttribute("axis") else "Z"
    return replace(part, vertices=part.vertices[:, _Z_TO_AXIS[axis]])


def _at_corners(primvar: Any, part: Polygons) -> np.ndarray | None:
    """A primvar's values (corners, columns), or None if it has none."""
    flat = primvar.ComputeFlattened(TIME) if primvar else None
    if flat is None or not np.size(flat):
        return None
    values = np.array(flat, np.float64)
    values = values.reshape(len(values) if primvar.GetTypeName().isArray else 1, -1)
    match primvar.GetInterpolation():
        case UsdGeom.Tokens.constant:
            index = np.zeros(len(part.corners), np.int64)
        case UsdGeom.Tokens.uniform:
            index = np.repeat(np.arange(len(part.sizes)), part.sizes)
        case UsdGeom.Tokens.faceVarying:
            index = np.arange(len(part.corners))
        case _:
            index = part.corners
    return take(values, index, f"value of {primvar.GetPrimvarName()}")
