"""One model before one camera."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from posecore.geometry.pose import RigidPose
from render.dataset.randomising import Variation, headlight
from render.drawing.fidelity import Plan
from render.drawing.full_surface import FullSurface
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.surface import Surface

CLEAN_SAMPLES = 2
LAYER_TYPES = {"depth": (np.float32, ()), "mask": (np.bool_, ()), "normals": (np.float16, (3,))}


class Painter:
    def __init__(self, rasteriser: Rasteriser, full: Callable[[], Surface], plan: Plan, radius: float) -> None:
        self._rasteriser = rasteriser
        self._make_full = full
        self.plan = plan
        self._radius = radius

    @cached_property
    def _full(self) -> FullSurface:
        return FullSurface(self._rasteriser.context, self._make_full())

    @cached_property
    def _planned(self) -> LoadedSurface:
        if self.plan.simplified is None:
            return self._full.loaded
        return LoadedSurface(self._rasteriser.context, self.plan.simplified)

    def images(
        self, poses: RigidPose, colour: bool, variation: Variation | None = None, *, exact: bool = False
    ) -> np.ndarray:
        plan, surface = (Plan(), self._full.loaded) if exact else (self.plan, self._planned)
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
        """Layers are labels, so they always come from the full mesh."""
        if not names:
            return {}
        occluders = variation.occluders if variation else ()
        labels = self._full.labels(self._rasteriser, poses.matrix, "normals" in names, occluders)
        layers: dict[str, np.ndarray] = {}
        if "mask" in names:
            layers["mask"] = labels.depth > 0
        if "depth" in names:
            layers["depth"] = np.abs(labels.depth, out=labels.depth)
            layers["depth"] *= np.float32(self._radius)
        if labels.normals is not None:
            layers["normals"] = labels.normals
        return {name: layers[name] for name in names}
