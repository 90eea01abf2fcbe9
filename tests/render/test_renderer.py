import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from ray_casting import cast, iou

from posecore import PosewrightError
from render import Mesh, Renderer
from render.gl import rasteriser
from render.gl.egl_backend import Device, preferred
from render.gl.surfaces import Drawing
from support import BOX_CORNERS, BOX_FACES, command, linux_only, mesh_of, psnr, render, rotations

BOX = Mesh(BOX_CORNERS, BOX_FACES)
TURNS = rotations(12)
SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float), np.array([(0, 1, 2), (0, 2, 3)])
FRONT, BACK = np.diag([1.0, -1, -1]), np.diag([-1.0, -1, 1])


def test_layers_match_a_ray_caster_with_the_users_camera():
    renderer = Renderer(BOX, (80, 50), intrinsics=(95.0, 110.0, 35.2, 28.9), exact=True)
    moves = renderer.translations(TURNS, 0.9) + np.random.default_rng(0).uniform(
        -2, 2, (12, 3)
    )  # Some leave the frame.
    drawn = renderer.render(TURNS, moves, layers=("depth", "mask", "normals"))
    assert drawn["mask"][:, [0, -1]].any()
    for index, (turn, move) in enumerate(zip(TURNS, moves, strict=True)):
        depth, normals = cast(BOX_CORNERS, BOX_FACES, turn, move, renderer.camera.matrix, 80, 50)
        both = drawn["mask"][index] & (depth > 0)
        assert iou(drawn["mask"][index], depth > 0) > 0.99
        assert np.median(np.abs(drawn["depth"][index] - depth)[both]) < 2e-4
        assert np.quantile(np.abs(drawn["normals"][index] - normals)[both], 0.99) < 2e-3  # Edges stay sharp.
        assert not drawn["depth"][index][~drawn["mask"][index]].any()


def test_a_pixel_is_the_mean_over_its_area():
    renderer = Renderer(Mesh(*SQUARE), 8, intrinsics=(10, 10, 3.5, 3.5), exact=True)
    image = renderer.render(FRONT, (0.125, 0, 5))["image"][0].astype(float)  # x from 1.75 to 5.75; y from 1.5 to 5.5.
    assert image[3] / image[3, 3] == pytest.approx([0, 0, 0.75, 1, 1, 1, 0.25, 0], abs=0.01)
    assert image[:, 3] / image[3, 3] == pytest.approx([0, 0, 1, 1, 1, 1, 0, 0], abs=0.01)


def test_a_texture_is_upright_and_unmirrored():
    pixels = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8).repeat(8, 0).repeat(8, 1)
    uv = (SQUARE[0][SQUARE[1], :2].astype(np.float32) + 1) / 2
    mesh = Mesh(*SQUARE, np.full((2, 3, 3), 255, np.uint8), uv, np.zeros(2, int), [pixels])
    image = Renderer(mesh, 32, color=True).render(FRONT)["image"][0]
    assert (image[[[10], [21]], [10, 21]] > 100).tolist() == (pixels[::8, ::8] > 0).tolist()
    grey = Renderer(mesh, 32, exact=True).render(FRONT)["image"][0]
    assert np.abs(grey - image @ (0.299, 0.587, 0.114))[[[10], [21]], [10, 21]].max() < 2


@pytest.mark.parametrize("variant", ["mixed winding", "inside out", "doubled", "loose triangles", "far", "tiny"])
def test_the_same_surface_gives_the_same_picture(variant):
    shape = trimesh.creation.torus(1, 0.45, 24, 16)
    vertices, faces = np.array(shape.vertices), np.array(shape.faces)
    reference = Renderer(Mesh(vertices, faces), exact=True).render(TURNS)["image"]
    flipped = np.random.default_rng(0).random(len(faces)) < 0.5
    mesh = {
        "mixed winding": Mesh(vertices, np.where(flipped[:, None], faces[:, ::-1], faces)),
        "inside out": Mesh(vertices, faces[:, ::-1]),
        "doubled": Mesh(vertices, np.vstack([faces, faces[:, ::-1]])),
        "loose triangles": Mesh(vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)),
        "far": Mesh(vertices + (5e5, 6e6, 10), faces),
        "tiny": Mesh(vertices * 1e-9, faces),
    }[variant]
    assert psnr(Renderer(mesh, exact=True).render(TURNS)["image"], reference) > 55
    assert psnr(Renderer(mesh).render(TURNS)["image"], reference) > 34


