"""Triangles from polygons, and the bounds of points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from mesh_files import load
from render.meshes.bounds import diameter, enclosing_ball
from render.meshes.mesh import area_vectors
from render.meshes.triangulation import triangulate
from support import obj_text, rotations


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


@given(st.integers(4, 12), st.integers(0, 11), st.integers(0, 1000))
def test_the_two_sides_of_a_sheet_are_cut_along_the_same_diagonals(tmp_path_factory, corners, start, seed):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.random.default_rng(seed).uniform(0.2, 1, corners)
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.zeros(corners)])
    front, back = np.arange(corners), corners + np.roll(np.arange(corners)[::-1], start)
    folder = tmp_path_factory.mktemp("twins")
    (folder / "a.mtl").write_text("newmtl r\nKd 1 0 0\nnewmtl b\nKd 0 0 1\n")
    text = f"mtllib a.mtl\nusemtl r\n{obj_text(points, [front])}usemtl b\n{obj_text(points, [back])}"
    mesh = load(folder, "a.obj", text)
    is_red = mesh.colours[:, 0, 0] == 255
    red, blue = ({frozenset(face) for face in (mesh.faces[side] % corners).tolist()} for side in (is_red, ~is_red))
    assert red == blue
    assert ((area_vectors(mesh.vertices, mesh.faces)[:, 2] > 0) == is_red).all()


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
