"""Mesh files as exporters write them."""

import base64
import csv
import io
import json
import struct
import zipfile

import DracoPy
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import nnls

from posecore import PosewrightError
from render import load_mesh
from render.meshes.bounds import diameter, enclosing_ball
from render.meshes.polygons import triangulate
from support import BOX_CORNERS, BOX_FACES, BOX_QUADS, obj_text, outside, rotations

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
BOX = obj_text()
VERTEX_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in BOX_CORNERS)
QUAD_LINES = "".join(f"4 {a} {b} {c} {d}\n" for a, b, c, d in BOX_QUADS)
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl a b\nf 1/1 2/2 3/3 4/4\n"


def load(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_mesh(folder / name)


def texture_bytes():
    """Red above blue."""
    file = io.BytesIO()
    Image.fromarray(np.array([[RED] * 2, [BLUE] * 2], np.uint8)).save(file, "PNG")
    return file.getvalue()


def colour_near(mesh, point):
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), 400 * len(mesh.faces))
    faces = np.arange(len(weights)) % len(mesh.faces)
    places = np.einsum("nk,nki->ni", weights, mesh.vertices[mesh.faces[faces]])
    return tuple(np.rint(255 * mesh.colours_at(faces, weights)[np.linalg.norm(places - point, axis=1).argmin()]))


def assert_red_above_blue(mesh):
    assert (colour_near(mesh, (0.5, 0.8, 0)), colour_near(mesh, (0.5, 0.2, 0))) == (RED, BLUE)


def ply_header(style, vertices, faces, vertex_extra="", face_extra="", comment=""):
    return (
        f"ply\nformat {style} 1.0\n{comment}element vertex {vertices}\nproperty float x\nproperty float y\n"
        f"property float z\n{vertex_extra}element face {faces}\nproperty list uchar int vertex_indices\n"
        f"{face_extra}end_header\n"
    )


def binary_ply(order, polygons, newline="\n"):
    style = {"<": "binary_little_endian", ">": "binary_big_endian"}[order]
    body = b"".join(struct.pack(f"{order}B{len(p)}i", len(p), *p) for p in polygons)
    header = ply_header(style, 8, len(polygons)).replace("\n", newline)
    return header.encode() + BOX_CORNERS.astype(f"{order}f4").tobytes() + body


def exported(kind):
    content = trimesh.Trimesh(BOX_CORNERS, BOX_FACES).export(file_type=kind)
    return content.encode() if isinstance(content, str) else content


def three_mf(resources, build='<item objectid="1"/>', unit="millimeter", **members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        relation = '<Relationship Target="/3D/a.model" Type="http://schemas.microsoft.com/x/3dmodel"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{relation}</Relationships>")
        model = f'<model unit="{unit}"><resources>{resources}</resources><build>{build}</build></model>'
        for name, content in {"3D/a.model": model, **members}.items():
            archive.writestr(name, content)
    return file.getvalue()


def object_xml(vertices=BOX_CORNERS, faces=BOX_FACES, attributes="", paint=lambda face: ""):
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}" {paint((a, b, c))}/>' for a, b, c in faces)
    mesh = f"<vertices>{points}</vertices><triangles>{triangles}</triangles>"
    return f'<object id="1" {attributes}><mesh>{mesh}</mesh></object>'


