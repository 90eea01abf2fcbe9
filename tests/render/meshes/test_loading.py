"""From names to files, and from files to their readers."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mesh_files import crash, hang, load
from posecore import PosewrightError
from render import load_mesh
from render.meshes import isolation, loading
from render.meshes.loading import find_models
from support import ROOT, outside, write_obj


@pytest.mark.parametrize("name", ["bunny", "bunny.obj", "bunny.ply", "bracket", "bracket.ply"])
def test_bundled_models_go_by_their_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert [path.name for path in find_models([name])] == [f"{Path(name).stem}.ply"]


@pytest.mark.parametrize("name", ["bracket.step", "bracket.obj", "bunny.stl", "parts/bracket", "./bracket.ply"])
def test_a_missing_file_is_not_replaced_by_a_bundled_model(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PosewrightError, match=f"no file {name}"):
        find_models([name])


def test_a_folder_gives_its_linked_models_and_names_those_left_out(tmp_path, capsys):
    folder, elsewhere = tmp_path / "models", tmp_path / "elsewhere"
    for each in (folder, elsewhere):
        each.mkdir()
        write_obj(each / "a.obj")
    for name in ("b.blend", "c.SLDPRT", "a.mtl", "notes.txt", ".d.obj"):
        (folder / name).touch()
    (folder / "linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(folder)
    assert find_models([folder]) == [folder / "a.obj", folder / "linked/a.obj"]
    assert "cannot be read: b.blend, c.SLDPRT." in " ".join(capsys.readouterr().err.split())


def test_a_missing_library_is_named_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda module: None)
    with pytest.raises(PosewrightError, match="Run: pip install usd-core"):
        load(tmp_path, "a.usdz", "x")


def test_a_library_is_imported_only_for_its_format(tmp_path):
    program = "import sys, render; render.load_mesh(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", program, write_obj(tmp_path / "a.obj")]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.split()
    assert "numpy" in imported
    assert not {"cascadio", "collada", "DracoPy", "meshopt", "pxr", "trimesh", "ufbx"}.intersection(imported)


def test_a_crash_in_a_library_becomes_a_message(tmp_path):
    with pytest.raises(PosewrightError, match=r"a\.obj: the library that reads it crashed"):
        isolation.read_isolated(crash, write_obj(tmp_path / "a.obj"))


def test_a_library_that_hangs_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "LEAST_SECONDS", 0.2)
    with pytest.raises(PosewrightError, match=r"a\.obj: the library that reads it did not finish"):
        isolation.read_isolated(hang, write_obj(tmp_path / "a.obj"))


def test_ordinary_files_give_their_area_and_size():
    with outside("ordinary/expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        mesh = load_mesh(outside("ordinary") / row["file"])
        assert mesh.face_areas.sum() == pytest.approx(float(row["surface_area"]), 1e-3), row["file"]
        size = [float(row[f"size_{axis}"]) for axis in "xyz"]
        assert np.ptp(mesh.vertices, axis=0) == pytest.approx(size, abs=1e-4), row["file"]
    assert len(load_mesh(outside("ordinary/assimp/spider.obj")).textures) == 4
    assert load_mesh(outside("ordinary/draco/Box_Draco.glb")).face_areas.sum() == pytest.approx(6, 1e-2)


def test_ordinary_files_of_other_formats_give_their_area():
    concave = load_mesh(outside("ordinary/assimp/ConcavePolygon.dae"))
    assert concave.face_areas.sum() == pytest.approx(0.245497, 1e-3)
    cube = load_mesh(outside("ordinary/assimp/phong_cube.fbx"))
    assert cube.face_areas.sum() == pytest.approx(6)
