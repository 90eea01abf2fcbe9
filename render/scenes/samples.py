"""From a row number to a frame and its labels."""

from pathlib import Path

import numpy as np

from posecore.data.manifest import SPLITS, Field, SceneManifest, SceneSettings
from posecore.data.seeded import generator
from posecore.data.writer import SOURCE
from posecore.io.files import read_arrays
from render.config import MAX_INSTANCES
from render.dataset.source import BACKGROUNDS
from render.gl.context import shared_context
from render.gl.surfaces import LoadedSurface
from render.meshes.surface import build_surface
from render.scenes.composing import Composer, scene_radii
from render.scenes.drawing import Layers, ScenePainter
from render.scenes.labels import NO_MODEL, add_masks
from render.scenes.levels import Levels
from render.scenes.scene import Scene
from render.scenes.shapes import Shape
from render.scenes.solids import solids

SUPERSAMPLED_PIXELS = 320 * 240
"""In a larger frame, the sensor's blur is enough to smooth the edges."""
SOLID_CREASE_DEG = 50


def shape_path(source: Path, index: int) -> Path:
    return source / f"{index}.shape.npz"


def scene_fields(settings: SceneSettings) -> dict[str, Field]:
    extent = settings.camera.height, settings.camera.width
    fields = {
        "image": Field("uint8", (*extent, 3)),
        "masks": Field("uint16", extent),
        "model": Field("int16", (MAX_INSTANCES,)),
        "rotation": Field("float64", (MAX_INSTANCES, 3, 3)),
        "translation": Field("float64", (MAX_INSTANCES, 3)),
        "box": Field("int16", (MAX_INSTANCES, 4)),
        "visible_box": Field("int16", (MAX_INSTANCES, 4)),
        "pixels": Field("int32", (MAX_INSTANCES,)),
        "visible_share": Field("float32", (MAX_INSTANCES,)),
    }
    if settings.depth:
        fields["depth"] = Field("float32", extent)
    return fields


class SceneSampler:
    """Makes any rows of the data set that a manifest describes."""

    def __init__(self, folder: Path, manifest: SceneManifest, gpu: int | None = None) -> None:
        source, settings, models = folder / SOURCE, manifest.settings, manifest.models
        self._manifest = manifest
        self._first_model_units = models[0].radius / float(scene_radii(models)[0])
        pictures = np.load(source / BACKGROUNDS, mmap_mode="r")
        shapes = [Shape(**read_arrays(shape_path(source, index))) for index in range(len(models))]
        self._composer = Composer(settings, models, shapes, len(pictures))

        context, camera = shared_context(gpu), settings.camera
        self._levels = [Levels(context, source, index, model.levels) for index, model in enumerate(models)]
        self._solids = [
            LoadedSurface(context, build_surface(mesh.unit_vertices, mesh.faces, None, SOLID_CREASE_DEG, np.inf))
            for mesh in solids()
        ]
        samples = 2 if settings.exact or camera.width * camera.height <= SUPERSAMPLED_PIXELS else 1
        self.painter = ScenePainter(context, camera, samples, self._surface, pictures)

    def _surface(self, shape: int, radius_px: float) -> LoadedSurface:
        if shape < len(self._levels):
            return self._levels[shape].surface(radius_px)
        return self._solids[shape - len(self._levels)]

    def scene(self, row: int) -> Scene:
        split = next(name for name in SPLITS if row in self._manifest.split_rows(name))
        index = row - self._manifest.split_rows(split).start
        return self._composer.compose(generator(self._manifest.settings.seed, f"{split} scenes", index))

    def depth(self, row: int) -> np.ndarray:
        """As the field of that name, whether or not the data set has it."""
        return self._stored_depth(self.painter.draw(self.scene(row), depth=True))

    def _stored_depth(self, layers: Layers) -> np.ndarray:
        assert layers.depth is not None
        return layers.depth * np.float32(self._first_model_units)

    def samples(self, rows: range) -> dict[str, np.ndarray]:
        fields = self._manifest.fields
        arrays = {name: np.zeros((len(rows), *field.shape), field.dtype) for name, field in fields.items()}
        arrays["model"][:] = NO_MODEL
        for position, row in enumerate(rows):
            self._fill({name: array[position] for name, array in arrays.items()}, self.scene(row))
        return arrays

    def _fill(self, sample: dict[str, np.ndarray], scene: Scene) -> None:
        layers = self.painter.draw(scene, depth="depth" in sample)
        for channel in range(3):  # NumPy copies long runs several times as fast as runs of three.
            sample["image"][..., channel] = layers.image[..., channel]
        if "depth" in sample:
            sample["depth"][:] = self._stored_depth(layers)
        slot = 0
        for number, (body, silhouette) in enumerate(zip(scene.instances, layers.silhouettes, strict=True), 1):
            extent = add_masks(sample["masks"], slot, silhouette, layers.instance, number)
            if extent is None:
                continue
            pose = self._manifest.models[body.shape].frame.to_file(body.pose)
            for name, value in {"model": body.shape, **vars(pose), **vars(extent)}.items():
                sample[name][slot] = value
            slot += 1
