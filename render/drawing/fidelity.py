"""Finding the cheapest way to draw a mesh that still looks like the exact picture."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posecore.data.seeded import even_rows
from posecore.drawing.mosaics import psnr_db
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import frame_around, rotation_about, sphere_directions
from render.dataset.randomising import sample_lighting
from render.dataset.sweeps import place
from render.drawing.baking import Baker
from render.gl.context import Context
from render.gl.rasteriser import Drawing, LoadedSurface, Rasteriser
from render.meshes.mesh import area_vectors
from render.meshes.polygons import compact
from render.meshes.simplification import simplify
from render.meshes.surface import Sides, Surface, build_surface
from render.meshes.topology import weld
from render.models.object_model import StoredModel, simplified_path

EXACT_SAMPLES = 8
SAMPLES = (2, 3, 4, 6)
REQUIRED_DB, WORST_IMAGE_DB = 35.5, 30.0
"""The promise is 35 dB over a data set. The half decibel covers the difference between it and the probes."""
SMALLEST_COVERAGE = 0.15
"""An object that fills less of the frame is judged as if the frame were cropped, so empty space earns nothing."""
FEWEST_FACES, MOST_FACES = 300, 200_000
COARSE_CREASE_DEG = 20.0
"""Low, because vertices that are not shared give the baking more freedom and cost little."""
# llvmpipe's costs in nanoseconds. They are constants, so that every shard and every run makes the same choice.
CULLED_FACE_NS, TWO_SIDED_FACE_NS, SAMPLE_NS = 50, 90, 9


@dataclass(frozen=True)
class Plan:
    simplified: Surface | None = None
    """None stands for the full mesh."""
    samples: int = EXACT_SAMPLES
    cull: bool = False
    psnr_db: float | None = None
    """Against the exact pictures, on the probe poses."""


def stored_plan(model: StoredModel) -> Plan:
    """As the model's data set drew it."""
    drawing = model.drawing
    simplified = Surface.load(simplified_path(model.folder, model.index)) if drawing.simplified_faces else None
    return Plan(simplified, drawing.samples, drawing.cull, drawing.psnr_db)


def choose_plan(
    context: Context, full: Surface, camera: Camera, colour: bool, scales: tuple[float, float], *, varied: bool = False
) -> Plan:
    """`varied` checks under the lights and materials of --randomize, whose highlights show facets."""
    return _Search(context, full, camera, colour, scales, varied).run()


def _face_cost(surface: Surface) -> int:
    _, faces, _, sides = surface.batches.T
    return int((faces * np.where(sides == Sides.BOTH, TWO_SIDED_FACE_NS, CULLED_FACE_NS)).sum())


class _Search:
    def __init__(
        self, context: Context, full: Surface, camera: Camera, colour: bool, scales: tuple[float, float], varied: bool
    ) -> None:
        self._context, self._full, self._colour = context, full, colour
        self._loaded, self._rasteriser = LoadedSurface(context, full), Rasteriser(context, camera)
        self._pixels = camera.width * camera.height
        self._side = math.ceil(2 * max(camera.fx, camera.fy) * scales[1] / camera.fitting_distance)

        count = 40 if self._pixels <= 64**2 else 20 if self._pixels <= 256**2 else 8
        roll, scale = even_rows(0, "probes", np.arange(count), 2).T
        views = rotation_about((0, 0, 1), 2 * np.pi * roll) @ frame_around(sphere_directions(count))
        probes = place(views, scales[0] + (scales[1] - scales[0]) * scale, np.zeros((count, 2)), camera)
        self._poses = probes.matrix
        self._lighting = sample_lighting(count) if varied else None
        self._exact = self._draw(self._loaded, EXACT_SAMPLES, cull=False)
        covered = (self._exact.reshape(count, self._pixels, -1) > 0).any(-1).mean()
        self._strictness = max(1.0, SMALLEST_COVERAGE / max(covered, 1e-6))
        self._best, self._best_cost = Plan(), math.inf

    @cached_property
    def _baker(self) -> Baker:
        return Baker(self._context, self._loaded, self._side)

    def _draw(self, surface: LoadedSurface, samples: int, cull: bool) -> np.ndarray:
        images = self._rasteriser.images(
            [Drawing(surface, self._poses, self._lighting, cull=cull)], samples, self._colour
        )
        return images.reshape(len(images), -1).astype(np.float32) / 255

    def _sample_cost(self, samples: int) -> int:
        return self._pixels * samples**2 * SAMPLE_NS

    def _try(self, surface: Surface) -> bool:
        """Keep the surface if it passes with a number of samples at which it is the cheapest so far."""
        loaded = self._loaded if surface is self._full else LoadedSurface(self._context, surface)
        face_cost, last = _face_cost(surface), None
        for samples in SAMPLES:
            cost = face_cost + self._sample_cost(samples)
            # More samples are no remedy for too few faces, unless they come cheaply beside the faces.
            dear = surface is not self._full and samples > SAMPLES[1] and self._sample_cost(samples) > 2 * face_cost
            if cost >= self._best_cost or dear:
                break
            errors = np.square(self._draw(loaded, samples, cull=True) - self._exact).mean(1)
            level = psnr_db(errors.mean() * self._strictness)
            if level >= REQUIRED_DB and psnr_db(errors.max() * self._strictness) >= WORST_IMAGE_DB:
                simplified = None if surface is self._full else surface
                self._best, self._best_cost = Plan(simplified, samples, True, psnr_db(errors.mean())), cost
                return True
            if last is not None and level + (level - last) < REQUIRED_DB:
                break
            last = level
        return False

    def run(self) -> Plan:
        # Once faces are a small part of the cost, fewer of them gain little and still lose detail.
        fewest = max(FEWEST_FACES, 0.45 * self._sample_cost(SAMPLES[0]) / CULLED_FACE_NS)
        most = min(0.6 * len(self._full.faces), MOST_FACES)
        if fewest <= most:
            self._search(*compact(*weld(self._full.positions.astype(np.float64), self._full.faces)), fewest, most)
        self._try(self._full)
        return self._best

    def _search(self, vertices: np.ndarray, faces: np.ndarray, fewest: float, most: float) -> None:
        """Double or halve the number of faces until the outcome changes, then narrow it down."""
        count, fails, passes = min(max(2.0 * self._side**2, fewest), most), 0.0, math.inf
        while count <= most and passes > max(1.2 * fails, fewest):
            coarse = simplify(vertices, faces, int(count))
            if area_vectors(*coarse).any() and self._try(
                self._baker.bake(build_surface(*coarse, None, COARSE_CREASE_DEG, math.inf))
            ):
                passes = count
            else:
                fails = count
            if passes == math.inf:
                count = min(2 * count, most) if count < most else math.inf
            else:
                count = math.sqrt(fails * passes) if fails else max(count / 2, fewest)
