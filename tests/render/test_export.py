import csv
import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image
from ray_casting import cast, iou

from render import ExportConfig, export_dataset
from support import BOX_CORNERS, all_arrays, refusal, render, rotations, run_json, write_obj


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def test_npz_has_the_keys_of_keras(bracket_data, capsys):
    out = run_json(capsys, "export", "--data", bracket_data.folder, "--format", "npz")["out"]
    with np.load(out) as archive:
        assert (archive["x_train"].shape, archive["y_train"].dtype) == ((1200, 28, 28), np.uint8)
        for (split, name), values in all_arrays(bracket_data).items():
            assert np.array_equal(archive[f"{ {'image': 'x', 'label': 'y'}.get(name, name) }_{split}"], values)


def test_idx_has_the_names_and_headers_of_mnist(bracket_data, tmp_path):
    export_dataset(ExportConfig(bracket_data.folder, "idx", tmp_path / "idx"))
    stored = all_arrays(bracket_data)
    for split, prefix, count in (("train", "train", 1200), ("test", "t10k", 200)):
        images = (tmp_path / f"idx/{prefix}-images-idx3-ubyte").read_bytes()
        assert images == struct.pack(">4I", 2051, count, 28, 28) + stored[split, "image"].tobytes()
        labels = (tmp_path / f"idx/{prefix}-labels-idx1-ubyte").read_bytes()
        assert labels == struct.pack(">2I", 2049, count) + bytes(stored[split, "label"].tolist())
        turns = np.fromfile(tmp_path / f"idx/{prefix}-rotation-idx3-double", ">f8", offset=16)
        assert np.array_equal(turns, stored[split, "rotation"].ravel())


