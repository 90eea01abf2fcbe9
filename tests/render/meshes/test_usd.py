"""USD."""

import numpy as np
import pytest

from mesh_files import CLEAR_ABOVE_GREEN, GREEN, RED, above_and_below, bounds, colour_near, load, opacity_near, volume
from posecore import PosewrightError
from render import load_mesh
from support import BOX_CORNERS, BOX_QUADS

Sdf = pytest.importorskip("pxr.Sdf")
UsdUtils = pytest.importorskip("pxr.UsdUtils")

BOX = f"""
    point3f[] points = {[tuple(corner) for corner in BOX_CORNERS.tolist()]}
    int[] faceVertexCounts = {[4] * 6}
    int[] faceVertexIndices = {np.ravel(BOX_QUADS).tolist()}
"""
TEXTURED = """#usda 1.0
def Mesh "square" (prepend apiSchemas = ["MaterialBindingAPI"]) {
    point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1)]
    int[] faceVertexCounts = [4, 3]
    int[] faceVertexIndices = [0, 1, 2, 3, 4, 5, 6]
    texCoord2f[] primvars:map = [(0, 0), (0, 0.5)] (interpolation = "faceVarying")
    int[] primvars:map:indices = [0, 0, 1, 1, 0, 0, 0]
    rel material:binding = </leaf>
    def GeomSubset "lid" (prepend apiSchemas = ["MaterialBindingAPI"]) {
        uniform token elementType = "face"
        uniform token familyName = "materialBind"
        int[] indices = [1]
        rel material:binding = </glass>
    }
}
def Material "glass" {
    token outputs:surface.connect = </glass/surface.outputs:surface>
    color3f inputs:tint = (0.216, 0, 1)
    def Shader "surface" {
        uniform token info:id = "UsdPreviewSurface"
        color3f inputs:diffuseColor.connect = </glass.inputs:tint>
        float inputs:opacity = 0.4
        token outputs:surface
    }
}
def Material "leaf" {
    token outputs:surface.connect = </leaf/surface.outputs:surface>
    def Shader "surface" {
        uniform token info:id = "UsdPreviewSurface"
        color3f inputs:diffuseColor.connect = </leaf/texture.outputs:rgb>
        float inputs:opacity.connect = </leaf/texture.outputs:a>
        float inputs:opacityThreshold = 0.5
        token outputs:surface
    }
    def Shader "texture" {
        uniform token info:id = "UsdUVTexture"
        asset inputs:file = @t.png@
        token inputs:wrapT = "mirror"
        float2 inputs:st.connect = </leaf/transform.outputs:result>
        float3 outputs:rgb
        float outputs:a
    }
    def Shader "transform" {
        uniform token info:id = "UsdTransform2d"
        float2 inputs:in.connect = </leaf/reader.outputs:result>
        float2 inputs:scale = (1, 2)
        float2 inputs:translation = (0, 1)
        float2 outputs:result
    }
    def Shader "reader" {
        uniform token info:id = "UsdPrimvarReader_float2"
        string inputs:varname = "map"
        float2 outputs:result
    }
}
"""


def test_references_instances_unit_and_up_axis(tmp_path):
    part = f'def Xform "part" {{\ndef Mesh "box" {{{BOX}color3f[] primvars:displayColor = [(0, 0.216, 0)]\n}}\n}}'
    (tmp_path / "part.usda").write_text(f'#usda 1.0\n(defaultPrim = "part")\n{part}\n')
    text = """#usda 1.0
    (metersPerUnit = 0.01; upAxis = "Z")
    def Xform "mirrored" (instanceable = true; references = @part.usda@) {
        float3 xformOp:scale = (-1, 1, 1)
        uniform token[] xformOpOrder = ["xformOp:scale"]
    }
    def PointInstancer "row" {
        rel prototypes = </row/kept/part>
        int[] protoIndices = [0, 0, 0]
        point3f[] positions = [(5, 0, 0), (10, 0, 0), (99, 0, 0)]
        int64[] invisibleIds = [2]
        over "kept" {
            def "part" (references = @part.usda@) {}
        }
    }
    def Cube "hidden" {
        token visibility = "invisible"
    }
    def Sphere "collider" {
        uniform token purpose = "guide"
    }
    """
    mesh = load(tmp_path, "a.usda", text)
    assert bounds(mesh) == [[-1, 0, 0], [11, 2, 3]]
    assert volume(mesh) == pytest.approx(18)
    assert colour_near(mesh, (0, 0, 0)) == (0, 128, 0)
    assert (mesh.unit_mm, mesh.up_axis) == (10, "z")


def test_the_materials_of_a_package(tmp_path):
    (tmp_path / "a.usda").write_text(TEXTURED)
    (tmp_path / "t.png").write_bytes(CLEAR_ABOVE_GREEN)
    Sdf.Layer.FindOrOpen(str(tmp_path / "a.usda")).Export(str(tmp_path / "a.usdc"))
    UsdUtils.CreateNewUsdzPackage(str(tmp_path / "a.usdc"), str(tmp_path / "a.usdz"))
    (tmp_path / "t.png").unlink()
    mesh = load_mesh(tmp_path / "a.usdz")
    assert above_and_below(mesh) == (GREEN, RED)
    assert above_and_below(mesh, opacity_near) == (1, 0)
    assert (colour_near(mesh, (1, 0, 1)), opacity_near(mesh, (1, 0, 1))) == ((128, 0, 255), 0.4)
    assert (mesh.unit_mm, mesh.up_axis) == (None, None)


def test_simple_solids_lie_along_their_axes(tmp_path):
    text = """#usda 1.0
    def Cylinder "a" {
        double radius = 0.5
        double height = 10
        uniform token axis = "X"
    }
    def Cone "b" {
        double height = 6
        uniform token axis = "Y"
    }
    def Capsule "c" {
        double radius = 0.5
        double height = 3
    }
    """
    mesh = load(tmp_path, "a.usd", text)
    assert bounds(mesh) == [[-5, -3, -2], [5, 3, 2]]
    assert volume(mesh) == pytest.approx(np.pi * (2.5 + 2 + 0.75 + 1 / 6), 0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXTURED[:300], "cut short"),
        (f'#usda 1.0\ndef Mesh "a" {{{BOX}}}\ndef "b" (references = @gone.usda@) {{}}\n', "missing.*gone.usda"),
        ('#usda 1.0\ndef NurbsPatch "a" {}\n', "NurbsPatch"),
    ],
    ids=["cut", "reference", "nurbs"],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(PosewrightError, match=cause):
        load(tmp_path, "a.usda", content)
