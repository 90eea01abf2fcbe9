"""Rendering and exporting take nothing of the user's, and never mix the samples of two releases."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from posecore import PosewrightError, Store
from posecore.data import shard_writer
from posecore.data.manifest import ObjectManifest
from support import ROOT, linux_only, refusal, render, run_json, write_obj

DATA = Path("data")
RENDER = "render", "--model", "bracket", "--out", DATA, "--count", 14, "--symmetry", "none", "--exact", "--workers", 1


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """What RENDER writes."""
    return render(tmp_path_factory.mktemp("small") / "data", count=14, symmetry="none", exact=True, workers=1).folder


def keep(*paths):
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text("mine")
    return paths


def kept(paths):
    return all(Path(path).read_text() == "mine" for path in paths)


def edit(path, **changes):
    """None removes a key."""
    value = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: each for key, each in value.items() if key not in changes or each is not None}))


def as_older_release(folder):
    edit(folder / "manifest.json", revision=None)
    for path in [*folder.glob("*/shard.json"), *folder.glob("source/.*")]:
        path.unlink()


@pytest.mark.parametrize("older", [False, True])
def test_rendering_again_keeps_what_the_user_put_in_the_data_set(small, older, capsys):
    shutil.copytree(small, DATA)
    if older:
        as_older_release(DATA)
    mine = keep("data/source/notes.txt", "data/source/7.mesh.npz", "data/shard-0-of-1/mine.npy")
    meshes = [write_obj(DATA / "source/part.obj"), write_obj(DATA / "shard-0-of-1/part.obj")]
    for mesh in meshes:  # The second has the settings of the first.
        run_json(capsys, *RENDER[:2], mesh, *RENDER[3:], "--overwrite")
        assert Store(DATA).manifest.models[0].name == "part"
    assert kept(mine)
    assert all(mesh.exists() for mesh in meshes)


def test_rendering_stops_before_it_would_replace_a_file_of_the_users(small, capsys):
    shutil.copytree(small, DATA)
    mine = keep("data/shard-0-of-1/mask.npy")
    assert "mask.npy has a result's name" in refusal(capsys, *RENDER, "--layers", "mask", "--overwrite")
    assert kept(mine)
    assert Store(DATA).manifest.rows == 14


def test_rendering_hands_again_keeps_the_users_files_and_rig(capsys):
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-1.zip")
    job = "render-hands", "--out", "hands", "--count", 2, "--overwrite"
    mine = keep("hands/source/notes.txt", "hands/shard-0-of-1/notes.txt")
    assert "is an input" in refusal(capsys, *job, "--hand", "hands/source/hand.npz")
    run_json(capsys, *job)
    assert Store("hands").manifest.rows == 2
    assert kept(mine)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("form", ["idx", "png", "bop"])
def test_exporting_again_replaces_the_export_and_nothing_else(small, form, recorded, capsys):
    job = "export", "--data", small, "--out", "out", "--overwrite", "--format"
    run_json(capsys, *job, form)
    if not recorded:
        next(Path("out").glob(".posewright-*")).unlink()
    mine = keep("out/notes.txt", "out/train/image/999999.png", "out/models/obj_000002.ply", "out/train/mask/000000.png")
    run_json(capsys, *job, "idx")
    assert kept(mine)
    left = {path.as_posix() for path in Path("out").rglob("[!.]*") if path.is_file() and "-idx" not in path.name}
    assert left == {*mine, "out/posewright-export.txt"}
    assert not Path("out/test").exists()


def test_an_export_never_replaces_a_file_that_only_has_its_name(small, capsys):
    job = "export", "--data", small, "--overwrite", "--format"
    np.savez("mnist.npz", x_train=[1])
    assert "not an export" in refusal(capsys, *job, "npz", "--out", "mnist.npz")
    assert "not an export" in refusal(capsys, *job, "npz", "--out", small / "manifest.json")
    for _ in range(2):
        run_json(capsys, *job, "npz", "--out", "own.npz")
    run_json(capsys, *job, "idx", "--out", "out")
    mine = keep("out/labels.csv")
    assert "labels.csv has a result's name" in refusal(capsys, *job, "png", "--out", "out")
    assert kept(mine)
    assert Path("out/train-images-idx3-ubyte").exists()


def test_an_older_data_set_is_already_made_but_is_not_continued(small, capsys):
    as_older_release(shutil.copytree(small, DATA))
    assert Store(DATA).manifest.identity == Store(small).manifest.identity
    written = (DATA / "shard-0-of-1/image.npy").stat().st_mtime_ns
    run_json(capsys, *RENDER)
    assert (DATA / "shard-0-of-1/image.npy").stat().st_mtime_ns == written

    (DATA / "shard-0-of-1").rename(DATA / "shard-0-of-1.unfinished")
    assert "begun by another release" in refusal(capsys, *RENDER)
    run_json(capsys, *RENDER, "--overwrite")
    assert Store(DATA).manifest.revision == ObjectManifest.CURRENT_REVISION


@pytest.mark.parametrize(
    ("change", "cause"),
    [(None, "another release"), ({"revision": 99}, "another release"), ({"identity": "0"}, "other settings")],
)
def test_a_shard_from_elsewhere_is_refused(small, change, cause):
    origin = shutil.copytree(small, DATA) / "shard-0-of-1/shard.json"
    if change:
        edit(origin, **change)
    else:
        origin.unlink()
    with pytest.raises(PosewrightError, match=f"shard-0-of-1 .*{cause}"):
        Store(DATA)


@linux_only
def test_no_process_has_a_shards_files_open_when_it_is_renamed(monkeypatch, capsys):
    finish, seen = shard_writer.finish, []

    def open_files():
        tasks = Path("/proc/self/task").iterdir()
        workers = [pid for task in tasks for pid in (task / "children").read_text().split()]
        assert workers
        return [os.path.realpath(link) for pid in ("self", *workers) for link in Path(f"/proc/{pid}/fd").iterdir()]

    def look_and_finish(*arguments):
        seen.append([path for path in open_files() if ".unfinished" in path])
        finish(*arguments)

    monkeypatch.setattr(shard_writer, "finish", look_and_finish)
    run_json(capsys, *RENDER)
    assert seen == [[]]


def test_occluders_are_where_every_release_has_put_them(capsys):
    """BOP export draws them again for stored images. The shares are those of release 0.1.0. If they must change, the
    export has to refuse the data sets of earlier revisions."""
    render(DATA, count=14, size=48, randomize=True, symmetry="none", exact=True, workers=1)
    job = "export", "--data", DATA, "--format", "bop", "--out"
    run_json(capsys, *job, "bop")
    infos = json.loads(Path("bop/train/000000/scene_gt_info.json").read_text())
    shares = [infos[str(image)][0]["visib_fract"] for image in range(12)]
    assert shares == pytest.approx([1, 1, 1, 1, 0.91, 0.68, 1, 1, 1, 1, 0.99, 0.85], abs=0.03)
    for path in (DATA / "manifest.json", DATA / "shard-0-of-1/shard.json"):
        edit(path, revision=99)
    assert "later release" in refusal(capsys, *job, "later")


def test_a_network_is_never_exported_over_another_file(capsys):
    pytest.importorskip("onnx")
    mine = keep("exports/bracket.onnx")
    assert "not an export" in refusal(capsys, "export", "--run", "bracket", "--format", "onnx", "--overwrite")
    assert kept(mine)
