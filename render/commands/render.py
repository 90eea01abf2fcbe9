"""The `render` command: prepare the models, then have workers fill one shard of the data set."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from posecore.compute.workers import Workers
from posecore.config import plain_value
from posecore.data.manifest import ModelFacts, ObjectManifest, ObjectSettings
from posecore.data.shard_jobs import fill_shard, summary
from posecore.data.writer import matching_manifest, publish, require_space, staging
from posecore.errors import explained_os_errors, require
from posecore.geometry.camera import DEFAULT_FIELD_OF_VIEW_DEG, Camera
from posecore.geometry.view_regions import region_centres
from posecore.io.console import say
from posecore.io.files import Json
from render.config import RANDOMIZED_FIELD_OF_VIEW_DEG, RenderConfig, shard_of
from render.dataset import backgrounds, source
from render.dataset.contact_sheet import write_contact_sheet
from render.dataset.samples import Sampler, sample_fields
from render.dataset.sweeps import Sweep
from render.gl.workers import worker_count
from render.meshes.loading import find_models, model_names
from render.models.symmetry_options import specs_by_model
from render.renderer import make_camera

DEFAULT_CLASSES = 10
CHUNK_PIXELS, MAX_CHUNK_ROWS = 2**22, 500


@dataclass(frozen=True)
class _Layout:
    splits: dict[str, int]
    shards: int
    chunk_rows: int


@explained_os_errors()
def render_dataset(config: RenderConfig) -> Json:
    """Render the data set that `config` describes, or the part of it that is still missing."""
    if config.scenes:
        from render.commands.scenes import render_scenes

        return render_scenes(config, _default_name(config.model))
    started = time.perf_counter()
    field_of_view = RANDOMIZED_FIELD_OF_VIEW_DEG if config.randomize else DEFAULT_FIELD_OF_VIEW_DEG
    paths, camera = find_models(config.model), make_camera(config.size, config.intrinsics, field_of_view)
    shard, shards = shard_of(config.shard)
    sweep = Sweep.of(config, camera)
    splits = sweep.splits(config.count, len(paths))
    require(len(paths) == 1 or not config.classes, "With several models each is a class. Leave --classes out.")
    folder = Path(config.out or Path("datasets", _default_name(config.model)))

    gpu = config.gpu
    chunk_rows = max(1, min(MAX_CHUNK_ROWS, CHUNK_PIXELS // (camera.width * camera.height)))
    busy = max(2, len(paths), sum(splits.values()) // chunk_rows // shards)
    with Workers(config.workers or worker_count(busy, gpu)) as workers:
        manifest = _prepare(folder, config, paths, camera, sweep, _Layout(splits, shards, chunk_rows), workers)
        sampler = partial(Sampler, folder, manifest, gpu)
        wrote = fill_shard(folder, manifest, shard, workers, sampler, overwrite=config.overwrite)
    result = summary(folder, manifest, write_contact_sheet, redraw=wrote)
    return result | {"seconds": round(time.perf_counter() - started, 2)}


def _default_name(models: tuple[str, ...]) -> str:
    stems = [Path(os.path.abspath(model)).stem for model in models]  # noqa: PTH100 (links keep their own name)
    return "-".join(stems) if len(stems) <= 3 else f"{stems[0]}-and-{len(stems) - 1}-more"


def _prepare(
    folder: Path,
    config: RenderConfig,
    paths: list[Path],
    camera: Camera,
    sweep: Sweep,
    layout: _Layout,
    workers: Workers,
) -> ObjectManifest:
    """The manifest of the data set in `folder`, which is started unless it is there with the same settings."""
    names, side = model_names(paths), max(camera.width, camera.height)
    specs = specs_by_model(config.symmetry, names)
    pictures = backgrounds.choose_pictures(Path(config.backgrounds), side, config.seed) if config.backgrounds else []
    with staging(folder) as stage:
        imports = (partial(source.import_model, path, names[i], stage, i, config) for i, path in enumerate(paths))
        # The first worker will plan the first model, which takes longest, so another one reads it.
        first: list[Callable[[], Any]] = [partial(source.warm_up, config.gpu), *imports]
        _, *imported = workers.map(first)
        meshes = [model.facts for model in imported]
        if config.up is None:
            sweep = sweep.with_stated_up({model.facts.name: model.up_axis for model in imported if model.up_axis})
        settings = ObjectSettings(
            models=tuple(mesh.digest for mesh in meshes),
            count=sum(layout.splits.values()),
            shards=layout.shards,
            camera=camera,
            sweep=sweep.settings,
            classes=len(paths) if len(paths) > 1 else config.classes or DEFAULT_CLASSES,
            backgrounds=backgrounds.digest(pictures) if pictures else None,
            exact=config.exact,
            color=config.color,
            layers=config.layers,
            symmetry=config.symmetry,
            randomize=config.randomize,
        )
        if earlier := matching_manifest(folder, settings, overwrite=config.overwrite):
            return earlier.of_kind(ObjectManifest, folder)
        fields = sample_fields(settings)
        require_space(folder, fields, settings.count // layout.shards)

        calls: list[Callable[[], Any]] = []
        for index, name in enumerate(names):
            calls.append(partial(source.plan_model, stage, index, name, settings, config.gpu))
            calls.append(partial(source.examine_model, stage, index, name, specs[index], settings))
        if config.randomize:
            calls.append(partial(source.save_backgrounds, stage, pictures, side, config.seed))
        calls.append(partial(source.warm_up, config.gpu))
        findings = iter(list(workers.map(calls)))
        models = tuple(ModelFacts(**vars(mesh), drawing=next(findings), symmetry=next(findings)) for mesh in meshes)
        for model in models:
            say(_describe(model))

        regions = None
        if len(models) == 1:
            regions = plain_value(region_centres(sweep.directions(2000), settings.classes, models[0].symmetry))
        manifest = ObjectManifest(
            **vars(layout),
            settings=settings,
            fields=fields,
            intrinsics=camera.matrix,
            models=models,
            regions=regions,
            revision=ObjectManifest.CURRENT_REVISION,
        )
        publish(folder, stage, manifest, inputs=[*paths, *pictures])
        return manifest


def _describe(model: ModelFacts) -> str:
    drawing = model.drawing
    faces = f"drawn with {drawing.simplified_faces:,}" if drawing.simplified_faces else "all drawn"
    check = f" ({drawing.psnr_db:.1f} dB against --exact)" if drawing.psnr_db else ""
    samples = f"{drawing.samples}x{drawing.samples} samples"
    return f"{model.name}: {model.faces:,} faces, {faces} at {samples}{check}; symmetry: {model.symmetry}."
