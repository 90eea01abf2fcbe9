"""Whole frames: their labels against a ray caster, their layouts, their options and their exports."""

import json
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ray_casting import cast, iou
from scipy.spatial import ConvexHull

from capsnet.commands.train import find_data
from capsnet.config import TrainConfig
from posecore import Store
from posecore.errors import PosewrightError
from posecore.io.files import asset
from render import ExportConfig, Mesh, RenderConfig, export_dataset, load_mesh, render_dataset, visible_mask, whole_mask
from render.export.coco import compressed, run_lengths
from render.export.yolo import _quoted
from render.gl.context import shared_context
from render.gl.surfaces import LoadedSurface
from render.meshes.surface import surface_of
from render.scenes.drawing import ScenePainter
from render.scenes.samples import SceneSampler
from render.scenes.scene import Body, Material
from render.scenes.shapes import shape_of
from render.scenes.solids import solids
from support import BOX_CORNERS, BOX_FACES, assert_same_data, box_of, refusal, render, run_json, write_obj

SIZE, INTRINSICS = (96, 72), (90.0, 96.0, 50.5, 33.0)
BRICK_M = 0.02 * BOX_CORNERS + (1, -2, 0.5)
"""In metres and far from its origin, beside the bracket in millimetres."""
BRICK_NAME = "no #1"
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # In pycocotools.


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "pictures").mkdir()
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50).save(folder / "pictures/a.png")
    models = "bracket", write_obj(folder / f"{BRICK_NAME}.obj", BRICK_M)
    options = {"size": SIZE, "intrinsics": INTRINSICS, "backgrounds": folder / "pictures", "symmetry": "none"}
    return {"model": models, "scenes": True, "exact": True, "count": 56, "workers": 1, **options}


@pytest.fixture(scope="module")
def store(settings, tmp_path_factory):
    return render(tmp_path_factory.mktemp("scenes") / "desk", **settings)


@pytest.fixture(scope="module")
def sampler(store):
    return SceneSampler(store.folder, store.manifest)


@pytest.fixture(scope="module")
def meshes():
    return [load_mesh(asset("bracket.ply")), Mesh(BRICK_M, BOX_FACES), *solids()]


def frame_of(store, split, row):
    return {name: column[row] for name, column in store.split(split).items()}


def exported(store, kind, **options):
    return Path(export_dataset(ExportConfig(store.folder, kind, **options))["out"])


def test_labels_agree_with_a_ray_caster(store, sampler, meshes):
    width, height = SIZE
    matrix, wide = store.manifest.intrinsics, store.manifest.intrinsics + [[0, 0, width], [0, 0, height], [0, 0, 0]]
    hidden = cut = 0
    for row in range(1, 6):
        frame, scene, depth = frame_of(store, "train", row), sampler.scene(row), sampler.depth(row)
        nearest = np.full((height, width), np.inf)
        for body in (*scene.instances, *scene.clutter):
            mesh = meshes[body.shape]
            own, _ = cast(body.radius * mesh.unit_vertices, mesh.faces, body.rotation, body.centre, matrix, *SIZE)
            nearest = np.minimum(nearest, np.where(own > 0, own * meshes[0].ball[1], np.inf))
        for index in np.flatnonzero(frame["model"] >= 0):
            model, pose = frame["model"][index], (frame["rotation"][index], frame["translation"][index])
            around, _ = cast(meshes[model].vertices, meshes[model].faces, *pose, wide, 3 * width, 3 * height)
            own_mm = around[height:-height, width:-width] * (1, 1000)[model]
            seen = (own_mm > 0) & (own_mm < nearest * (1 + 1e-6))
            visible = visible_mask(frame["masks"], index)
            assert (whole_mask(frame["masks"], index) != (own_mm > 0)).sum() <= 2
            assert (visible != seen).sum() <= 2
            assert np.abs(frame["box"][index] + (width, height, 0, 0) - box_of(around > 0)).max() <= 1
            assert tuple(frame["visible_box"][index]) == box_of(visible)
            assert frame["visible_share"][index] == pytest.approx(seen.sum() / (around > 0).sum(), abs=0.02)
            assert np.median(np.abs(depth / own_mm.clip(1e-9) - 1)[visible]) < 1e-3
            hidden += seen.sum() < (own_mm > 0).sum()
            cut += (own_mm > 0).sum() < (around > 0).sum()
    assert hidden and cut


