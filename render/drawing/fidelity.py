"""Finding the cheapest way to draw a mesh that still looks like the exact picture."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posecore.drawing.mosaics import psnr_db
from posecore.geometry.camera import Camera
from render.dataset.randomising import sample_lighting
from render.dataset.sweeps import EVERY_ROTATION, Sweep
from render.drawing.baking import Baker, with_open_views
from render.drawing.full_surface import FullSurface
from render.gl.context import Context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.mesh import area_vectors
from render.meshes.polygons import compact
from render.meshes.simplification import simplify
from render.meshes.surface import Sides, Surface
from render.meshes.topology import weld
from render.models.object_model import StoredModel, simplified_path

EXACT_SAMPLES = 8
SAMPLES = (1.25, 1.5, 2, 3, 4, 6)
FEWEST_SAMPLES = 128**2
"""An image of fewer gets at least 2x2 a pixel: less would gain little time, and make its edges rough."""
REQUIRED_DB, WORST_IMAGE_DB = 35.5, 30.0
"""The promise is 35 dB over a data set. The half decibel covers the difference between it and the probes."""
SMALLEST_COVERAGE = 0.15
"""An object that fills less of the frame is judged as if the frame were cropped, so empty space earns nothing."""
DIMMEST_PEAK = 0.5
"""An object that is nowhere this bright is judged as if it were, so darkness earns nothing either."""
FEWEST_FACES, MOST_FACES = 300, 200_000
FEWEST_FACES_A_PIXEL = 1 / 3
"""Once faces are a small part of the cost, fewer of them gain little and still lose detail."""
# llvmpipe's costs in nanoseconds. They are constants, so that every shard and every run makes the same choice.
CULLED_FACE_NS, TWO_SIDED_FACE_NS, SAMPLE_NS = 90, 130, 5


@dataclass(frozen=True)
class Plan:
    simplified: Surface | None = None
    """None stands for the full mesh."""
    samples: float = EXACT_SAMPLES
    cull: bool = False
    psnr_db: float | None = None
    """Against the exact pictures, on the probe poses."""


def stored_plan(model: StoredModel) -> Plan:
    """As the model's data set drew it."""
    drawing = model.drawing
    simplified = Surface.load(simplified_path(model.folder, model.index)) if drawing.simplified_faces else None
    return Plan(simplified, drawing.samples, drawing.cull, drawing.psnr_db)


def choose_plan(
    context: Context,
    full: Surface,
    camera: Camera,
    colour: bool,
    sweep: Sweep = EVERY_ROTATION,
    *,
    varied: bool = False,
) -> Plan:
    """`varied` checks under the lights and materials of --randomize, whose highlights show facets."""
    return _Search(context, full, camera, colour, sweep, varied).run()


def _face_cost(surface: Surface) -> int:
    _, faces, _, sides = surface.batches.T
    return int((faces * np.where(sides == Sides.BOTH, TWO_SIDED_FACE_NS, CULLED_FACE_NS)).sum())


