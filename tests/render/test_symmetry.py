import numpy as np
import pytest
import trimesh
from trimesh import creation

from posecore.geometry.rotations import rotation_about
from render import Mesh, find_symmetry, load_mesh
from render.models.symmetry_features import search_symmetry
from support import mesh_of, outside, refusal, render, rotations, run_json, write_obj


def moved(mesh, seed=0):
    return Mesh(3.7 * mesh.vertices @ rotations(1, seed)[0].T + (40, -7, 300), mesh.faces, mesh.colours)


def kind(symmetry):
    return len(symmetry.continuous_axes), len(symmetry.rotations)


def propeller(blades):
    blade = creation.box((1, 0.25, 0.08), trimesh.transformations.euler_matrix(0.5, 0, 0)).apply_translation(
        (0.7, 0, 0)
    )
    turns = (trimesh.transformations.rotation_matrix(2 * np.pi * k / blades, (0, 0, 1)) for k in range(blades))
    return creation.cone(0.3, 0.5) + [blade.copy().apply_transform(turn) for turn in turns]


def gear(teeth):
    shape = creation.cylinder(1, 0.3, 2 * teeth)
    angle = np.arctan2(shape.vertices[:, 1], shape.vertices[:, 0])
    shape.vertices[:, :2] *= 1 + 0.08 * np.cos(teeth * angle)[:, None]
    return shape


