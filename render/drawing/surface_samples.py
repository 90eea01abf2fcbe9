"""A model's normals, depth and colour at every sample of an image, for comparing it with pictures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posecore.geometry.camera import Camera
from render.dataset.source import load_plan
from render.drawing.fidelity import choose_plan
from render.gl.context import shared_context
from render.gl.rasteriser import Drawing, LoadedSurface, Rasteriser
from render.meshes.mesh import PLAIN_GREY, Mesh
from render.meshes.surface import surface_of
from render.models.object_model import StoredModel, mesh_path

LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
MOST_SAMPLES = 4


@dataclass(frozen=True)
class DrawableModel:
    surface: LoadedSurface
    samples: int
    cull: bool
    colour: bool

    @classmethod
    def of(cls, model: StoredModel, colour: bool, camera: Camera | None = None) -> "DrawableModel":
        """As its data set drew it; or with `camera`, simplified as far as that allows when the model fills it."""
        context = shared_context()
        plan = None if camera else load_plan(model.source, model.index, model.facts)
        if plan is None or plan.simplified is None:
            full = surface_of(Mesh.load(mesh_path(model.source, model.index)))
            plan = choose_plan(context, full, camera, colour, (1.0, 1.0)) if camera else plan
        assert plan is not None
        return cls(LoadedSurface(context, plan.simplified or full), min(plan.samples, MOST_SAMPLES), plan.cull, colour)


class SurfaceSampler:
    def __init__(self, model: DrawableModel, camera: Camera) -> None:
        self._model, self.samples = model, model.samples
        self._camera = camera.enlarged(self.samples)
        self.intrinsics = self._camera.fx, self._camera.fy, self._camera.cx, self._camera.cy

    @cached_property
    def _rasteriser(self) -> Rasteriser:
        return Rasteriser(shared_context(), self._camera)

    def draw(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For poses (n, 3, 4) in radii: normals with depth (n, rows, columns, 4), and albedo (..., colours)."""
        model = self._model
        drawings = [Drawing(model.surface, poses, cull=model.cull)]
        surface = self._rasteriser.layers(drawings)
        if "COLOURS" not in model.surface.defines:
            return surface, np.full((*surface.shape[:3], 3 if model.colour else 1), PLAIN_GREY / 255, np.float32)
        albedo = self._rasteriser.layers(drawings, "ALBEDO")[..., :3]
        return surface, np.ascontiguousarray(albedo) if model.colour else albedo @ LUMA