def test_an_open_surface_is_lit_from_both_sides():
    front, back = Renderer(Mesh(*SQUARE)).render([FRONT, BACK])["image"]
    assert front[14, 14] > 150
    assert psnr(front, back) > 50


def test_a_face_with_a_differently_coloured_back_shows_each_side():
    vertices, faces = SQUARE
    colours = np.repeat(np.array([(255, 0, 0), (0, 0, 255)], np.uint8), 6, 0).reshape(4, 3, 3)
    mesh = Mesh(vertices, np.vstack([faces, faces[:, ::-1]]), colours)
    front, back = Renderer(mesh, color=True, exact=True).render([FRONT, BACK])["image"][:, 8:20, 8:20]
    assert (front > 150).all((0, 1)).tolist() == [True, False, False]
    assert (back > 150).all((0, 1)).tolist() == [False, False, True]


def test_a_curved_surface_is_smooth():
    normals = Renderer(mesh_of(trimesh.creation.icosphere(2)), 64, exact=True).render(FRONT, layers=["normals"])[
        "normals"
    ]
    steps = np.diff(normals[0, 32, 16:48, 0].astype(float))
    assert steps.min() > 0.6 * steps.mean()


@pytest.mark.parametrize("colour", [False, True])
def test_a_simplified_mesh_keeps_its_promise_on_other_poses(colour):
    shape = trimesh.creation.icosphere(5)
    vertices = shape.vertices * (1 + 0.15 * np.sin(5 * shape.vertices).prod(1, keepdims=True)) * (1, 0.7, 0.5)
    faces = shape.faces[vertices[shape.faces, 2].min(1) > -0.4]  # Open underneath.
    paint = (127 + 127 * np.sin(4 * vertices[faces])).astype(np.uint8) if colour else None
    fast, exact = (Renderer(Mesh(vertices, faces, paint), color=colour, exact=exact) for exact in (False, True))
    assert len(fast._painter.plan.simplified.faces) < len(faces) / 5
    turns = rotations(80, 3)
    moves = fast.translations(turns, np.linspace(0.7, 1, 80))
    assert psnr(fast.render(turns, moves)["image"], exact.render(turns, moves)["image"]) >= 35
    close = fast.translations(turns[:4], 2.5)
    assert np.array_equal(fast.render(turns[:4], close)["image"], exact.render(turns[:4], close)["image"])


def test_an_image_drawn_in_bands_is_the_same(monkeypatch):
    renderer = Renderer("bracket", (300, 280), exact=True)
    whole = renderer.render(TURNS[:2])["image"]
    monkeypatch.setattr(rasteriser, "MAX_SAMPLES_AT_ONCE", 300 * 64 * 100)
    assert psnr(renderer.render(TURNS[:2])["image"], whole) > 60


def test_threads_may_share_a_renderer():
    renderer = Renderer(BOX)
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(lambda _: renderer.render(TURNS)["image"], range(6)))
    assert all(np.array_equal(image, renderer.render(TURNS)["image"]) for image in images)


@linux_only
def test_memory_does_not_grow_with_each_mesh():
    texture = np.zeros((1024, 1024, 3), np.uint8)
    mesh = Mesh(*SQUARE, np.zeros((2, 3, 3), np.uint8), np.zeros((2, 3, 2), np.float32), np.zeros(2, int), [texture])
    resident = []
    for _ in range(30):
        Renderer(mesh, exact=True).render(FRONT)
        gc.collect(0)
        resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
    assert resident[-1] - resident[9] < 30e6  # Twenty textures are 110 MB.


@pytest.mark.parametrize("poses", [(np.eye(4),), (2 * np.eye(3),), (-np.eye(3),), (TURNS, np.zeros((3, 3)))])
def test_poses_that_are_not_poses_are_refused(poses):
    with pytest.raises(PosewrightError, match=r"otations|ranslations"):
        Renderer(BOX, exact=True).render(*poses)


