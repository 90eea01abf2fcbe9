"""OBJ and its materials."""

import numpy as np
import pytest
from PIL import Image

from mesh_files import (
    BLUE,
    CLEAR_ABOVE_GREEN,
    GREEN,
    RED,
    RED_ABOVE_BLUE,
    SQUARE,
    above_and_below,
    colour_near,
    load,
    opacity_near,
    png,
)
from support import BOX_CORNERS, BOX_QUADS, obj_text


def test_negative_indices_count_back_from_the_face(tmp_path):
    backwards = [[index - 9 for index in quad] for quad in BOX_QUADS]
    mesh = load(
        tmp_path, "a.obj", "o a\n" + obj_text(BOX_CORNERS, backwards) + "o b\n" + obj_text(BOX_CORNERS * 2, backwards)
    )
    assert mesh.face_areas.sum() == pytest.approx(22 + 88)


@pytest.mark.parametrize(
    "name", ["Tex tures\\Skin.PNG", ".\\skin.png", "C:\\Users\\x\\skin.png", "-s 1 1 1 -bm 2 skin.png"]
)
def test_an_obj_texture_is_found_however_it_is_named(tmp_path, name):
    place = tmp_path / ("tex tures" if "tures" in name else "")
    place.mkdir(exist_ok=True)
    (place / "skin.png").write_bytes(RED_ABOVE_BLUE)
    (tmp_path / "my file.mtl").write_text(f"newmtl a b\nKd 0 0 0\nmap_Kd {name}\n")
    assert above_and_below(load(tmp_path, "a.obj", "mtllib my file.mtl\n" + SQUARE)) == (RED, BLUE)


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


def square(folder, statements, header=""):
    (folder / "a.mtl").write_text(f"{header}newmtl a b\n{statements}\n")
    return load(folder, "a.obj", "mtllib a.mtl\n" + SQUARE)


@pytest.mark.parametrize(
    ("defined", "used"),
    [
        (("Material #25", "Material #26"), ("Material #25", "Material #26")),
        (("Material #25", "Material #26"), ("Material #25 # first", "Material #26 # second")),
        (("r # red", "b #blue"), ("r", "b # the other")),
        (("#ff0000", "#0000ff"), ("#ff0000", "#0000ff")),
    ],
)
def test_a_hash_in_a_name_is_told_from_a_comment(tmp_path, defined, used):
    (tmp_path / "part #1.mtl").write_text(f"newmtl {defined[0]}\nKd 1 0 0\nnewmtl {defined[1]}\nmap_Kd t #2.png # x\n")
    (tmp_path / "t #2.png").write_bytes(png([BLUE]))
    faces = f"usemtl {used[0]}\nf 1 2 3\nusemtl {used[1]}\nf 1/1 3/3 4/4\n"
    mesh = load(tmp_path, "a.obj", "mtllib part #1.mtl\n" + SQUARE.partition("usemtl")[0] + faces)
    assert (colour_near(mesh, (1, 0, 0)), colour_near(mesh, (0, 1, 0))) == (RED, BLUE)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("# Blender 4.2.0 MTL File: 'None'\n", (200, 120, 40)),
        ("# Blender MTL File: 'a.blend'\n", (200, 120, 40)),
        ("# Exported from another program\n", (147, 48, 5)),
    ],
)
def test_blenders_colours_are_linear(tmp_path, header, expected):
    assert colour_near(square(tmp_path, "Kd 0.57758 0.187821 0.021219", header), (0, 0, 0)) == expected


@pytest.mark.parametrize("stray", ["1.6 0.4 -0.02", "2 0 0", "37.5 0.4 0.1"])
def test_one_overshooting_colour_does_not_make_the_others_bytes(tmp_path, stray):
    text = f"v 0 0 0 0.8 0.4 0.1\nv 1 0 0 0.8 0.4 0.1\nv 1 1 0 0.8 0.4 0.1\nv 0 1 0 {stray}\nf 1 2 3 4\n"
    assert colour_near(load(tmp_path, "a.obj", text), (1, 0, 0)) == pytest.approx((204, 102, 26), abs=1)


def test_textures_are_found_in_gazebos_layout(tmp_path):
    (tmp_path / "meshes").mkdir()
    (tmp_path / "materials/textures").mkdir(parents=True)
    (tmp_path / "materials/textures/texture.png").write_bytes(RED_ABOVE_BLUE)
    assert above_and_below(square(tmp_path / "meshes", "map_Kd texture.png")) == (RED, BLUE)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("d 0.4", (0.4, 0.4)),
        ("Tr 0.4", (0.6, 0.6)),
        ("d -halo 0.4\nTr 0.4", (0.4, 0.4)),
        ("map_Kd leaf.png\nmap_d leaf.png", (0, 1)),
        ("map_Kd leaf.png\nmap_d grey.png\nd 0.5", (0.5, 0.1)),
        ("Kd 1 0 0\nmap_d leaf.png", (0, 1)),
    ],
)
def test_transparency(tmp_path, statements, expected):
    (tmp_path / "leaf.png").write_bytes(CLEAR_ABOVE_GREEN)
    (tmp_path / "grey.png").write_bytes(png([255], [51]))
    assert above_and_below(square(tmp_path, statements), opacity_near) == expected


@pytest.mark.parametrize("statements", ["d 1", "Tr 1", "Tr 0", "d 0", "d 0\nTr 0", "map_d white.png"])
def test_the_ways_that_exporters_write_opaque(tmp_path, statements):
    (tmp_path / "leaf.png").write_bytes(CLEAR_ABOVE_GREEN)
    (tmp_path / "white.png").write_bytes(png([255]))
    mesh = square(tmp_path, f"map_Kd leaf.png\n{statements}")
    assert mesh.alpha_cutoff is None
    assert mesh.digest() == square(tmp_path, "map_Kd leaf.png").digest()


def test_emission_shows_on_a_black_material(tmp_path):
    assert colour_near(square(tmp_path, "Kd 0 0 0\nKe 0 1 0"), (0, 0, 0)) == GREEN
    assert colour_near(square(tmp_path, "Kd 1 0 0\nKe 1 1 1"), (0, 0, 0)) == RED


def test_a_clamped_texture_does_not_repeat(tmp_path):
    (tmp_path / "t.png").write_bytes(RED_ABOVE_BLUE)
    assert above_and_below(square(tmp_path, "map_Kd -o 0 1 0 -clamp on t.png")) == (RED, RED)
