"""Finding the cheapest way to draw a mesh that still looks like the exact picture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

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
from render.meshes.simplification import simplify, simplify_textured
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
TEXTURED_FROM_SIDE = 80
"""On a smaller model, in pixels, colours at the corners stand for a texture, and cost less."""
DB_PER_DOUBLING, MOST_NARROWINGS = 3.5, 3
"""What twice the faces usually gain, until the search has measured it."""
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
    if simplified and simplified.uv is not None:
        simplified.take_textures(model.mesh)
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
        self._sizes_tried: set[int] = set()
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

    def _margin_db(self, errors: np.ndarray) -> float:
        """The check passes from 0 up."""
        errors = errors * self._strictness
        return min(psnr_db(errors.mean()) - REQUIRED_DB, psnr_db(errors.max()) - WORST_IMAGE_DB)

    def _sample_cost(self, samples: float) -> float:
        return self._pixels * samples**2 * SAMPLE_NS

    def _try(self, simplified: Surface | None) -> dict[float, float]:
        """Keep the surface, or the full one, if it passes with a number of samples at which it is the cheapest yet.
        Returns the margin for each number that was tried."""
        loaded = LoadedSurface(self._context, simplified) if simplified else self._full.loaded
        face_cost = _face_cost(simplified or self._surface)
        margins: dict[float, float] = {}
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
            margins[samples] = margin = self._margin_db(errors)
            if margin >= 0:
                self._best = Plan(simplified, samples, True, psnr_db(errors.mean()))
                self._best_cost = cost
                break
            if samples >= 3 and margin + (margin - last) < 0:
                break
            last = margin
        return margins

    def run(self) -> Plan:
        full = self._surface
        most = min(0.6 * len(full.faces), MOST_FACES)
        keeps_textures = full.textures and full.coverages is None and len(full.faces) <= MOST_FACES
        if keeps_textures and self._side >= TEXTURED_FROM_SIDE and self._side**2 / 12 <= most:
            self._search(partial(simplify_textured, full), self._side**2 / 6, self._side**2 / 12, most)
        fewest = max(FEWEST_FACES, FEWEST_FACES_A_PIXEL * self._pixels)
        if fewest <= most and fewest * CULLED_FACE_NS < self._best_cost:
            self._search(self._baked, 1.25 * self._side**2, fewest, most)
        self._try(None)
        return self._culling_more(self._best)

    @cached_property
    def _welded(self) -> tuple[np.ndarray, np.ndarray]:
        return compact(*weld(self._surface.positions.astype(np.float64), self._surface.faces))

    def _baked(self, count: int) -> Surface | None:
        coarse = simplify(*self._welded, count, keep_rims=True)
        return self._baker.bake(*coarse) if area_vectors(*coarse).any() else None

    def _culling_more(self, plan: Plan) -> Plan:
        """The plan with back faces drawn only from where they are seen, if it still passes."""
        if plan.simplified is None or Sides.BOTH not in plan.simplified.batches[:, 3]:
            return plan
        surface = with_open_views(self._context, plan.simplified, self._side)
        errors = self._errors(LoadedSurface(self._context, surface), plan.samples)
        return Plan(surface, plan.samples, True, psnr_db(errors.mean())) if self._margin_db(errors) >= 0 else plan

    def _search(self, reduce: Callable[[int], Surface | None], count: float, fewest: float, most: float) -> None:
        """Double the number of faces until it passes. Then aim at the number where the margin would just be 0."""
        count = min(max(count, fewest), most)
        failed = None
        while True:
            margins = self._margins(reduce, count)
            if max(margins.values(), default=-1) >= 0:
                break
            if count >= most or 2 * count * CULLED_FACE_NS > self._best_cost:
                return
            failed = count, margins
            count = min(2 * count, most)

        samples = self._best.samples
        margin = margins[samples]
        for _ in range(MOST_NARROWINGS):
            slope, lowest = DB_PER_DOUBLING, max(count / 2.5, fewest)
            if failed:
                lowest = 1.04 * failed[0]
                slope = (margin - failed[1].get(samples, -DB_PER_DOUBLING)) / math.log2(count / failed[0])
            aim = max(count * 2 ** (-0.9 * margin / slope), lowest)
            if aim > 0.95 * count:
                return
            margins = self._margins(reduce, aim)
            if max(margins.values(), default=-1) >= 0 and self._best.samples <= samples:
                count, samples = aim, self._best.samples
                margin = margins[samples]
            else:
                failed = aim, margins

    def _margins(self, reduce: Callable[[int], Surface | None], count: float) -> dict[float, float]:
        surface = reduce(int(count))
        # Seams and slivers set a limit, below which every count gives the same surface.
        if surface is None or len(surface.faces) in self._sizes_tried:
            return {}
        self._sizes_tried.add(len(surface.faces))
        return self._try(surface)