SHAPES = {
    "box": (lambda: creation.box((1, 2, 3)), (0, 4)),
    "nearly square box": (lambda: creation.box((1, 1.1, 3)), (0, 4)),
    "square prism": (lambda: creation.box((1, 1, 3)), (0, 8)),
    "cube": (lambda: creation.box((1, 1, 1)), (0, 24)),
    "tetrahedron": (lambda: trimesh.convex.convex_hull([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]), (0, 12)),
    "icosahedron": (creation.icosahedron, (0, 60)),
    "hexagonal prism": (lambda: creation.cylinder(1, 0.7, 6), (0, 12)),
    "five blades": (lambda: propeller(5), (0, 5)),
    "gear": (lambda: gear(17), (0, 34)),
    "cone": (lambda: creation.cone(1, 2, 64), (1, 1)),
    "cylinder": (lambda: creation.cylinder(1, 3, 64), (1, 2)),
    "sphere": (lambda: creation.icosphere(3), (3, 1)),
    "mug": (lambda: creation.cone(1, 2, 64) + creation.box((0.5, 0.2, 0.4)).apply_translation((0.8, 0, 0.6)), (0, 1)),
    "hidden part": (
        lambda: creation.box((1, 2, 3)) + creation.box((0.5, 0.6, 1)).apply_translation((0.1, 0.4, 0.7)),
        (0, 4),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_symmetry_of_a_tilted_off_centre_shape(name):
    make, expected = SHAPES[name]
    mesh = moved(mesh_of(make()))
    symmetry = find_symmetry(mesh)
    assert kind(symmetry) == expected
    if expected[0] == 1:
        assert abs(symmetry.continuous_axes[0] @ rotations(1)[0][:, 2]) > 0.99999
    elif expected[0] == 0 and name != "hidden part":
        for turn in symmetry.rotations:
            turned = (mesh.vertices - symmetry.centre) @ turn.T + symmetry.centre
            assert np.linalg.norm(turned[:, None] - mesh.vertices, axis=-1).min(1).mean() < 0.01 * mesh.ball[1]


def painted(shape, where, colour, rest=(200, 200, 200)):
    colours = np.where(where(shape.triangles_center)[:, None, None], colour, rest).repeat(3, 1).astype(np.uint8)
    return moved(Mesh(np.array(shape.vertices), np.array(shape.faces), colours), 1)


def test_colour_counts_where_it_shows():
    cube, ball = creation.box((1, 1, 1)), creation.icosphere(4)
    assert kind(find_symmetry(painted(cube, lambda p: p[:, 0] > 0.4, (255, 0, 0)))) == (0, 4)
    assert kind(find_symmetry(painted(cube, lambda p: p[:, 0] > 0.4, (205, 200, 200)))) == (0, 24)
    latitudes = np.linspace(0, np.pi, 33)
    globe = creation.revolve(np.column_stack([np.sin(latitudes), -np.cos(latitudes)]), sections=64)
    assert kind(find_symmetry(painted(globe, lambda p: p[:, 2] > 0, (0, 0, 0)))) == (1, 1)
    assert kind(find_symmetry(painted(ball, lambda p: (p[:, 2] > 0.8) | (p[:, 0] > 0.95), (0, 0, 0)))) == (0, 1)
    same_luma = painted(cube, lambda p: p[:, 0] > 0.4, (255, 0, 0), (76, 76, 76))
    assert (kind(find_symmetry(same_luma)), kind(find_symmetry(same_luma, colour=False))) == ((0, 4), (0, 24))


@pytest.mark.parametrize(
    ("name", "expected", "axis"),
    [("goblet.stl", (1, 1), 2), ("wingnut.obj", (0, 2), 1), ("fish.obj", (0, 1), None), ("bunny.obj", (0, 1), None)],
)
def test_real_models(name, expected, axis):
    symmetry = find_symmetry(load_mesh(outside(f"meshes/{name}")))
    assert kind(symmetry) == expected
    if axis is not None:
        direction = np.eye(3)[axis]
        assert symmetry.error(rotation_about(direction, np.pi)[None], np.eye(3)[None]) < np.radians(1)


def test_inspect_reports_what_was_read(tmp_path, capsys):
    facts = run_json(capsys, "inspect", write_obj(tmp_path / "box.obj"))
    assert (facts["faces"], facts["surface_area"], facts["size"], facts["closed"]) == (12, 22, [1, 2, 3], True)
    assert (facts["symmetry"]["continuous_axes"], facts["symmetry"]["discrete_order"]) == ([], 4)


def test_the_user_can_override_it(tmp_path, capsys):
    box = write_obj(tmp_path / "box.obj")
    store = render(
        tmp_path / "data", [box, "bracket", "bunny"], count=7, symmetry=("box=none", "bracket=y:inf@1,2,3", "z:3")
    )
    none, spun, threefold = (model["symmetry"] for model in store.manifest.to_json()["models"])
    assert (none["discrete_order"], threefold["discrete_order"]) == (1, 3)
    assert (spun["continuous_axes"], spun["centre"]) == ([[0, 1, 0]], [1, 2, 3])
    assert "No solid" in refusal(capsys, "render", "--model", box, "--symmetry", "z:5", "x:3")
    assert "the models are box" in refusal(capsys, "render", "--model", box, "--symmetry", "cup=none")


def with_lugs(shape, *places, size=0.04):
    return moved(mesh_of(shape + [creation.box((size,) * 3).apply_translation(place) for place in places]))


def drilled_cube():
    """A blind hole, 0.06 across, off the middle of one side."""
    cube, around = creation.box((1, 1, 1)), np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    outline, mouth = 0.5 * around, 0.03 * around + (0.25, 0.1)
    rings = [np.column_stack([points, np.full(4, z)]) for points, z in ((outline, 0.5), (mouth, 0.5), (mouth, 0.47))]
    quads = np.array([(k, (k + 1) % 4, 4 + (k + 1) % 4, 4 + k) for k in range(4)])
    quads = np.vstack([quads, quads + 4, [(8, 9, 10, 11)]]) + 8
    faces = np.vstack([cube.faces[cube.face_normals[:, 2] < 0.5], quads[:, :3], quads[:, [0, 2, 3]]])
    return Mesh(np.vstack([cube.vertices, *rings]), faces)


def marked_cube():
    cube = creation.box((1, 1, 1)).subdivide().subdivide().subdivide().subdivide()
    return painted(cube, lambda p: np.abs(p - (0.22, 0.09, 0.5)).max(1) < 0.03, (0, 0, 0))


NEARLY_SYMMETRIC = {
    "hole": (drilled_cube, (0, 1)),
    "mark": (marked_cube, (0, 1)),
    "lug": (lambda: with_lugs(creation.box((1, 1, 1)), (0.2, 0.1, 0.515)), (0, 1)),
    "lug in the middle": (lambda: with_lugs(creation.box((1, 1, 1)), (0, 0.515, 0)), (0, 4)),
    "keyed shaft": (lambda: with_lugs(creation.cylinder(0.5, 1, 64), (0.515, 0, 0)), (0, 2)),
    "cone with two lugs": (
        lambda: with_lugs(creation.cone(0.7, 1, 64), (0.4, 0, -0.01), (-0.4, 0, -0.01), size=0.03),
        (0, 2),
    ),
}


@pytest.mark.parametrize("name", NEARLY_SYMMETRIC)
def test_a_small_feature_takes_away_the_turns_that_move_it(name):
    make, expected = NEARLY_SYMMETRIC[name]
    finding = search_symmetry(make(), pixels_per_radius=64)
    assert kind(finding.symmetry) == expected
    assert "nearly symmetric" in finding.remark


def test_a_feature_that_is_too_small_to_see_is_named():
    finding = search_symmetry(drilled_cube(), pixels_per_radius=5)
    assert kind(finding.symmetry) == (0, 24)
    assert "too small to see" in finding.remark
