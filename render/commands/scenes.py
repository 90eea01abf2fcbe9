"""`render --scenes`: prepare the models, then have workers fill one shard of a data set of whole frames."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ImageColor

from posecore.compute.workers import Workers
from posecore.data.manifest import SceneManifest, SceneSettings
from posecore.data.shard_jobs import fill_shard, summary
from posecore.data.writer import matching_manifest, publish, require_space, staging
from posecore.errors import PosewrightError, require
from posecore.geometry.camera import Camera
from posecore.io.console import say
from posecore.io.files import Json
from render.config import RenderConfig, shard_of
from render.dataset import backgrounds
from render.dataset.source import BACKGROUNDS, ImportedModel, import_model
from render.gl.workers import worker_count
from render.meshes.loading import find_models, model_names
from render.models.symmetry_options import specs_by_model
from render.renderer import make_camera
from render.scenes.contact_sheet import write_contact_sheet
from render.scenes.samples import SceneSampler, scene_fields
from render.scenes.source import prepare_model, units_in_mm

FIELD_OF_VIEW_DEG = 45.0
DEFAULT_PIXELS, MOST_DEFAULT_FRAMES = 2100 * 640 * 480, 35_000
"""At five bytes a pixel, a data set takes 3.2 GB at most."""
DEFAULT_PITCH, DEFAULT_ROLL, DEFAULT_INSTANCES, EMPTY_SHARE = (15.0, 85.0), (-20.0, 20.0), (1, 10), 0.1
SMALLEST_SCALE, SMALLEST_DIAMETER_PX, SCALE_RATIO, LARGEST_SCALE = 0.12, 24, 3.5, 0.8
LARGEST_BACKGROUND, GENERATED_BACKGROUNDS = 256, 64
"""Pictures are kept at twice this side."""
CHUNK_PIXELS, MAX_CHUNK_ROWS = 2**21, 50


def render_scenes(config: RenderConfig, default_name: str) -> Json:
    started = time.perf_counter()
    paths, camera = find_models(config.model), make_camera(config.size, config.intrinsics, FIELD_OF_VIEW_DEG)
    if camera.doubt:
        say(camera.doubt)
    shard, shards = shard_of(config.shard)
    folder = Path(config.out or Path("datasets", f"{default_name}-scenes"))
    pixels = camera.width * camera.height
    count = config.count or min(MOST_DEFAULT_FRAMES, DEFAULT_PIXELS // pixels)
    chunk_rows = max(1, min(MAX_CHUNK_ROWS, CHUNK_PIXELS // pixels))
    busy = max(len(paths), count // chunk_rows // shards)
    with Workers(config.workers or worker_count(busy, config.gpu)) as workers:
        manifest = _prepare(folder, config, paths, camera, count, shards, chunk_rows, workers)
        sampler = partial(SceneSampler, folder, manifest, config.gpu)
        wrote = fill_shard(folder, manifest, shard, workers, sampler, overwrite=config.overwrite)
    result = summary(folder, manifest, write_contact_sheet, redraw=wrote)
    return result | {"seconds": round(time.perf_counter() - started, 2)}


def _paint(name: str | None) -> tuple[int, int, int] | None:
    if name is None:
        return None
    try:
        red, green, blue, *_ = ImageColor.getrgb(name)
    except ValueError:
        raise PosewrightError(f"--paint is a colour such as orange or '#c0c0c0', not {name!r}.") from None
    return red, green, blue


def _default_scales(camera: Camera) -> tuple[float, float]:
    """In a small frame things are larger, so that they can still be recognised."""
    smallest = min(max(SMALLEST_SCALE, SMALLEST_DIAMETER_PX / min(camera.width, camera.height)), LARGEST_SCALE / 2)
    return round(smallest, 3), round(min(SCALE_RATIO * smallest, LARGEST_SCALE), 3)


def _settings(
    config: RenderConfig, models: list[ImportedModel], camera: Camera, count: int, shards: int, pictures: list[Path]
) -> SceneSettings:
    require(
        config.paint is None or not all(model.coloured for model in models),
        "--paint is for meshes without colours, and these have their own. Leave it out.",
    )
    return SceneSettings(
        models=tuple(model.facts.digest for model in models),
        units_mm=units_in_mm(models, config.unit),
        units_given=bool(config.unit),
        up=tuple(config.up or model.up_axis for model in models),
        count=count,
        shards=shards,
        camera=camera,
        seed=config.seed,
        instances=(config.instances[0], config.instances[-1]) if config.instances else DEFAULT_INSTANCES,
        empty_share=0.0 if config.instances else EMPTY_SHARE,
        pitch=(config.pitch[0], config.pitch[-1]) if config.pitch else DEFAULT_PITCH,
        roll=(config.roll[0], config.roll[-1]) if config.roll else DEFAULT_ROLL,
        scale=(config.scale[0], config.scale[-1]) if config.scale else _default_scales(camera),
        paint=_paint(config.paint),
        finish=config.finish,
        backgrounds=backgrounds.digest(pictures) if pictures else None,
        exact=config.exact,
        depth="depth" in config.layers,
        symmetry=config.symmetry,
    )


def _prepare(
    folder: Path,
    config: RenderConfig,
    paths: list[Path],
    camera: Camera,
    count: int,
    shards: int,
    chunk_rows: int,
    workers: Workers,
) -> SceneManifest:
    """The manifest of the data set in `folder`, which is started unless it is there with the same settings."""
    names, side = model_names(paths), min(max(camera.width, camera.height), LARGEST_BACKGROUND)
    specs = specs_by_model(config.symmetry, names)
    pictures = backgrounds.choose_pictures(Path(config.backgrounds), side, config.seed) if config.backgrounds else []
    with staging(folder) as stage:
        imports = (partial(import_model, path, names[i], stage, i, config) for i, path in enumerate(paths))
        imported = list(workers.map(imports))
        settings = _settings(config, imported, camera, count, shards, pictures)
        if earlier := matching_manifest(folder, settings, overwrite=config.overwrite):
            return earlier.of_kind(SceneManifest, folder)
        fields = scene_fields(settings)
        require_space(folder, fields, count // shards)

        calls = (
            partial(prepare_model, stage, i, model.facts, specs[i], settings, config.gpu)
            for i, model in enumerate(imported)
        )
        models = tuple(workers.map(calls))
        np.save(stage / BACKGROUNDS, backgrounds.make_backgrounds(pictures, side, config.seed, GENERATED_BACKGROUNDS))
        for model in models:
            colours = "its own colours" if model.coloured else config.paint or "every colour"
            say(f"{model.name}: {model.faces:,} faces, in {colours}; symmetry: {model.symmetry}.")
        manifest = SceneManifest(
            splits={"train": count - count // 7, "test": count // 7},
            shards=shards,
            chunk_rows=chunk_rows,
            settings=settings,
            fields=fields,
            intrinsics=camera.matrix,
            models=models,
            revision=SceneManifest.CURRENT_REVISION,
        )
        publish(folder, stage, manifest, inputs=[*paths, *pictures])
        return manifest
