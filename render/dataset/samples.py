"""From a row number to a sample: its pose, labels and pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from posecore.data.manifest import CLEAN, SPLITS, Field, ObjectManifest, ObjectSettings
from posecore.data.writer import SOURCE
from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.view_regions import region_of
from render.dataset.randomising import Randomiser, Variation, random_numbers
from render.dataset.source import BACKGROUNDS
from render.dataset.sweeps import Sweep, place
from render.drawing.fidelity import stored_plan
from render.drawing.painter import LAYER_TYPES, Painter
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.meshes.surface import surface_of
from render.models.object_model import stored_models

CLEAN_SIDE = 36
"""The longer side of the `clean` field. The decoder that learns from it draws 24 pixels of a crop."""


def clean_camera(camera: Camera) -> Camera:
    factor = min(1, CLEAN_SIDE / max(camera.width, camera.height))
    return camera.resized(max(1, round(factor * camera.width)), max(1, round(factor * camera.height)))


def sample_fields(settings: ObjectSettings) -> dict[str, Field]:
    camera, colour, layers = settings.camera, settings.color, settings.layers
    extent = camera.height, camera.width
    fields: dict[str, tuple[type, tuple[int, ...]]] = {
        "image": (np.uint8, (*extent, 3) if colour else extent),
        "label": (np.int64, ()),
        "rotation": (np.float64, (3, 3)),
        "translation": (np.float64, (3,)),
        "scale": (np.float32, ()),
        "centre_px": (np.float32, (2,)),
    }
    if settings.randomize:
        small = clean_camera(camera)
        fields[CLEAN] = np.uint8, (small.height, small.width, 3) if colour else (small.height, small.width)
    fields |= {name: (LAYER_TYPES[name][0], extent + LAYER_TYPES[name][1]) for name in layers}
    return {name: Field(np.dtype(dtype).name, shape) for name, (dtype, shape) in fields.items()}


@dataclass(frozen=True)
class ModelRows:
    """Those of some rows that show one model."""

    positions: np.ndarray
    """Among the rows that were asked for."""
    model: int
    poses: RigidPose
    scale: np.ndarray
    variation: Variation | None


class Sampler:
    """Makes any rows of the data set that a manifest describes."""

    def __init__(self, folder: Path, manifest: ObjectManifest, gpu: int | None = None) -> None:
        self._source = folder / SOURCE
        self._manifest = manifest
        self._settings = manifest.settings
        self.models = stored_models(self._source, manifest.models)
        self.camera = manifest.settings.camera
        self.context = shared_context(gpu)
        rasteriser = Rasteriser(self.context, self.camera)
        self.painters = [self.painter(index, rasteriser) for index in range(len(self.models))]

    def painter(self, index: int, rasteriser: Rasteriser) -> Painter:
        model = self.models[index]
        return Painter(
            rasteriser, lambda: surface_of(model.mesh), stored_plan(model), self._manifest.models[index].radius
        )

    @cached_property
    def _clean_rasteriser(self) -> Rasteriser:
        return Rasteriser(self.context, clean_camera(self.camera))

    @cached_property
    def _randomiser(self) -> Randomiser:
        return Randomiser(self.context, np.load(self._source / BACKGROUNDS, mmap_mode="r"))

    def by_model(self, rows: range) -> Iterator[ModelRows]:
        sweep = self._settings.sweep
        for split in SPLITS:
            whole = self._manifest.split_rows(split)
            part = range(max(rows.start, whole.start) - whole.start, min(rows.stop, whole.stop) - whole.start)
            if not part:
                continue
            poses = Sweep(sweep).poses(split, part, len(self.models), self.camera)
            numbers = random_numbers(sweep.seed, split, part) if self._settings.randomize else None
            model_of = np.array(part) % len(self.models)
            for model in np.unique(model_of).tolist():
                chosen = np.flatnonzero(model_of == model)
                variation = None
                if numbers is not None:
                    variation = self._randomiser.vary(numbers[chosen], poses.translation[chosen])
                positions = chosen + whole.start + part.start - rows.start
                yield ModelRows(positions, model, poses[chosen], poses.scale[chosen], variation)

    def draw_views(self, index: int, views: np.ndarray, scale: float) -> np.ndarray:
        """Images of one model in the middle of the frame, in the plain light."""
        poses = place(views, np.full(len(views), scale), np.zeros((len(views), 2)), self.camera)
        return self.painters[index].images(poses, self._settings.color)

    def _labels(self, rows: ModelRows) -> dict[str, np.ndarray]:
        model, regions = self.models[rows.model], self._manifest.regions
        label = np.array(rows.model)
        if regions:
            label = region_of(rows.poses.view_direction, np.array(regions), model.symmetry)
        return {
            "label": label,
            "rotation": rows.poses.rotation,
            "translation": model.frame.to_file(rows.poses).translation,
            "scale": rows.scale,
            "centre_px": self.camera.project(rows.poses.translation),
        }

    def samples(self, rows: range) -> dict[str, np.ndarray]:
        arrays = {
            name: np.empty((len(rows), *field.shape), field.dtype) for name, field in self._manifest.fields.items()
        }
        for each in self.by_model(rows):
            painter = self.painters[each.model]
            values = self._labels(each) | painter.layers(each.poses, self._settings.layers, each.variation)
            values["image"] = painter.images(each.poses, self._settings.color, each.variation)
            if CLEAN in arrays:
                values[CLEAN] = painter.clean_images(each.poses, self._settings.color, self._clean_rasteriser)
            if len(each.positions) == len(rows) and values["label"].ndim:  # Large layers take long to copy.
                return values
            for name, array in arrays.items():
                array[each.positions] = values[name]
        return arrays
