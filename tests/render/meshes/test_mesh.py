"""The mesh that every reader makes: its colours and opacity at a point, its digest and its stored form."""

from dataclasses import replace

import numpy as np
import pytest

from render.meshes.mesh import Mesh, Wrap

CORNERS = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)], float)
FIRST_CORNER = np.array([0]), np.array([[1.0, 0, 0]])
RAMP = np.array([[(0, 0, 0, 0), (85, 0, 0, 85), (170, 0, 0, 170), (255, 0, 0, 255)]], np.uint8)


def triangle_at(u, **changes):
    uv = np.full((1, 3, 2), (u, 0.5), np.float32)
    white = np.full((1, 3, 3), 255, np.uint8)
    return Mesh(CORNERS, np.array([[0, 1, 2]], np.int32), white, uv, np.zeros(1, np.int32), [RAMP], **changes)


@pytest.mark.parametrize(
    ("wrap", "reds"),
    [(Wrap.REPEAT, [255, 85, 0, 170]), (Wrap.CLAMP, [0, 85, 255, 255]), (Wrap.MIRROR, [0, 85, 255, 85])],
)
def test_a_texture_continues_as_its_wrap_mode_says(wrap, reds):
    wraps = np.array([[wrap, Wrap.REPEAT]], np.uint8)
    found = [triangle_at(u, texture_wraps=wraps).colours_at(*FIRST_CORNER)[0, 0] for u in (-0.1, 0.3, 1.1, 1.6)]
    assert found == pytest.approx(np.array(reds) / 255)


@pytest.mark.parametrize(("cutoff", "expected"), [(0, 0.4), (0.3, 1), (0.4, 1), (0.5, 0)])
def test_opacity_is_the_corners_times_the_textures_and_then_cut_off(cutoff, expected):
    mesh = triangle_at(0.6, opacity=np.full((1, 3), 153, np.uint8), alpha_cutoff=np.float32([cutoff]))
    assert mesh.opacity_at(*FIRST_CORNER) == pytest.approx([expected])


def test_a_stored_mesh_comes_back_whole(tmp_path):
    mesh = triangle_at(
        0.6,
        unit_mm=25.4,
        opacity=np.full((1, 3), 153, np.uint8),
        alpha_cutoff=np.float32([0.5]),
        texture_wraps=np.array([[Wrap.MIRROR, Wrap.CLAMP]], np.uint8),
        up_axis="z",
    )
    mesh.save(tmp_path / "mesh.npz")
    loaded = Mesh.load(tmp_path / "mesh.npz")
    assert (loaded.digest(), loaded.unit_mm, loaded.up_axis) == (mesh.digest(), 25.4, "z")
    assert loaded.wraps(0) == (Wrap.MIRROR, Wrap.CLAMP)


def test_the_digest_follows_what_shows_in_a_picture():
    mesh = triangle_at(0.6)
    assert replace(mesh, up_axis="z").digest() == mesh.digest()
    assert replace(mesh, alpha_cutoff=np.float32([0.5])).digest() != mesh.digest()
    clamped = np.uint8([[Wrap.CLAMP, Wrap.CLAMP]])
    assert triangle_at(0.6, texture_wraps=clamped).digest() == mesh.digest()
    assert triangle_at(1.6, texture_wraps=clamped).digest() != triangle_at(1.6).digest()
