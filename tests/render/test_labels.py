"""Depth, masks and normals are the same whichever way they are made."""

import numpy as np
import pytest
import trimesh
from ray_casting import cast

from posecore.data.manifest import ObjectManifest
from render import Mesh, Renderer
from render.dataset.samples import Sampler
from render.drawing import full_surface
from render.drawing.ray_casting import RayCaster, can_cast_rays
from support import all_arrays, mesh_of, render, rotations

needs_embree = pytest.mark.skipif(not can_cast_rays(), reason="embreex has no wheel for this processor")
LAYERS = ("depth", "mask", "normals")


def bumpy_bowl():
    shape = trimesh.creation.icosphere(4)
    vertices = shape.vertices * (1 + 0.15 * np.sin(5 * shape.vertices).prod(1, keepdims=True)) * (10, 7, 5) + 300
    return Mesh(vertices, shape.faces[shape.triangles_center[:, 2] > -0.6])


def assert_alike(got, wanted, radius):
    both = got["mask"] & wanted["mask"]
    assert (got["mask"] != wanted["mask"]).sum() < 0.003 * both.sum()
    assert np.mean((got["depth"] > 0) != (wanted["depth"] > 0)) < 1e-3
    assert np.quantile(np.abs(got["depth"] - wanted["depth"]), 0.99) < 2e-3 * radius
    assert np.quantile(np.abs(got["normals"] - wanted["normals"]).astype(float), 0.99) < 0.01


@needs_embree
def test_a_heavy_mesh_gets_its_labels_from_rays_and_they_are_the_drawn_ones(monkeypatch):
    mesh, turns = bumpy_bowl(), rotations(9)
    renderer = Renderer(mesh, (30, 22), intrinsics=(40, 46, 13.2, 11.9), exact=True)
    # Some leave the frame, and in the last two the camera is inside the model's sphere.
    moves = renderer.translations(turns, [0.5, 0.7, 0.9, 1, 1, 1, 1.5, 6, 9]) + np.linspace(-3, 3, 9)[:, None]
    calls, original = [], RayCaster.labels
    monkeypatch.setattr(RayCaster, "labels", lambda *arguments: calls.append(1) or original(*arguments))
    from_rays = renderer.render(turns, moves, layers=LAYERS)
    monkeypatch.setattr(full_surface, "FACES_PER_RAY", np.inf)
    assert_alike(from_rays, renderer.render(turns, moves, layers=LAYERS), mesh.ball[1])
    assert len(calls) == 1

    depth, _ = cast(mesh.vertices, mesh.faces, turns[3], moves[3], renderer.camera.matrix, 30, 22)
    assert np.abs(from_rays["depth"][3] - depth).max() < 1e-4 * mesh.ball[1]


@needs_embree
def test_occluders_cover_labels_that_come_from_rays(tmp_path, monkeypatch):

    store = render(tmp_path / "data", "bunny", count=70, size=20, randomize=True, layers=LAYERS, workers=1)
    stored = {name: values for (split, name), values in all_arrays(store).items() if split == "train"}
    assert ((stored["depth"] > 0) & ~stored["mask"]).any()
    monkeypatch.setattr(full_surface, "FACES_PER_RAY", np.inf)
    manifest = store.manifest_of(ObjectManifest)
    assert_alike(stored, Sampler(store.folder, manifest).samples(range(60)), manifest.models[0].radius)


@pytest.mark.parametrize("inside_out", [False, True])
def test_skipping_back_faces_never_changes_a_label(inside_out):
    mesh = mesh_of(trimesh.creation.icosphere(2))
    if inside_out:  # One cap is pushed through the other side.
        mesh.vertices[mesh.vertices[:, 2] > 0.9, 2] = -1.6
    renderer, turns = Renderer(mesh, 48, exact=True), rotations(30)
    together = renderer.render(turns, layers="depth")["depth"]
    assert renderer._painter._full._shows_no_back != inside_out
    in_small_calls = np.vstack([renderer.render(some, layers="depth")["depth"] for some in np.split(turns, 3)])
    assert np.mean(np.abs(together - in_small_calls) > 0.01) < 1e-3