MIXED = [*BOX_QUADS[:2], *BOX_FACES[4:8].tolist(), *BOX_QUADS[4:]]
BOXES = {
    "plain.obj": BOX,
    "upper.OBJ": BOX,
    "bom.obj": "\ufeff" + BOX,
    "crlf.obj": BOX.replace("\n", "\r\n"),
    "cr.obj": BOX.replace("\n", "\r"),
    "spaces.obj": BOX.replace(" ", " \t ").replace("\n", "  \n\n  "),
    "comments.obj": b"# W\xfcrfel\n" + BOX.replace("\n", " # note\n").encode(),
    "continued.obj": BOX.replace("f 1 2 ", "f 1 \\\n2 "),
    "weights.obj": BOX.replace(".0\n", ".0 0.5\n"),
    "mixed_corners.obj": "vt 0 0\nvn 0 0 1\n" + BOX.replace("f 1 2 4 3", "f 1//1 2/1 4/1/1 3/"),
    "stray.obj": BOX + "v 500 500 nan\nl 1 9\np 9\n",
    "far.obj": obj_text(BOX_CORNERS + (5e5, 6e6, 100)),
    "plain.off": f"OFF\n8 6 0\n{VERTEX_LINES}{QUAD_LINES}",
    "modelnet.off": f"  OFF8 6 12 # note\n\n{VERTEX_LINES}{QUAD_LINES}",
    "text.ply": ply_header("ascii", 8, 6) + VERTEX_LINES + QUAD_LINES,
    "crlf.ply": binary_ply("<", BOX_FACES.tolist(), "\r\n"),
    "mixed.ply": binary_ply("<", MIXED),
    "big_endian.ply": binary_ply(">", MIXED[::-1][2:] + MIXED[-2:]),
    "binary.stl": exported("stl"),
    "solid_header.stl": b"solid box" + exported("stl")[9:],
    "text.STL": exported("stl_ascii").upper(),
    "box.glb": exported("glb"),
    "box.3mf": three_mf(object_xml()),
}


@pytest.mark.parametrize("name", BOXES)
def test_every_spelling_of_a_box_is_that_box(tmp_path, name):
    mesh = load(tmp_path, name, BOXES[name])
    assert len(mesh.faces) == 12
    assert mesh.face_areas.sum() == pytest.approx(22)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx([1, 2, 3])
    assert mesh.ball[1] == pytest.approx(np.sqrt(14) / 2)


@given(st.sampled_from(sorted(BOXES)), st.data())
def test_a_mangled_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, data):
    content = bytearray(BOXES[name].encode() if isinstance(BOXES[name], str) else BOXES[name])
    random = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    folder = tmp_path_factory.mktemp("mangled")
    for _ in range(12):
        at = random.integers(len(content))
        content[at : at + random.integers(3)] = random.choice([b"9", b"-", b" ", b"\n", b"/", b"\xff", b"1e99"])
        try:
            mesh = load(folder, name, bytes(content[: random.choice([at, len(content)])]))
        except PosewrightError as error:
            assert name in str(error)
        else:
            assert np.isfinite(mesh.vertices[mesh.faces]).all()


def test_negative_indices_count_back_from_the_face(tmp_path):
    backwards = [[index - 9 for index in quad] for quad in BOX_QUADS]
    mesh = load(
        tmp_path, "a.obj", "o a\n" + obj_text(BOX_CORNERS, backwards) + "o b\n" + obj_text(BOX_CORNERS * 2, backwards)
    )
    assert mesh.face_areas.sum() == pytest.approx(22 + 88)


@given(st.integers(4, 300), st.integers(0, 1000))
def test_a_concave_polygon_keeps_its_area(corners, seed):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.random.default_rng(seed).uniform(0.2, 1, corners)
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.zeros(corners)])
    turn = rotations(1, seed)[0]
    a, b, c = (points @ turn.T)[triangulate(points @ turn.T, np.array([corners]))[0].T]
    signed = np.cross(b - a, c - a) @ turn[:, 2] / 2
    assert signed.min() > -1e-12
    assert signed.sum() == pytest.approx((radii * np.roll(radii, 1)).sum() * np.sin(angles[1]) / 2)


@pytest.mark.parametrize(
    "name", ["Tex tures\\Skin.PNG", ".\\skin.png", "C:\\Users\\x\\skin.png", "-s 1 1 1 -bm 2 skin.png"]
)
def test_an_obj_texture_is_found_however_it_is_named(tmp_path, name):
    place = tmp_path / ("tex tures" if "tures" in name else "")
    place.mkdir(exist_ok=True)
    (place / "skin.png").write_bytes(texture_bytes())
    (tmp_path / "my file.mtl").write_text(f"newmtl a b\nKd 0 0 0\nmap_Kd {name}\n")
    assert_red_above_blue(load(tmp_path, "a.obj", "mtllib my file.mtl\n" + SQUARE))


