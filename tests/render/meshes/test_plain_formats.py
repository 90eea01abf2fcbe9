"""The formats that the project reads itself, as exporters write them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh_files import (
    BLUE,
    QUAD_LINES,
    RED,
    RED_ABOVE_BLUE,
    VERTEX_LINES,
    above_and_below,
    binary_ply,
    exported,
    load,
    object_xml,
    ply_header,
    three_mf,
)
from posecore import PosewrightError
from support import BOX_CORNERS, BOX_FACES, BOX_QUADS, obj_text

BOX = obj_text()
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
        **{"t.png": RED_ABOVE_BLUE},
    ),
}


@pytest.mark.parametrize("name", TWO_COLOURS)
def test_colours_land_on_their_faces(tmp_path, name):
    (tmp_path / "m.mtl").write_text("newmtl r\nKd 1 0 0\nnewmtl b\nKd 0 0 1 # blue\n")
    (tmp_path / "t.png").write_bytes(RED_ABOVE_BLUE)
    assert above_and_below(load(tmp_path, name, TWO_COLOURS[name])) == (RED, BLUE)


REFUSED = {
    "pointer.stl": ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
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
    "loop.3mf": (three_mf('<object id="1"><components><component objectid="1"/></components></object>'), "itself"),
    "part.sldprt": ("x", "the formats are.*such as STEP"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(PosewrightError, match=f"{name}.*({cause})"):
        load(tmp_path, name, content)