def test_bodies_pass_through_nothing_and_resting_ones_touch_the_table(sampler, meshes):
    hulls = [ConvexHull(mesh.unit_vertices) for mesh in meshes]
    scenes = [sampler.scene(row) for row in range(40)]
    assert {scene.arrangement for scene in scenes} == {"resting", "piled", "floating"}
    assert 0 < sum(not scene.instances for scene in scenes) < 12
    for scene in scenes:
        bodies = [*scene.instances, *scene.clutter]
        corners = [body.radius * body.pose.apply(hulls[body.shape].points) for body in bodies]
        for pair in combinations(range(len(bodies)), 2):
            for one, other in (pair, pair[::-1]):
                body, planes = bodies[other], hulls[bodies[other].shape].equations
                local = (corners[one] - body.centre) @ body.rotation / body.radius
                assert (local @ planes[:, :3].T + planes[:, 3]).max(1).min() > -0.02
        if scene.table:
            for body, points in zip(bodies, corners, strict=True):
                heights = (points - scene.table.matrix[:, 3]) @ scene.lights.up / body.radius
                assert heights.min() > -0.01
                assert scene.arrangement == "piled" or (heights < 0.01).sum() >= 3


def test_a_brick_mostly_lies_flat_and_a_leaning_tower_never_stands():
    brick = shape_of(Mesh(BOX_CORNERS, BOX_FACES).unit_vertices, BOX_FACES)
    assert np.abs(brick.downs).max(1) == pytest.approx(1)
    flat, on_edge, on_end = np.bincount(np.abs(brick.downs).argmax(1), brick.probabilities)
    assert flat > on_edge > on_end > 0
    leaning = BOX_CORNERS + BOX_CORNERS[:, 2:] * (1, 0, 0)
    assert np.abs(shape_of(Mesh(leaning, BOX_FACES).unit_vertices, BOX_FACES).downs[:, 2]).max() < 0.9


def test_a_shadow_falls_where_the_light_is_blocked(store, sampler):
    scene = next(each for each in map(sampler.scene, range(20)) if each.table)
    lights = replace(scene.lights, key=np.ones(3), sky=np.full(3, 0.1), fill=np.zeros(3), softness=0.0)
    grey, spot = Material(np.full(3, 0.7), 0.0, 1.0), scene.table.matrix[:, 3]
    bare = replace(scene, instances=(), clutter=(), lights=lights, table=replace(scene.table, material=grey))
    ball = Body(12, np.eye(3), spot + 0.25 * scene.distance * lights.to_key, 0.06 * scene.distance, grey)
    shaded, lit = (sampler.painter.draw(each).image for each in (replace(bare, clutter=(ball,)), bare))
    x, y = np.rint(store.manifest.settings.camera.project(spot)).astype(int)
    assert shaded[y, x].mean() < 0.7 * lit[y, x].mean()
    assert (shaded == lit).mean() > 0.8


def test_textures_show_and_holes_in_them_are_no_part_of_a_mask(store, sampler):
    square = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    faces, texture = np.array([[0, 1, 2], [0, 2, 3]]), np.full((32, 32, 4), (255, 0, 0, 255), np.uint8)
    texture[:, 16:, 3] = 0
    paint = np.full((2, 3, 3), 255, np.uint8), (square[faces, :2] + 1) / 2, np.zeros(2, int), [texture]
    body = Body(0, np.eye(3), np.array([0, 0, 4.0]), 1.0, Material(np.ones(3), 0.0, 1.0))
    scene = replace(sampler.scene(0), instances=(body,), clutter=(), table=None, distance=4.0)
    for cutoff in (0.5, 0.0):  # Cut out, and blended.
        mesh = Mesh(square, faces, *paint, alpha_cutoff=np.full(2, cutoff, np.float32))
        mesh.texture_wraps = np.ones((1, 2), int)
        surface, camera = LoadedSurface(shared_context(), surface_of(mesh)), store.manifest.settings.camera
        pictures = np.zeros((1, 4, 4, 3), np.uint8)
        layers = ScenePainter(shared_context(), camera, 1, lambda *_, own=surface: own, pictures).draw(scene)
        seen = layers.instance == 1
        assert seen.sum() == layers.silhouettes[0].mask.sum() == pytest.approx(90 * 96 / 16, rel=0.1)
        red, green, _ = layers.image[seen].mean(0)
        assert red > 2 * green


