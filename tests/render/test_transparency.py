"""Wrap modes, cut-outs, blending and twin faces, as they are drawn."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from posecore import Camera
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.geometry.rotations import rotation_about
from render import Mesh, ObjectModel, Renderer, find_symmetry, load_mesh
from render.drawing.surface_samples import DrawableModel, SurfaceSampler
from render.export.bop_models import write_model
from render.meshes.cutting import solid_parts
from render.meshes.mesh import Wrap
from squares import BACK, BLUE, FRONT, GREEN, GREY, RED, alpha_texture, diamond, joined, square
from support import outside, psnr, rotations

TILTS = rotation_about(np.array([(1, 0.3, 0), (0.2, 1, 0), (1, -1, 0)]), np.array([0.0, 0.6, 1.0]))
DIAMOND = alpha_texture(diamond)


def drawn(mesh, turns=FRONT, size=48, **options):
    return Renderer(mesh, size, color=True, exact=True, **options).render(turns, layers=("depth", "mask", "normals"))


def strongest(pixels):
    return "".join("rgb"[channel] for channel in np.argmax(pixels, -1).ravel())


@pytest.mark.parametrize(("wrap", "expected"), [(Wrap.REPEAT, "rbrb"), (Wrap.MIRROR, "rbbr"), (Wrap.CLAMP, "rbbb")])
def test_a_texture_continues_as_its_wrap_mode_says(wrap, expected):
    stripes = np.array([[RED, BLUE]], np.uint8).repeat(8, 1)
    across = square(texture=stripes)
    across = replace(across, uv=2 * across.uv, texture_wraps=np.array([[wrap, Wrap.REPEAT]]))
    assert strongest(drawn(across)["image"][0, 24, [12, 20, 28, 36]]) == expected
    upwards = replace(across, textures=[stripes.swapaxes(0, 1)[::-1]], texture_wraps=np.array([[Wrap.REPEAT, wrap]]))
    assert strongest(drawn(upwards)["image"][0, [36, 28, 20, 12], 24]) == expected


@pytest.mark.parametrize("cutoff", [0.5, 0.0])
def test_what_is_clear_leaves_the_image_and_every_layer(cutoff):
    turns = TILTS @ FRONT
    cut = Renderer(square(texture=DIAMOND, cutoff=cutoff), 48, color=True, exact=True)
    shape = replace(square(GREEN), vertices=np.array([(0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0)], float))
    got, wanted = (
        renderer.render(turns, cut.translations(turns), layers=("depth", "mask", "normals"))
        for renderer in (cut, Renderer(shape, 48, color=True, exact=True))
    )
    assert (got["mask"] != wanted["mask"]).sum() < 0.05 * wanted["mask"].sum()
    assert psnr(got["image"], wanted["image"]) > 36
    assert not got["depth"][~got["mask"]].any()
    assert not got["normals"][~got["mask"]].any()


def test_the_inside_of_a_closed_body_shows_through_its_cut_out():
    box = trimesh.creation.box((2, 2, 2))
    on_top = box.face_normals[:, 2] > 0.5
    uv = ((box.triangles[..., :2] + 1) / 2).astype(np.float32)
    colours = np.where(on_top[:, None, None], 255, np.full((12, 3, 3), RED)).astype(np.uint8)
    window = alpha_texture(lambda x, y: ~diamond(x, y))
    mesh = Mesh(box.vertices, box.faces, colours, uv, on_top - 1, [window], alpha_cutoff=np.full(12, 0.5, np.float32))
    renderer = Renderer(mesh, 32, color=True)
    result = renderer.render(np.tile(FRONT, (30, 1, 1)), (0, 0, 8), layers="depth")
    assert strongest(result["image"][0, 16, 16]) == "r"
    assert result["image"][0, 16, 16, 0] > 150
    assert result["depth"][0, 16, 16] == pytest.approx(9, abs=1e-3)


@pytest.mark.parametrize("decal", [{"z": 0.01}, {}, {"order": (1, 2, 3, 0)}, {"side": 0.99}, {"cutoff": 0.5}])
def test_a_decal_lies_on_its_base_with_no_dark_edge(decal):
    turns = TILTS @ FRONT
    result = drawn(joined(square(texture=alpha_texture(diamond, GREY), **decal), square(GREY)), turns)
    assert psnr(result["image"], drawn(square(GREY), turns)["image"]) > 40
    green = drawn(joined(square(GREY), square(texture=DIAMOND, **decal)), turns)["image"]
    assert (green[:, 21:27, 21:27, 0] == 0).all()
    assert (green[:, 21:27, 21:27, 1] > 50).all()


def test_panes_blend_from_far_to_near_and_are_part_of_the_labels():
    panes = joined(square(RED, 0.3, opacity=128), square(BLUE, -0.3, opacity=128))
    result = drawn(panes, [FRONT, BACK])
    full = drawn(square(RED))["image"][0, 24, 24, 0]
    assert result["image"][:, 24, 24] / full == pytest.approx(np.array([(0.5, 0, 0.25), (0.25, 0, 0.5)]), abs=0.01)
    faint = drawn(square(opacity=50))
    assert np.array_equal(faint["mask"], drawn(square())["mask"])


def test_the_refiner_sees_cut_outs_and_decals():
    mesh = joined(
        square(texture=alpha_texture(lambda x, y: x < 0, RED), cutoff=0.5), square(BLUE, 0.01, opacity=128, side=0.3)
    )
    camera = Camera.centred(32, 32)
    model = DrawableModel.for_camera(ObjectModel(mesh, symmetry="none"), True, camera)
    surface, albedo = SurfaceSampler(model, camera).draw(RigidPose(FRONT[None], np.array([[0, 0, 4.0]])))
    middle, step = len(albedo[0]) // 2, model.samples
    assert (surface[0, middle, [middle - 8 * step, middle + 8 * step], 3] > 0).tolist() == [True, False]
    assert albedo[0, middle, middle - step] == pytest.approx((0.5, 0, 0.5), abs=0.01)


def test_a_heavy_mesh_is_not_simplified_at_the_price_of_its_cut_outs():
    ball = trimesh.creation.icosphere(3)
    uv = ((ball.triangles[..., :2] + 1) / 2).astype(np.float32)
    count, slots = len(ball.faces), alpha_texture(lambda x, y: np.sin(7 * x) > 0)
    colours, cutoff = np.full((count, 3, 3), 255, np.uint8), np.full(count, 0.5, np.float32)
    mesh = Mesh(ball.vertices, ball.faces, colours, uv, np.zeros(count, int), [slots], alpha_cutoff=cutoff)
    fast, exact = (Renderer(mesh, 16, color=True, exact=exact).render(rotations(12)) for exact in (False, True))
    assert psnr(fast["image"], exact["image"]) > 34


def test_only_what_is_left_of_a_cut_out_has_a_symmetry():
    off_centre = alpha_texture(lambda x, y: (np.abs(x - 0.2) < 0.7) & (np.abs(y) < 0.25), side=200)
    symmetry = find_symmetry(square(texture=off_centre, cutoff=0.5))
    assert len(symmetry.rotations) == 4
    assert symmetry.centre == pytest.approx((0.2, 0, 0), abs=0.01)


def test_an_exported_model_lacks_what_is_cut_out(tmp_path):
    mesh = solid_parts(square(texture=DIAMOND, cutoff=0.5))
    write_model(mesh, ModelFrame(np.zeros(3), 1.0), tmp_path / "model.ply")
    exported = load_mesh(tmp_path / "model.ply")
    assert exported.face_areas.sum() == pytest.approx(2, rel=0.04)
    assert exported.textures[0].shape[2] == 3


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (0, 3, 2, 1), (1, 0, 3, 2)])
@pytest.mark.parametrize("textured", [False, True])
@pytest.mark.parametrize("bend", [0, 0.05])
def test_each_side_of_a_sheet_has_its_own_colour(order, textured, bend):
    def side(colour, **options):
        mesh = (
            square(texture=np.full((2, 2, 3), colour, np.uint8), **options) if textured else square(colour, **options)
        )
        mesh.vertices[0, 2] = bend
        return mesh

    sheet = joined(side(RED), side(BLUE, order=order))
    image = drawn(sheet, np.vstack([TILTS @ FRONT, TILTS @ BACK]), 24)["image"]
    assert image[:3, ..., 0].any() and not image[:3, ..., 2].any()
    assert image[3:, ..., 2].any() and not image[3:, ..., 0].any()


def test_a_sheet_with_two_colours_cannot_be_turned_over():
    assert len(find_symmetry(joined(square(RED), square(BLUE, order=(3, 2, 1, 0)))).rotations) == 4


@pytest.mark.parametrize("name", ["twin_quads.obj", "two_sided_mirrored.gltf"])
def test_reported_twins(name):
    image = drawn(outside(f"reported/meshes/{name}"), np.vstack([TILTS @ FRONT, TILTS @ BACK]))["image"]
    assert strongest(image.sum((1, 2))) == "rrrbbb"
    assert image.min(-1, where=[True, False, True], initial=255).max() < 40