class _Search:
    def __init__(
        self, context: Context, full: Surface, camera: Camera, colour: bool, sweep: Sweep, varied: bool
    ) -> None:
        self._context = context
        self._surface = full
        self._colour = colour
        self._full = FullSurface(context, full)
        self._rasteriser = Rasteriser(context, camera)
        self._pixels = camera.width * camera.height
        self._side = math.ceil(2 * max(camera.fx, camera.fy) * sweep.settings.scales[1] / camera.fitting_distance)

        count = 40 if self._pixels <= 64**2 else 20 if self._pixels <= 256**2 else 8
        self._poses = sweep.probes(count, camera).matrix
        self._lighting = sample_lighting(count) if varied else None
        self._exact = self._draw(self._full.loaded, EXACT_SAMPLES, cull=False)
        covered = (self._exact.reshape(count, self._pixels, -1) > 0).any(-1).mean()
        self._strictness = max(1.0, SMALLEST_COVERAGE / max(covered, 1e-6))
        self._strictness *= max(1.0, DIMMEST_PEAK / max(float(self._exact.max()), 1e-6)) ** 2
        self._best = Plan()
        self._best_cost = math.inf

    @cached_property
    def _baker(self) -> Baker:
        return Baker(self._context, self._full, self._side)

    def _draw(self, surface: LoadedSurface, samples: float, cull: bool) -> np.ndarray:
        drawing = Drawing(surface, self._poses, self._lighting, cull=cull)
        images = self._rasteriser.images([drawing], samples, self._colour)
        return images.reshape(len(images), -1).astype(np.float32) / 255

    def _errors(self, surface: LoadedSurface, samples: float) -> np.ndarray:
        """The mean squared error of each probe."""
        return np.square(self._draw(surface, samples, cull=True) - self._exact).mean(1)

    def _passes(self, errors: np.ndarray) -> bool:
        errors = errors * self._strictness
        return psnr_db(errors.mean()) >= REQUIRED_DB and psnr_db(errors.max()) >= WORST_IMAGE_DB

    def _sample_cost(self, samples: float) -> float:
        return self._pixels * samples**2 * SAMPLE_NS

    def _try(self, simplified: Surface | None) -> bool:
        """Keep the surface, or the full one, if it passes with a number of samples at which it is the cheapest yet."""
        loaded = LoadedSurface(self._context, simplified) if simplified else self._full.loaded
        face_cost = _face_cost(simplified or self._surface)
        last = -math.inf
        for samples in SAMPLES:
            if samples < 2 and self._pixels * samples**2 < FEWEST_SAMPLES:
                continue
            cost = face_cost + self._sample_cost(samples)
            # More samples are no remedy for too few faces, unless they come cheaply beside the faces.
            dear = simplified is not None and samples > 3 and self._sample_cost(samples) > 2 * face_cost
            if cost >= self._best_cost or dear:
                break
            errors = self._errors(loaded, samples)
            level = psnr_db(errors.mean() * self._strictness)
            if self._passes(errors):
                self._best = Plan(simplified, samples, True, psnr_db(errors.mean()))
                self._best_cost = cost
                return True
            if samples >= 3 and level + (level - last) < REQUIRED_DB:
                break
            last = level
        return False

    def run(self) -> Plan:
        full = self._surface
        fewest = max(FEWEST_FACES, FEWEST_FACES_A_PIXEL * self._pixels)
        most = min(0.6 * len(full.faces), MOST_FACES)
        if fewest <= most:
            self._search(*compact(*weld(full.positions.astype(np.float64), full.faces)), fewest, most)
        self._try(None)
        return self._culling_more(self._best)

    def _culling_more(self, plan: Plan) -> Plan:
        """The plan with back faces drawn only from where they are seen, if it still passes."""
        if plan.simplified is None or Sides.BOTH not in plan.simplified.batches[:, 3]:
            return plan
        surface = with_open_views(self._context, plan.simplified, self._side)
        errors = self._errors(LoadedSurface(self._context, surface), plan.samples)
        return Plan(surface, plan.samples, True, psnr_db(errors.mean())) if self._passes(errors) else plan

    def _search(self, vertices: np.ndarray, faces: np.ndarray, fewest: float, most: float) -> None:
        """Double or halve the number of faces until the outcome changes, then narrow it down."""
        count = min(max(1.25 * self._side**2, fewest), most)
        fails, passes = 0.0, math.inf
        while count <= most and passes > max(1.2 * fails, fewest):
            coarse = simplify(vertices, faces, int(count), keep_rims=True)
            if area_vectors(*coarse).any() and self._try(self._baker.bake(*coarse)):
                passes = count
            else:
                fails = count
            if passes == math.inf:
                count = min(2 * count, most) if count < most else math.inf
            else:
                count = math.sqrt(fails * passes) if fails else max(count / 2, fewest)