def test_simplified_surfaces_keep_the_masks_and_paint_is_kept(settings):
    options = {"model": "bunny", "exact": False, "count": 2, "instances": 1, "paint": "blue", "finish": "matt"}
    store = render(Path("bunny"), **settings | options | {"scale": 0.5, "layers": "depth"})
    mesh, frame = load_mesh(asset("bunny.ply")), frame_of(store, "train", 1)
    assert store.manifest.models[0].levels
    pose = frame["rotation"][0], frame["translation"][0]
    depth, _ = cast(mesh.vertices, mesh.faces, *pose, store.manifest.intrinsics, *SIZE)
    seen = visible_mask(frame["masks"], 0)
    assert iou(whole_mask(frame["masks"], 0), depth > 0) > 0.97
    assert np.median(np.abs(frame["depth"] - depth)[seen]) < 0.01 * mesh.ball[1]
    red, green, blue = np.median(frame["image"][seen], 0)
    assert blue > 2 * max(red, green)


def test_a_sample_depends_on_nothing_but_its_index(store, sampler, settings):
    for shard in (1, 0):
        render_dataset(RenderConfig(out=Path("parts"), shard=f"{shard}/2", **settings))
    assert_same_data(Store("parts"), store)
    alone = sampler.samples(range(50, 51))
    for name, value in frame_of(store, "test", 2).items():
        assert alone[name][0].tobytes() == value.tobytes(), name


@pytest.mark.parametrize(
    "options",
    ["--yaw 0 90", "--shift 0", "--classes 3", "--layers normals", "--roll 0 90 5", "--pitch -5", "--instances 13"],
)
def test_options_that_mean_nothing_are_refused_by_name(options, capsys):
    assert options.split()[0] in refusal(capsys, "render", "--model", "bracket", "--scenes", *options.split())


@pytest.mark.parametrize("options", ["--paint red", "--finish matt", "--instances 0", "--unit mm"])
def test_the_options_of_scenes_need_them(options, capsys):
    assert "needs --scenes" in refusal(capsys, "render", "--model", "bracket", *options.split())


def test_models_of_very_different_sizes_are_refused(settings):
    with pytest.raises(PosewrightError, match="--unit"):
        render(Path("data"), **settings, unit="mm")
    assert not Path("data").exists()


def test_other_commands_describe_scenes_or_say_that_they_cannot_use_them(store, capsys):
    report = run_json(capsys, "inspect", store.folder)
    assert report["kind"] == "scenes"
    assert report["models"][BRICK_NAME]["diameter_mm"] == pytest.approx(20 * np.sqrt(14), rel=1e-3)
    commands = ["train-capsnet --data", "evaluate --run bracket --data", "view"]
    for words in (*commands, *(f"export --format {kind} --data" for kind in ("npz", "idx", "png"))):
        assert "scenes" in refusal(capsys, *words.split(), store.folder)
    shutil.copytree(store.folder, "datasets/desk")
    with pytest.raises(PosewrightError, match="holds scenes"):
        find_data(TrainConfig())


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=60)))
def test_run_lengths_are_those_of_pycocotools(mask):
    assert compressed(run_lengths(mask)).encode() == coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]


@pytest.mark.parametrize("name", ["no", "007", "a: b # c", 'it\'s "x" \\n', "Tür\u2028\x85😀", "*a", "\n"])
def test_a_name_stays_text_in_yaml(name):
    assert yaml.safe_load(f"name: {_quoted(name)}") == {"name": name}


