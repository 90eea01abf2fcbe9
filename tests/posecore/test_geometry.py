from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from posecore.data.seeded import even_rows, uniform_rows
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import (
    angle_between,
    frame_around,
    nearest_rotation,
    rotation_about,
    rotation_from_z,
    unit,
)
from posecore.geometry.symmetry import Symmetry, symmetry_of_axes
from posecore.geometry.view_regions import region_centres, region_of
from posecore.io.stored_json import parse, to_json
from support import rotations

seeds = st.integers(0, 2**32 - 1)
X, Y, Z = np.eye(3)


@given(seeds)
def test_rotations_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    axis, angle = unit(random.normal(size=3)), random.uniform(0, np.pi)
    turn = rotation_about(axis, angle)
    assert np.allclose(turn, Rotation.from_rotvec(axis * angle).as_matrix())
    assert angle_between(np.eye(3), turn) == pytest.approx(angle)
    assert np.allclose(nearest_rotation(2.5 * turn), turn)
    for frame, column in ((rotation_from_z(axis), 2), (frame_around(axis).T, 2)):
        assert np.allclose(frame[:, column], axis)
        assert np.allclose(frame @ frame.T, np.eye(3))
        assert np.linalg.det(frame) == pytest.approx(1)


def test_nearest_rotation_is_never_a_reflection():
    assert np.allclose(np.linalg.det(nearest_rotation(np.random.default_rng(0).normal(size=(50, 3, 3)))), 1)


@given(seeds)
def test_a_sphere_at_the_fitting_distance_touches_the_frame(seed):
    random = np.random.default_rng(seed)
    camera = Camera(64, 48, *random.uniform(50, 200, 2), *random.uniform(15, 40, 2))
    pixels = camera.project(camera.rays(camera.middle) * camera.fitting_distance + unit(random.normal(size=(20000, 3))))
    margin = np.minimum(pixels + 0.5, (63.5, 47.5) - pixels).min()
    assert 0 <= margin < 0.1
    assert np.allclose(camera.project(camera.rays(pixels)), pixels)


@given(seeds, st.integers(0, 500), st.integers(1, 9))
def test_a_row_of_random_numbers_depends_only_on_its_index(seed, start, width):
    whole = uniform_rows(seed, "a", range(start + 5), width)
    assert np.array_equal(uniform_rows(seed, "a", range(start, start + 5), width), whole[start:])
    assert not np.isin(uniform_rows(seed, "b", range(start + 5), width), whole).any()


def test_even_rows_fill_cells_far_more_evenly_than_chance():
    counts, _ = np.histogramdd(even_rows(3, "a", np.arange(25600), 4), 4, [(0, 1)] * 4)
    assert counts.std() < 5  # Independent draws give 10.


@pytest.mark.parametrize(
    ("axes", "continuous", "order"),
    [
        ([], 0, 1),
        ([(Z, 5)], 0, 5),
        ([(Z, 6), (X, 2)], 0, 12),
        ([(Z, 4), (X, 4)], 0, 24),
        ([(Z, np.inf)], 1, 1),
        ([(Z, np.inf), (Y, 2)], 1, 2),
        ([(Z, np.inf), (Y, np.inf)], 3, 1),
    ],
)
def test_axes_generate_their_group(axes, continuous, order):
    symmetry = parse(to_json(symmetry_of_axes(np.zeros(3), axes)), Symmetry, Path())
    assert (len(symmetry.continuous_axes), len(symmetry.rotations)) == (continuous, order)

    truth = alike = rotations(200)
    for axis, count in axes:
        alike = alike @ rotation_about(axis, 1.234 if count == np.inf else 2 * np.pi / count)
    assert symmetry.error(alike, truth).max() < 1e-6
    centres = region_centres(rotations(500, 1)[:, 2], 6, symmetry)
    if continuous < 3:
        assert np.array_equal(region_of(alike[:, 2], centres, symmetry), region_of(truth[:, 2], centres, symmetry))
        assert len(set(region_of(truth[:, 2], centres, symmetry))) == 6
        tilted = truth @ rotation_about(X, 0.1)
        assert symmetry.error(tilted, truth) == pytest.approx(0.1)


def test_axes_that_no_solid_has_are_refused():
    assert symmetry_of_axes(np.zeros(3), [(Z, 5), (X, 3)]) is None
    assert symmetry_of_axes(np.zeros(3), [(Z, np.inf), (X, 3)]) is None
