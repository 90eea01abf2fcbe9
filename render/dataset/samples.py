"""From a row number to a sample: its pose, labels and pixels."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from posecore.data.store import SPLITS, split_rows
from posecore.data.writer import SOURCE
from posecore.geometry.camera import Camera
from posecore.geometry.symmetry import Symmetry
from posecore.geometry.view_regions import region_of
from posecore.io.files import Json
from render.dataset.randomising import Randomiser, Variation, random_numbers
from render.dataset.source import BACKGROUNDS, load_plan
from render.dataset.sweeps import Sweep, place
from render.drawing.painter import LAYER_TYPES, Painter
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.meshes.mesh import Mesh
from render.meshes.surface import Surface, surface_of
from render.models.object_model import mesh_path


def sample_fields(camera: Camera, colour: bool, layers: tuple[str, ...]) -> Json:
    extent = camera.height, camera.width
    fields: dict[str, tuple[type, tuple[int, ...]]] = {
        "image": (np.uint8, (*extent, 3) if colour else extent),
        "label": (np.int64, ()),
        "rotation": (np.float64, (3, 3)),
        "translation": (np.float64, (3,)),
        "scale": (np.float32, ()),
        "centre_px": (np.float32, (2,)),
    }
    fields |= {name: (LAYER_TYPES[name][0], extent + LAYER_TYPES[name][1]) for name in layers}
    return {name: {"dtype": np.dtype(dtype).name, "shape": shape} for name, (dtype, shape) in fields.items()}


class Sampler:
    """Makes any rows of the data set that a manifest describes."""

    def __init__(self, folder: Path, manifest: Json, gpu: int | None = None) -> None:
        self._source, self._manifest, self._settings = folder / SOURCE, manifest, manifest["settings"]
        self._sweep, self.camera = Sweep(**self._settings["sweep"]), Camera(**self._settings["camera"])
        self._models = manifest["models"]
        self._symmetry = Symmetry.from_json(self._models[0]["symmetry"])
        self.context = shared_context(gpu)
        rasteriser = Rasteriser(self.context, self.camera)
        self.painters = [self.painter(index, rasteriser) for index in range(len(self._models))]

    def painter(self, index: int, rasteriser: Rasteriser) -> Painter:
        plan = load_plan(self._source, index, self._models[index])
        return Painter(rasteriser, partial(self._full_surface, index), plan, self._models[index]["radius"])

    def _full_surface(self, index: int) -> Surface:
        return surface_of(Mesh.load(mesh_path(self._source, index)))

    @cached_property
    def _randomiser(self) -> Randomiser:
        return Randomiser(self.context, np.load(self._source / BACKGROUNDS, mmap_mode="r"))

    def scenes(self, rows: range) -> Iterator[tuple[np.ndarray, int, np.ndarray, Variation | None, Json]]:
        """For each model among the rows: their positions in `rows`, the model, poses, variation and labels."""
        for split in SPLITS:
            whole = split_rows(self._manifest["splits"], split)
            part = range(max(rows.start, whole.start) - whole.start, min(rows.stop, whole.stop) - whole.start)
            if not part:
                continue
            poses = self._sweep.poses(split, part, len(self._models), self.camera)
            numbers = random_numbers(self._sweep.seed, split, part) if self._settings["randomize"] else None
            model_of = np.array(part) % len(self._models)
            for index in np.unique(model_of).tolist():
                chosen, model = np.flatnonzero(model_of == index), self._models[index]
                rotation, centre = poses.rotation[chosen], poses.centre[chosen]
                regions = self._manifest["regions"]
                label = region_of(poses.direction[chosen], np.array(regions), self._symmetry) if regions else index
                labels = {
                    "label": label,
                    "rotation": rotation,
                    "translation": model["radius"] * centre - rotation @ np.array(model["centre"]),
                    "scale": poses.scale[chosen],
                    "centre_px": self.camera.project(centre),
                }
                variation = None if numbers is None else self._randomiser.vary(numbers[chosen], centre)
                positions = chosen + whole.start + part.start - rows.start
                yield positions, index, np.dstack([rotation, centre]), variation, labels

    def draw_views(self, index: int, views: np.ndarray, scale: float) -> np.ndarray:
        """Images of one model in the middle of the frame, in the plain light."""
        poses = place(views, np.full(len(views), scale), np.zeros((len(views), 2)), self.camera)
        return self.painters[index].images(np.dstack([poses.rotation, poses.centre]), self._settings["color"])

    def samples(self, rows: range) -> dict[str, np.ndarray]:
        fields = self._manifest["fields"]
        arrays = {name: np.empty((len(rows), *field["shape"]), field["dtype"]) for name, field in fields.items()}
        for positions, index, poses, variation, labels in self.scenes(rows):
            painter = self.painters[index]
            pixels = {"image": painter.images(poses, self._settings["color"], variation)}
            for name, values in (labels | pixels | painter.layers(poses, self._settings["layers"], variation)).items():
                arrays[name][positions] = values
        return arrays
