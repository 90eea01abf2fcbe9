"""One model before one camera."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from posecore.geometry.pose import RigidPose
from render.dataset.randomising import Variation, headlight
from render.drawing.fidelity import Plan
from render.gl.rasteriser import Drawing, LoadedSurface, Rasteriser
from render.meshes.surface import Surface

CLEAN_SAMPLES = 2
LAYER_TYPES = {"depth": (np.float32, ()), "mask": (np.bool_, ()), "normals": (np.float16, (3,))}


class Painter:
    def __init__(self, rasteriser: Rasteriser, full: Callable[[], Surface], plan: Plan, radius: float) -> None:
        self._rasteriser, self._make_full, self.plan, self._radius = rasteriser, full, plan, radius

    @cached_property
    def _full(self) -> LoadedSurface:
        return LoadedSurface(self._rasteriser.context, self._make_full())

    @cached_property
    def _planned(self) -> LoadedSurface:
        return LoadedSurface(self._rasteriser.context, self.plan.simplified) if self.plan.simplified else self._full

    def images(
        self, poses: RigidPose, colour: bool, variation: Variation | None = None, *, exact: bool = False
    ) -> np.ndarray:
        plan, surface = (Plan(), self._full) if exact else (self.plan, self._planned)
        if variation is None:
            return self._rasteriser.images([Drawing(surface, poses.matrix, cull=plan.cull)], plan.samples, colour)
        drawings = [Drawing(surface, poses.matrix, variation.lighting, cull=plan.cull), *variation.occluders]
        return self._rasteriser.images(drawings, plan.samples, colour, variation.effects)

    def clean_images(self, poses: RigidPose, colour: bool, rasteriser: Rasteriser) -> np.ndarray:
        """The model alone through another camera. It is lit from there, so an image that is turned stays true."""
        drawing = Drawing(self._planned, poses.matrix, headlight(len(poses)), cull=self.plan.cull)
        return rasteriser.images([drawing], CLEAN_SAMPLES, colour)

    def layers(
        self, poses: RigidPose, names: Sequence[str], variation: Variation | None = None
    ) -> dict[str, np.ndarray]:
        """Layers are labels, so they always come from the full mesh, with both sides of every face."""
        if not names:
            return {}
        drawn = self._rasteriser.layers(
            [Drawing(self._full, poses.matrix), *(variation.occluders if variation else ())]
        )
        makers = {
            "depth": lambda: np.abs(drawn[..., 3]) * np.float32(self._radius),
            "mask": lambda: drawn[..., 3] > 0,
            "normals": lambda: drawn[..., :3],
        }
        return {name: makers[name]().astype(LAYER_TYPES[name][0], copy=False) for name in names}