def test_missing_files_are_named(tmp_path, capsys):
    (tmp_path / "a.mtl").write_text("newmtl a b\nKd 0 1 0\nmap_Kd gone.png\n")
    assert load(tmp_path, "a.obj", "mtllib old name.mtl\n" + SQUARE).missing == ["gone.png"]
    mesh = load(tmp_path, "c.obj", "mtllib a.mtl b.mtl\n" + SQUARE)
    assert sorted(mesh.missing) == ["b.mtl", "gone.png"]
    assert "gone.png, which is missing" in capsys.readouterr().err
    assert colour_near(mesh, (0, 0, 0)) == GREEN


def test_a_black_model_is_drawn_in_grey(tmp_path, capsys):
    (tmp_path / "a.mtl").write_text("newmtl a b\nKd 0 0 0\n")
    assert load(tmp_path, "a.obj", "mtllib a.mtl\n" + SQUARE).colours is None
    assert "drawn in grey" in capsys.readouterr().err


def test_a_16_bit_texture_is_scaled(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8080, np.uint16)).save(tmp_path / "t.png")
    (tmp_path / "a.mtl").write_text("newmtl a b\nmap_Kd t.png\n")
    assert colour_near(load(tmp_path, "a.obj", "mtllib a.mtl\n" + SQUARE), (0, 0, 0)) == (128, 128, 128)


BYTE_COLOURS = "property uchar red\nproperty uchar green\nproperty uchar blue\n"
POINTS = ["0 0 0", "1 0 0", "1 0.5 0", "0 0.5 0", "0 0.5 0", "1 0.5 0", "1 1 0", "0 1 0"]
STRIP_FACES = [(0, 1, 2), (0, 2, 3), (4, 5, 6), (4, 6, 7)]
STRIP_POINTS = [point.split() for point in POINTS]


def strip(blue, red, prefix=""):
    return "".join(f"{prefix}{point} {blue if index < 4 else red}\n" for index, point in enumerate(POINTS))


TWO_COLOURS = {
    "materials.obj": "mtllib m.mtl\n" + strip("", "", "v ") + "usemtl b\nf 1 2 3 4\nusemtl r\nf 5 6 7 8\n",
    "vertices.obj": strip("0 0 1", "1 0 0", "v ") + "f 1 2 3 4\nf 5 6 7 8\n",
    "bytes.obj": strip("0 0 255", "255 0 0", "v ") + "f 1 2 3 4\nf 5 6 7 8\n",
    "vertices.off": "COFF\n8 2 0\n" + strip("0 0 1.0 0.5", "1.0 0 0 0.5") + "4 0 1 2 3\n4 4 5 6 7\n",
    "faces.off": "OFF\n8 2 0\n" + strip("", "") + "4 0 1 2 3 0 0 255\n4 4 5 6 7 255 0 0\n",
    "bytes.ply": ply_header("ascii", 8, 2, BYTE_COLOURS) + strip("0 0 255", "255 0 0") + "4 0 1 2 3\n4 4 5 6 7\n",
    "floats.ply": ply_header("ascii", 8, 2, BYTE_COLOURS.replace("uchar", "float"))
    + (strip("0 0 1", "1 0 0") + "4 0 1 2 3\n4 4 5 6 7\n"),
    "faces.ply": ply_header("ascii", 8, 2, "", BYTE_COLOURS) + strip("", "") + "4 0 1 2 3 0 0 255\n4 4 5 6 7 255 0 0\n",
    "vertex_uv.ply": ply_header(
        "ascii", 8, 2, "property float s\nproperty float t\n", "", "comment TextureFile t.png\n"
    )
    + (strip("0.5 0.2", "0.5 0.8") + "4 0 1 2 3\n4 4 5 6 7\n"),
    "corner_uv.ply": ply_header(
        "ascii", 8, 2, "", "property list uchar float texcoord\n", "comment TextureFile t.png\n"
    )
    + (strip("", "") + f"4 0 1 2 3 8 {'0.5 0.2 ' * 4}\n4 4 5 6 7 8 {'0.5 0.8 ' * 4}\n"),
    "materials.3mf": three_mf(
        '<basematerials id="2"><base displaycolor="#0000FF"/><base displaycolor="#FF0000FF"/></basematerials>'
        + object_xml(STRIP_POINTS, STRIP_FACES, 'pid="2" pindex="0"', lambda face: 'p1="1"' * (face[0] == 4))
    ),
    "texture.3mf": three_mf(
        '<m:texture2d id="3" path="/t.png"/><m:texture2dgroup id="2" texid="3"><m:tex2coord u="0.5" v="0.2"/>'
        '<m:tex2coord u="0.5" v="0.8"/></m:texture2dgroup>'
        + object_xml(STRIP_POINTS, STRIP_FACES, "", lambda face: f'pid="2" p1="{face[0] // 4}"'),
        **{"t.png": texture_bytes()},
    ),
}