def test_the_egl_device_is_chosen_by_its_cuda_index():
    cpu, other, second, first = Device(1, True, None), Device(2, False, None), Device(3, False, 1), Device(4, False, 0)
    devices = [cpu, other, second, first]
    assert preferred(devices, None) == [first, second, other, cpu]
    assert preferred(devices, 1) == [second]
    with pytest.raises(PosewrightError, match=r"no GPU 2 .* 0, 1"):
        preferred(devices, 2)


SCRIPT = (
    "import numpy, render; from render.gl.context import shared_context; print(shared_context().name);"
    "numpy.save('image.npy', render.Renderer('bracket', exact=True).render(numpy.eye(3))['image'])"
)


@linux_only
@pytest.mark.parametrize(("prefix", "backend"), [(["xvfb-run", "-a"], "glfw"), (["env", "DISPLAY=:9876"], "egl")])
def test_a_display_means_glfw_and_a_dead_one_means_egl(prefix, backend):
    if not shutil.which(prefix[0]):
        pytest.skip("needs Xvfb")
    clean = {k: v for k, v in os.environ.items() if k not in ("PYOPENGL_PLATFORM", "POSEWRIGHT_GL", "WAYLAND_DISPLAY")}
    done = subprocess.run([*prefix, sys.executable, "-c", SCRIPT], capture_output=True, text=True, env=clean)
    assert done.stdout.strip() == backend, done.stderr
    assert psnr(np.load("image.npy"), Renderer("bracket", exact=True).render(np.eye(3))["image"]) > 45


@linux_only
def test_without_a_driver_the_message_has_the_fix():
    environment = os.environ | {"POSEWRIGHT_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json"}
    done = subprocess.run(command("render", "--model", "bracket"), capture_output=True, text=True, env=environment)
    assert done.returncode == 2
    assert "apt-get install" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_open_body_is_culled_only_where_its_inside_cannot_be_seen():
    renderer = Renderer(Mesh(BOX_CORNERS, BOX_FACES[2:]), 40, exact=True)  # The side at x = 0 is missing.
    painter, turns = renderer._painter, rotations(60)
    poses = np.dstack([turns, np.tile((0, 0, 4.0), (60, 1))])
    hidden = painter._full.loaded.hides_inside(poses, renderer.camera.fx)
    assert 25 < hidden.sum() < 45
    both, culled = (
        painter._rasteriser.images([Drawing(painter._full.loaded, poses, cull=c)], 4, False) for c in (False, True)
    )
    assert psnr(both, culled) > 50


def test_a_simplified_mesh_keeps_its_texture_and_its_seams(tmp_path):
    """A globe whose texture meets itself at one meridian, with squares that are smaller than its faces."""
    longitude, latitude = np.meshgrid(np.linspace(0, 1, 81), np.linspace(0.02, 0.98, 41))
    ring, angle = np.sin(np.pi * latitude), 2 * np.pi * longitude
    points = np.stack([ring * np.cos(angle), ring * np.sin(angle), np.cos(np.pi * latitude)], -1).reshape(-1, 3)
    quads = np.arange(len(points)).reshape(41, 81)[:-1, :-1].reshape(-1, 1) + (1, 2, 83, 82)
    lines = ["mtllib globe.mtl", "usemtl a", *(f"v {x} {y} {z}" for x, y, z in points)]
    lines += [f"vt {u} {v}" for u, v in zip(longitude.ravel(), latitude.ravel(), strict=True)]
    lines += ["f " + " ".join(f"{corner}/{corner}" for corner in quad) for quad in quads]
    (tmp_path / "globe.obj").write_text("\n".join(lines))
    (tmp_path / "globe.mtl").write_text("newmtl a\nmap_Kd globe.png\n")
    squares = np.random.default_rng(0).integers(90, 255, (16, 32, 3), np.uint8)
    Image.fromarray(squares.repeat(8, 0).repeat(8, 1)).save(tmp_path / "globe.png")

    store = render(tmp_path / "data", tmp_path / "globe.obj", count=14, size=96, color=True, symmetry="none", workers=1)
    assert store.manifest.models[0].drawing.simplified_faces < len(quads)
    split = store.split("train")
    exact = Renderer(tmp_path / "globe.obj", 96, color=True, exact=True)
    assert psnr(split["image"][:], exact.render(split["rotation"][:], split["translation"][:])["image"]) >= 35