def test_png_and_csv_hold_every_sample_and_names_stay_text(tmp_path):
    models = [write_obj(tmp_path / '=HYPERLINK("a,b").obj'), "bracket"]
    stored = all_arrays(render(tmp_path / "data", models, count=21, color=True, layers=("depth", "mask", "normals")))
    export_dataset(ExportConfig(tmp_path / "data", "png", tmp_path / "png"))
    with (tmp_path / "png/labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 21
    assert [row["model"] for row in rows[:2]] == ['\'=HYPERLINK("a,b")', "bracket"]
    for row in rows:
        path = tmp_path / "png" / row["file"]
        sample = {name: values[int(path.stem)] for (split, name), values in stored.items() if split == row["split"]}
        assert np.array_equal(pixels(path), sample["image"])
        assert np.array_equal(pixels(path.parents[1] / "mask" / path.name) == 255, sample["mask"])
        step = float(row["depth_step"])
        assert np.abs(pixels(path.parents[1] / "depth" / path.name) * step - sample["depth"]).max() < 0.52 * step
        assert [float(row[f"r{i}{j}"]) for i in "123" for j in "123"] == sample["rotation"].ravel().tolist()
        assert [float(row[f"t{axis}"]) for axis in "xyz"] == sample["translation"].tolist()


def bop_samples(root):
    for scene in sorted(root.glob("t*/*/")):
        tables = [json.loads((scene / f"scene_{name}.json").read_text()) for name in ("gt", "camera", "gt_info")]
        for key in tables[0]:
            (truth,), camera, (info,) = (table[key] for table in tables)
            model = trimesh.load(root / f"models/obj_{truth['obj_id']:06d}.ply", process=False)
            pose = np.reshape(truth["cam_R_m2c"], (3, 3)), np.array(truth["cam_t_m2c"])
            yield scene, f"{int(key):06d}", truth["obj_id"], model, pose, camera, info


def test_bop_matches_an_independent_projection(tmp_path):
    tilted = write_obj(tmp_path / "box.obj", 0.05 * BOX_CORNERS @ rotations(1)[0] + (300, 20, -5))
    store = render(tmp_path / "data", [tilted, "bracket"], count=14, size=128, intrinsics=(250, 240, 60, 66), shift=6)
    root = tmp_path / "bop"
    export_dataset(ExportConfig(store.folder, "bop", root))
    models = json.loads((root / "models/models_info.json").read_text())
    assert models["1"]["diameter"] == pytest.approx(50 * np.sqrt(14))  # The box was in metres.
    assert models["2"]["size_x"] == pytest.approx(60)
    assert models["1"]["min_y"] == pytest.approx(-models["1"]["size_y"] / 2)
    assert len(json.loads((root / "test_targets_bop19.json").read_text())) == 2

    samples = list(bop_samples(root))
    assert len(samples) == 14
    for scene, name, number, model, pose, camera, info in samples:
        depth, _ = cast(model.vertices, model.faces, *pose, np.reshape(camera["cam_K"], (3, 3)), 128, 128)
        mask, stored = pixels(scene / f"mask/{name}_000000.png") > 0, pixels(scene / f"depth/{name}.png")
        assert stored.dtype == np.uint16
        assert iou(mask, depth > 0) > 0.995
        error = np.abs(stored * camera["depth_scale"] - depth)[mask & (depth > 0)]
        assert np.quantile(error, 0.99) < 1e-3 * models[str(number)]["diameter"]
        assert np.array_equal(pixels(scene / f"gray/{name}.png"), store.split(scene.parent.name)["image"][int(name)])
        ys, xs = np.nonzero(mask)
        assert info["bbox_obj"] == info["bbox_visib"] == [xs.min(), ys.min(), np.ptp(xs), np.ptp(ys)]
        assert (info["px_count_all"], info["visib_fract"]) == (mask.sum(), 1)

    corners = samples[0][3].vertices
    assert len(models["1"]["symmetries_discrete"]) == 3
    for transform in np.reshape(models["1"]["symmetries_discrete"], (-1, 4, 4)):
        turned = corners @ transform[:3, :3].T + transform[:3, 3]
        assert np.linalg.norm(turned[:, None] - corners, axis=-1).min(1).max() < 0.01


def test_bop_counts_what_is_hidden_or_cut_off(tmp_path):
    render(
        tmp_path / "data", write_obj(tmp_path / "a.obj"), count=28, size=48, color=True, randomize=True, scale=(1, 1.8)
    )
    export_dataset(ExportConfig(tmp_path / "data", "bop", tmp_path / "bop", "in"))
    hidden = cut = 0
    for scene, name, _, model, pose, camera, info in bop_samples(tmp_path / "bop"):
        assert np.ptp(model.vertices[:, 0]) == pytest.approx(25.4)
        wide = np.reshape(camera["cam_K"], (3, 3)) + np.array([[0, 0, 48], [0, 0, 48], [0, 0, 0]])
        whole = cast(model.vertices, model.faces, *pose, wide, 144, 144)[0] > 0
        mask, visible = (pixels(scene / f"{kind}/{name}_000000.png") > 0 for kind in ("mask", "mask_visib"))
        assert iou(mask, whole[48:96, 48:96]) > 0.99
        assert info["visib_fract"] == pytest.approx(visible.sum() / whole.sum(), 0.01)
        assert info["bbox_obj"][0] == pytest.approx(np.nonzero(whole)[1].min() - 48, abs=1)
        assert pixels(scene / f"rgb/{name}.png").shape == (48, 48, 3)
        hidden, cut = hidden + (visible.sum() < mask.sum()), cut + (mask.sum() < 0.98 * whole.sum())
    assert hidden
    assert cut


def test_an_export_is_replaced_only_when_asked(bracket_data, tmp_path, capsys):
    job = ["export", "--data", bracket_data.folder, "--format", "idx", "--out"]
    run_json(capsys, *job, "idx")
    assert "add --overwrite" in refusal(capsys, *job, "idx")
    run_json(capsys, *job, "idx", "--overwrite")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.txt").write_text("years of work")
    assert "other files" in refusal(capsys, *job, "mine", "--overwrite")
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["thesis.txt"]