@pytest.mark.parametrize("name", TWO_COLOURS)
def test_colours_land_on_their_faces(tmp_path, name):
    (tmp_path / "m.mtl").write_text("newmtl r\nKd 1 0 0\nnewmtl b\nKd 0 0 1 # blue\n")
    (tmp_path / "t.png").write_bytes(texture_bytes())
    assert_red_above_blue(load(tmp_path, name, TWO_COLOURS[name]))


def gltf_square(material, **changes):
    positions = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 0, 0), (1, 1, 0), (0, 1, 0)], "f4")
    uv = positions[:, :2] * np.float32([1, -1]) + np.float32([0, 1])  # glTF's v points down.
    arrays = [positions, uv, 1 - uv]
    header = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1, "TEXCOORD_1": 2}, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": material}],
        "textures": [{"source": 0}],
        "images": [{"uri": "my%20skin.png"}],
        "buffers": [{"uri": "data:;base64," + base64.b64encode(a.tobytes()).decode()} for a in arrays],
        "bufferViews": [{"buffer": i, "byteLength": a.nbytes} for i, a in enumerate(arrays)],
        "accessors": [
            {"bufferView": i, "componentType": 5126, "count": 6, "type": f"VEC{a.shape[1]}"}
            for i, a in enumerate(arrays)
        ],
    }
    return json.dumps(header | changes)


@pytest.mark.parametrize(
    "reference",
    [
        {},
        {"texCoord": 1, "extensions": {"KHR_texture_transform": {"scale": [1, -1], "offset": [0, 1]}}},
        {"texCoord": 1, "extensions": {"KHR_texture_transform": {"rotation": np.pi}}},
    ],
)
def test_gltf_textures_follow_their_uv_set_and_transform(tmp_path, reference):
    content = gltf_square({"baseColorTexture": {"index": 0} | reference})
    assert load(tmp_path, "a.gltf", content).missing == ["my skin.png"]
    (tmp_path / "my skin.png").write_bytes(texture_bytes())
    assert_red_above_blue(load_mesh(tmp_path / "a.gltf"))


def test_gltf_has_nested_instances_linear_colours_and_metres(tmp_path):
    nodes = [{"children": [1, 2], "scale": [2, 2, 2]}, {"mesh": 0}, {"mesh": 0, "translation": [0, 0, 5]}]
    mesh = load(tmp_path, "a.gltf", gltf_square({"baseColorFactor": [0.216, 0, 1, 1]}, nodes=nodes))
    assert mesh.face_areas.sum() == pytest.approx(8)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx([2, 2, 10])
    assert colour_near(mesh, (0, 0, 0)) == (128, 0, 255)
    assert mesh.unit_mm == 1000


def test_draco_is_decoded(tmp_path):
    packed = DracoPy.encode(BOX_CORNERS, BOX_FACES)
    extension = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    content = gltf_square(
        {},
        extensionsRequired=list(extension),
        meshes=[{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "extensions": extension}]}],
        buffers=[{"uri": "data:;base64," + base64.b64encode(packed).decode()}],
        bufferViews=[{"buffer": 0, "byteLength": len(packed)}],
        accessors=[
            {"componentType": 5126, "count": 8, "type": "VEC3"},
            {"componentType": 5125, "count": 36, "type": "SCALAR"},
        ],
    )
    assert load(tmp_path, "a.gltf", content).face_areas.sum() == pytest.approx(22, 1e-3)


