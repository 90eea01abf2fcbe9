"""FBX."""

import base64

import numpy as np
import pytest

from mesh_files import (
    BLUE,
    GREEN,
    RED,
    above_and_below,
    bounds,
    colour_near,
    load,
    opacity_near,
    png,
    volume,
)
from posecore import PosewrightError
from support import BOX_CORNERS, BOX_QUADS


def array(name, values):
    return f"{name}: *{np.size(values)} {{\na: {','.join(map(str, np.ravel(values)))}\n}}\n"


def properties(values):
    lines = [f'P: "{name}", "", "", "A",{",".join(map(str, np.ravel(value)))}\n' for name, value in values.items()]
    return f"Properties70: {{\n{''.join(lines)}}}\n"


def thing(kind, key, subtype="", body="", **values):
    named = {name.replace("_", " "): value for name, value in values.items()}
    return f'{kind}: {key}, "{kind}::{key}", "{subtype}" {{\n{properties(named)}{body}}}\n'


def geometry(key, vertices, faces, material_of=(0,)):
    """Its u and v are x and y. The last corner of a polygon is written as its complement."""
    corners = [[*face[:-1], ~face[-1]] for face in faces]
    uv = 'MappingInformationType: "ByVertice"\nReferenceInformationType: "Direct"\n'
    uv += array("UV", np.asarray(vertices)[:, :2])
    slots = 'MappingInformationType: "ByPolygon"\nReferenceInformationType: "IndexToDirect"\n'
    slots += array("Materials", np.resize(material_of, len(faces)))
    body = array("Vertices", vertices) + array("PolygonVertexIndex", corners)
    return thing(
        "Geometry", key, "Mesh", f"{body}LayerElementUV: 0 {{\n{uv}}}\nLayerElementMaterial: 0 {{\n{slots}}}\n"
    )


def fbx(objects, links, creator="FBX SDK", **settings):
    """A link is a child, its parent and perhaps the parent's property."""
    lines = [f'C: "OO",{a},{b}\n' if not to else f'C: "OP",{a},{b}, "{to[0]}"\n' for a, b, *to in links]
    return (
        f'; FBX 7.4.0 project file\nFBXHeaderExtension: {{\nFBXVersion: 7400\nCreator: "{creator}"\n}}\n'
        f"GlobalSettings: {{\n{properties(settings)}}}\nObjects: {{\n{''.join(objects)}}}\n"
        f"Connections: {{\n{''.join(lines)}}}\n"
    )


def test_instances_materials_unit_and_up_axis(tmp_path):
    objects = [
        geometry(1, BOX_CORNERS, BOX_QUADS, [1, 0, 0, 0, 0, 0]),
        thing("Model", 2, "Mesh"),
        thing("Model", 3, "Null", Lcl_Translation=(10, 0, 0)),
        thing("Model", 4, "Mesh", Lcl_Scaling=(-1, 1, 1), GeometricTranslation=(0, 0, 1)),
        thing("Model", 5, "Mesh", Lcl_Scaling=(50, 50, 50), Visibility=0),
        thing("Material", 6, DiffuseColor=(1, 0, 0), TransparencyFactor=1, TransparentColor=(0, 0, 0)),
        thing("Material", 7, DiffuseColor=(0, 0, 1), Opacity=0.4),
    ]
    nodes = [(2, 0), (3, 0), (4, 3), (5, 0), (1, 2), (1, 4), (1, 5)]
    axes = {"UpAxis": 2, "UpAxisSign": 1, "FrontAxis": 1, "FrontAxisSign": -1, "CoordAxis": 0, "CoordAxisSign": 1}
    text = fbx(objects, [*nodes, (6, 2), (7, 2), (7, 4), (6, 4)], UnitScaleFactor=2.54, **axes)
    mesh = load(tmp_path, "a.fbx", text)
    assert bounds(mesh) == [[0, 0, 0], [10, 2, 4]]
    assert volume(mesh) == pytest.approx(12)
    assert (mesh.unit_mm, mesh.up_axis) == (25.4, "z")
    sides = [(0, 1, 1.5), (1, 1, 1.5), (10, 1, 2.5), (9, 1, 2.5)]
    assert [colour_near(mesh, side) for side in sides] == [BLUE, RED, RED, BLUE]
    assert [opacity_near(mesh, side) for side in sides] == [0.4, 1, 1, 0.4]


@pytest.mark.parametrize(("creator", "scale"), [("FBX SDK", -0.5), ("Blender (stable FBX IO) - 4.2.0 - 5.12.3", -2)])
def test_an_embedded_texture_with_alpha_and_a_transform(tmp_path, creator, scale):
    picture = base64.b64encode(png(*[[(*RED, 255)]] * 2, [(*RED, 0)], [(*GREEN, 255)])).decode()
    name = 'RelativeFilename: "x\\t.png"\n'
    objects = [
        geometry(1, [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], [(0, 1, 2, 3)]),
        thing("Model", 2, "Mesh"),
        thing("Material", 3, DiffuseColor=(0, 0, 0)),
        thing("Texture", 4, body=name, Scaling=(1, scale, 1), Translation=(0, 0.5, 0)),
        thing("Video", 5, "Clip", f'{name}Content: , "{picture}"\n'),
    ]
    links = [(2, 0), (1, 2), (3, 2), (4, 3, "DiffuseColor"), (4, 3, "TransparentColor"), (5, 4)]
    mesh = load(tmp_path, "a.fbx", fbx(objects, links, creator))
    assert above_and_below(mesh) == (GREEN, RED)
    assert above_and_below(mesh, opacity_near) == (1, 0)


def test_a_skin_follows_its_joint(tmp_path):
    cluster = array("Indexes", range(8)) + array("Weights", [1] * 8)
    objects = [
        geometry(1, BOX_CORNERS, BOX_QUADS),
        thing("Model", 2, "Mesh"),
        thing("Model", 3, "LimbNode", Lcl_Translation=(0, 0, 5)),
        thing("Deformer", 4, "Skin"),
        thing("Deformer", 5, "Cluster", cluster + array("Transform", np.eye(4)) + array("TransformLink", np.eye(4))),
    ]
    mesh = load(tmp_path, "a.fbx", fbx(objects, [(2, 0), (3, 0), (1, 2), (4, 1), (5, 4), (3, 5)]))
    assert bounds(mesh) == [[0, 0, 5], [1, 2, 8]]


def test_a_cut_file_is_refused(tmp_path):
    text = fbx([geometry(1, BOX_CORNERS, BOX_QUADS), thing("Model", 2, "Mesh")], [(2, 0), (1, 2)])
    with pytest.raises(PosewrightError, match=r"a\.fbx.*cut short"):
        load(tmp_path, "a.fbx", text[:400])
