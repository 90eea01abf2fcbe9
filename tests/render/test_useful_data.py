"""No data set is made in which the model cannot be seen, or whose stated figures are false."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from posecore import Camera, PosewrightError
from posecore.drawing.mosaics import psnr_db
from render import Mesh, RenderConfig, Renderer, load_mesh
from render.dataset.sweeps import Sweep
from render.drawing.fidelity import choose_plan
from render.drawing.painter import Painter
from render.export.bop_models import unit_in_mm
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.meshes.brightness import bright_enough
from render.meshes.loading import bundled_models
from render.meshes.surface import surface_of
from squares import FRONT, square
from support import BOX_CORNERS, BOX_FACES, BOX_QUADS, refusal, render, run_json, write_obj

CAMERA = Camera.centred(28, 28)
BLACK = np.zeros((4, 4, 3), np.uint8)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "mesh", [square(texture=BLACK), square((0, 0, 64)), square((0, 0, 0), texture=BLACK + 200), square((20, 20, 20))]
)
def test_a_dark_model_can_be_seen(mesh, colour):
    assert Renderer(mesh, color=colour, exact=True).render(FRONT)["image"].max() > 90


def test_a_model_is_made_lighter_only_where_it_would_not_show():
    navy, slate = square((0, 0, 64)), square((20, 40, 66))
    blue = square((0, 0, 200))
    assert bright_enough(blue, "blue", colour=True) is blue
    assert bright_enough(blue, "blue", colour=False) is not blue
    assert bright_enough(navy, "navy", colour=False, on_black=False) is navy
    assert bright_enough(slate, "slate", colour=False) is slate
    marked = BLACK.copy()
    marked[0, 0] = 9
    lighter = bright_enough(square(texture=marked), "marked", colour=True).textures[0]
    assert lighter[0, 0, 0] > lighter[1, 1, 0] + 20


def test_a_dark_data_set_can_be_seen(tmp_path):
    (tmp_path / "navy.mtl").write_text("newmtl a\nKd 0 0 0.25\n")
    box = write_obj(tmp_path / "box.obj")
    box.write_text("mtllib navy.mtl\nusemtl a\n" + box.read_text())
    assert render(tmp_path / "data", box, count=14, workers=1).split("train")["image"][:].max() > 90


def with_far_piece(path, size):
    far = np.array([(0, 0, 0), (size, 0, 0), (0, size, 0)]) + (600, 0, 0)
    return write_obj(path, np.vstack([BOX_CORNERS, far]), [*BOX_QUADS, (8, 9, 10)])


def test_a_stray_speck_is_left_out_and_named(tmp_path, capsys):
    mesh = load_mesh(with_far_piece(tmp_path / "box.obj", 0.2))
    assert np.ptp(mesh.vertices, axis=0).tolist() == [1, 2, 3]
    assert "1 face far from the rest, as at (600, 0, 0)" in capsys.readouterr().err


def test_a_thin_part_that_reaches_far_is_no_stray(tmp_path):
    rod = np.array([(-40, 1, 1), (40, 1, 1), (40, 1.001, 1)])
    mesh = load_mesh(write_obj(tmp_path / "box.obj", np.vstack([BOX_CORNERS, rod]), [*BOX_QUADS, (8, 9, 10)]))
    assert len(mesh.faces) == 13


@pytest.mark.parametrize("flags", [[], ["--exact"]])
def test_a_model_whose_pieces_are_far_apart_is_refused(tmp_path, capsys, flags):
    message = refusal(capsys, "render", "--model", with_far_piece(tmp_path / "box.obj", 3), "--out", "data", *flags)
    assert "far from the rest, as at (600, 0, 0)" in message
    assert not (tmp_path / "data").exists()


def test_a_model_that_is_too_small_to_see_is_refused(capsys):
    assert "Raise --scale" in refusal(capsys, "render", "--model", "bracket", "--scale", 0.02, "--exact")


@pytest.mark.parametrize("ranges", [{"yaw": (0, 360, 10)}, {"pitch": (80, 90), "scale": 1.3}])
def test_the_stated_fidelity_is_that_of_the_sweep(ranges):
    full, context = surface_of(load_mesh(bundled_models()["bracket"])), shared_context()
    sweep = Sweep.of(RenderConfig("bracket", **ranges), CAMERA)
    plan = choose_plan(context, full, CAMERA, False, sweep)
    painter = Painter(Rasteriser(context, CAMERA), lambda: full, plan, 1.0)
    poses = sweep.poses("train", range(72), 1, CAMERA)
    level = psnr_db(
        np.square(painter.images(poses, False) / 255 - painter.images(poses, False, exact=True) / 255).mean()
    )
    assert level >= 35
    assert level == pytest.approx(plan.psnr_db, abs=0.5)


def test_the_up_axis_is_the_files_unless_it_is_given(tmp_path, capsys):
    path = tmp_path / "box.dae"
    write_z_up_box(path)
    assert run_json(capsys, "inspect", path)["up_axis"] == "z"
    assert render(tmp_path / "stated", path, count=7, workers=1).manifest.settings.sweep.up == "z"
    assert render(tmp_path / "given", path, count=7, workers=1, up="y").manifest.settings.sweep.up == "y"


def write_z_up_box(path):
    corners, faces = (" ".join(map(str, values.ravel())) for values in (BOX_CORNERS, BOX_FACES))
    path.write_text(
        '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">'
        '<asset><up_axis>Z_UP</up_axis></asset><library_geometries><geometry id="g"><mesh><source id="s">'
        f'<float_array id="a" count="24">{corners}</float_array><technique_common>'
        '<accessor source="#a" count="8" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>'
        '<param name="Z" type="float"/></accessor></technique_common></source>'
        '<vertices id="v"><input semantic="POSITION" source="#s"/></vertices><triangles count="12">'
        f'<input semantic="VERTEX" source="#v" offset="0"/><p>{faces}</p></triangles></mesh></geometry>'
        '</library_geometries><library_visual_scenes><visual_scene id="w"><node><instance_geometry url="#g"/></node>'
        '</visual_scene></library_visual_scenes><scene><instance_visual_scene url="#w"/></scene></COLLADA>'
    )


def test_files_that_differ_in_their_up_axis_need_one_only_where_it_matters():
    stated = {"cup": "y", "nut": "z"}
    assert Sweep.of(RenderConfig("bracket"), CAMERA).with_stated_up(stated).settings.up == "y"
    with pytest.raises(PosewrightError, match=r"y in cup and z in nut.*--up"):
        Sweep.of(RenderConfig("bracket", pitch=(0, 60)), CAMERA).with_stated_up(stated)


def ball(across, unit_mm=None):
    shape = trimesh.creation.icosphere(0, across / 2)
    return replace(Mesh(shape.vertices, shape.faces), unit_mm=unit_mm)


@pytest.mark.parametrize(("across", "stated", "unit_mm"), [(0.2, None, 1000), (87, None, 1), (1.8, 1000, 1000)])
def test_bop_takes_a_plain_unit(across, stated, unit_mm):
    assert unit_in_mm(ball(across, stated), "part", None) == unit_mm


@pytest.mark.parametrize(("across", "stated"), [(87, 1000), (3.7, None), (9000, None)])
def test_bop_does_not_guess_a_unit_that_makes_a_part_metres_across(across, stated):
    with pytest.raises(PosewrightError, match="--unit"):
        unit_in_mm(ball(across, stated), "part", None)
    assert unit_in_mm(ball(across, stated), "part", "m") == 1000