def test_3mf_components_in_other_parts_are_placed(tmp_path):
    parts = "".join(
        f'<component p:path="/3D/b.model" objectid="1" transform="1 0 0 0 1 0 0 0 1 {x} 0 0"/>' for x in (0, 4)
    )
    content = three_mf(
        f'<object id="7"><components>{parts}</components></object>',
        '<item objectid="7" transform="0 1 0 -1 0 0 0 0 1 10 0 0"/>',
        "inch",
        **{"3D/b.model": f"<model><resources>{object_xml()}</resources></model>"},
    )
    mesh = load(tmp_path, "a.3mf", content)
    assert (mesh.vertices.min(0).tolist(), mesh.vertices.max(0).tolist()) == ([8, 0, 0], [10, 5, 3])
    assert mesh.unit_mm == 25.4


REFUSED = {
    "empty.obj": ("", "the file is empty"),
    "words.obj": ("hello\n", "no faces"),
    "cloud.ply": (ply_header("ascii", 8, 0) + VERTEX_LINES, "8 points but no faces"),
    "cloud.obj": (obj_text(faces=[]), "8 points but no faces"),
    "flat.obj": ("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no surface"),
    "comma.obj": (BOX.replace("2.0", "2,0"), "'2,0' where a number belongs; write decimals with a point"),
    "nan.obj": (BOX.replace("2.0", "nan"), "not finite"),
    "beyond.obj": (BOX + "f 1 2 9\n", "vertex that is not there"),
    "zero.obj": (BOX + "f 0 1 2\n", "counts from 1"),
    "wide.obj": (BOX.encode("utf-16"), "UTF-16"),
    "cut.stl": (exported("stl")[:-60], "cut short"),
    "cut_text.stl": (exported("stl_ascii")[:600], "cut short|fewer than 3"),
    "cut.ply": (binary_ply("<", MIXED)[:-3], "cut short"),
    "cut.glb": (exported("glb")[:-20], "cut short"),
    "cut.off": (f"OFF\n8 7 0\n{VERTEX_LINES}{QUAD_LINES}", "cut short"),
    "huge.ply": (ply_header("binary_little_endian", 10**15, 1), "cut short"),
    "huge.off": ("OFF\n3 999999999999 0\n", "limit"),
    "basis.gltf": (gltf_square({}, extensionsRequired=["KHR_texture_basisu"]), "KHR_texture_basisu"),
    "loop.3mf": (three_mf('<object id="1"><components><component objectid="1"/></components></object>'), "itself"),
    "part.sldprt": ("x", "the formats are.*such as STEP"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(PosewrightError, match=f"{name}.*({cause})"):
        load(tmp_path, name, content)


@given(st.integers(2, 200), st.integers(1, 3), st.integers(0, 1000))
def test_bounds_equal_brute_force(count, dimensions, seed):
    points = np.random.default_rng(seed).normal(size=(count, 3)) * (np.arange(3) < dimensions) + 100
    assert diameter(points) == pytest.approx(np.linalg.norm(points[:, None] - points, axis=-1).max())
    centre, radius = enclosing_ball(points)
    reach = np.linalg.norm(points - centre, axis=1)
    assert reach.max() == pytest.approx(radius)
    # A ball is the smallest when its centre is a mix of the points that it touches.
    touching = (points - centre)[reach > radius * (1 - 1e-6)]
    assert nnls(np.vstack([touching.T, np.ones(len(touching))]), np.array([0, 0, 0, 1.0]))[1] < 1e-5


def test_ordinary_files_give_their_area_and_size():
    with outside("ordinary/expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        mesh = load_mesh(outside("ordinary") / row["file"])
        assert mesh.face_areas.sum() == pytest.approx(float(row["surface_area"]), 1e-3), row["file"]
        size = [float(row[f"size_{axis}"]) for axis in "xyz"]
        assert np.ptp(mesh.vertices, axis=0) == pytest.approx(size, abs=1e-4), row["file"]
    assert len(load_mesh(outside("ordinary/assimp/spider.obj")).textures) == 4
    assert load_mesh(outside("ordinary/draco/Box_Draco.glb")).face_areas.sum() == pytest.approx(6, 1e-2)
