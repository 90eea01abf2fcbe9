"""A model's normals, depth and colour at every sample of an image, for comparing it with pictures."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from render.drawing.fidelity import Plan, choose_plan, stored_plan
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.brightness import LUMA
from render.meshes.mesh import PLAIN_GREY
from render.meshes.surface import Surface, surface_of
from render.models.object_model import ObjectModel, StoredModel

MOST_SAMPLES = 4


@dataclass(frozen=True)
class DrawableModel:
    surface: LoadedSurface
    samples: int
    cull: bool
    colour: bool

    @classmethod
    def for_camera(cls, model: ObjectModel, colour: bool, camera: Camera) -> "DrawableModel":
        """Simplified as far as `camera` allows when the model fills its image."""
        full = surface_of(model.mesh)
        plan = choose_plan(shared_context(), full, camera, colour)
        return cls._planned(plan.simplified or full, plan, colour)

    @classmethod
    def as_stored(cls, model: StoredModel, colour: bool) -> "DrawableModel":
        """As its data set drew it."""
        plan = stored_plan(model)
        return cls._planned(plan.simplified or surface_of(model.mesh), plan, colour)

    @classmethod
    def _planned(cls, surface: Surface, plan: Plan, colour: bool) -> "DrawableModel":
        samples = min(math.ceil(plan.samples), MOST_SAMPLES)
        return cls(LoadedSurface(shared_context(), surface), samples, plan.cull, colour)


class SurfaceSampler:
    def __init__(self, model: DrawableModel, camera: Camera) -> None:
        self._model, self.samples = model, model.samples
        self._camera = camera.enlarged(self.samples)
        self.intrinsics = self._camera.intrinsics

    @cached_property
    def _rasteriser(self) -> Rasteriser:
        return Rasteriser(shared_context(), self._camera)

    def draw(self, poses: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """For n poses: normals with depth (n, rows, columns, 4), and albedo (..., colours)."""
        model = self._model
        drawings = [Drawing(model.surface, poses.matrix, cull=model.cull)]
        surface = self._rasteriser.layers(drawings)
        if not model.surface.coloured:
            return surface, np.full((*surface.shape[:3], 3 if model.colour else 1), PLAIN_GREY / 255, np.float32)
        albedo = self._rasteriser.layers(drawings, "ALBEDO")[..., :3]
        return surface, np.ascontiguousarray(albedo) if model.colour else albedo @ LUMA
