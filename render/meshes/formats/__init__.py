"""A reader for each format. Each turns a file's bytes into polygons, and is imported only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from render.meshes.polygons import Polygons
from render.meshes.resources import Resources

Reader = Callable[[bytes, Resources], list[Polygons]]


@dataclass(frozen=True)
class Format:
    module: str
    function: str
    native: bool = False
    """Its library is native code, which a damaged file could crash."""
    native_if: tuple[bytes, ...] = ()
    """Native code reads only the files that hold one of these."""
    optional: tuple[str, str] | None = None
    """The module and the package of a library that is not installed by default."""

    def reader(self) -> Reader:
        return getattr(import_module(f"{__name__}.{self.module}"), self.function)

    def needs_isolation(self, data: bytes) -> bool:
        return self.native or any(mark in data for mark in self.native_if)


_GLTF = Format("gltf.scene", "read_gltf", native_if=(b"KHR_draco_mesh_compression", b"_meshopt_compression"))
_STEP = Format("step", "read_step", native=True)
_COLLADA = Format("collada.scene", "read_collada")
_USD = Format("usd.stage", "read_usd", native=True, optional=("pxr", "usd-core"))
FORMATS = {
    ".obj": Format("obj", "read_obj"),
    ".ply": Format("ply", "read_ply"),
    ".stl": Format("stl", "read_stl"),
    ".off": Format("off", "read_off"),
    ".gltf": _GLTF,
    ".glb": _GLTF,
    ".3mf": Format("threemf.build", "read_3mf"),
    ".step": _STEP,
    ".stp": _STEP,
    ".dae": _COLLADA,
    ".zae": _COLLADA,
    ".fbx": Format("fbx", "read_fbx", native=True),
    ".usd": _USD,
    ".usda": _USD,
    ".usdc": _USD,
    ".usdz": _USD,
}

_CAD = (
    "catpart catproduct dwg dxf f3d f3z fcstd iam ifc iges igs ipt jt par prt sat sldasm sldprt x_b x_t 3dm brep scad"
)
_GRAPHICS = "3ds abc amf blend c4d drc lwo ma max mb skp vrm vrml vtk vtp wrl x3d ztl"
OTHER_CAD_SUFFIXES = {f".{ending}" for ending in _CAD.split()}
OTHER_MODEL_SUFFIXES = OTHER_CAD_SUFFIXES | {f".{ending}" for ending in _GRAPHICS.split()}
"""Files that hold models but cannot be read."""