def test_coco_and_yolo_have_the_visible_instances(store):
    folder, yolo = exported(store, "coco"), exported(store, "yolo")
    coco = COCO(folder / "annotations/instances_val.json")
    assert [each["name"] for each in coco.loadCats([1, 2])] == ["bracket", BRICK_NAME]
    described = yaml.safe_load((yolo / "data.yaml").read_text())
    assert described["names"] == {0: "bracket", 1: BRICK_NAME}
    for row, image in enumerate(coco.dataset["images"]):
        frame, name = frame_of(store, "test", row), image["file_name"]
        for path in (folder / "images/val" / name, yolo / described["val"] / name):
            assert np.array_equal(Image.open(path), frame["image"])
        lines = (yolo / "labels/val" / name).with_suffix(".txt").read_text().splitlines()
        assert len(lines) == (frame["model"] >= 0).sum()
        for index, (entry, line) in enumerate(zip(coco.imgToAnns[image["id"]], lines, strict=True)):
            assert np.array_equal(coco.annToMask(entry), visible_mask(frame["masks"], index))
            assert entry["bbox"] == coco_mask.toBbox(entry["segmentation"]).tolist()
            assert entry["area"] == coco_mask.area(entry["segmentation"])
            model, *shares = map(float, line.split())
            middle, size = np.reshape(shares, (2, 2)) * SIZE
            assert model == entry["category_id"] - 1 == frame["model"][index]
            assert [*(middle - size / 2), *size] == pytest.approx(entry["bbox"], abs=1e-3)
    scorer = COCOeval(coco, coco.loadRes([entry | {"score": 1} for entry in coco.dataset["annotations"]]), "segm")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert scorer.stats[0] == pytest.approx(1)


def test_single_objects_export_to_coco():
    store = render(Path("data"), count=7, layers="mask", exact=True, symmetry="none", workers=1)
    coco = COCO(exported(store, "coco") / "annotations/instances_val.json")
    (entry,) = coco.dataset["annotations"]
    assert np.array_equal(coco.annToMask(entry), store.split("test")["mask"][0])


def test_bop_is_in_millimetres_and_is_scored(store, capsys):
    folder = exported(store, "bop")
    scene = folder / "test/000000"
    truths, infos, cameras = (json.loads((scene / f"scene_{n}.json").read_text()) for n in ("gt", "gt_info", "camera"))
    models = {number: trimesh.load_mesh(folder / f"models/obj_{number:06d}.ply") for number in (1, 2)}
    assert models[2].extents == pytest.approx((20, 40, 60), rel=1e-4)
    checked = set()
    for image in list(truths)[:4]:
        depth = np.array(Image.open(scene / f"depth/{int(image):06d}.png")) * cameras[image]["depth_scale"]
        for index, (truth, info) in enumerate(zip(truths[image], infos[image], strict=True)):
            model, matrix = models[truth["obj_id"]], np.reshape(cameras[image]["cam_K"], (3, 3))
            pose = np.reshape(truth["cam_R_m2c"], (3, 3)), truth["cam_t_m2c"]
            own, _ = cast(np.array(model.vertices), np.array(model.faces), *pose, matrix, *SIZE)
            name = f"{int(image):06d}_{index:06d}.png"
            whole, seen = (np.array(Image.open(scene / kind / name)) > 0 for kind in ("mask", "mask_visib"))
            assert (whole != (own > 0)).sum() <= 2
            assert np.median(np.abs(depth - own)[seen]) < 0.3
            assert tuple(np.add(info["bbox_visib"], (0, 0, 1, 1))) == box_of(seen)
            checked.add(truth["obj_id"])
    assert checked == {1, 2}
    targets = json.loads((folder / "test_targets_bop19.json").read_text())
    scores = run_json(capsys, "evaluate", "--run", "bracket", "--data", folder)
    assert scores["count"] == sum(target["inst_count"] for target in targets if target["obj_id"] == 1)
