"""A model with all its faces, and the quickest way to its exact labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import frame_around, sphere_directions
from render.drawing.ray_casting import RayCaster, can_cast_rays
from render.gl.context import Context
from render.gl.rasteriser import Labels, Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.surface import Sides, Surface

FACES_PER_RAY = 3.0
"""A ray costs as much as drawing this many faces."""
VIEWS, VIEW_PIXELS = 24, 128


def views_from_all_round(camera: Camera, count: int = VIEWS) -> np.ndarray:
    """Poses (count, 3, 4) in which the model fills the frame."""
    return np.dstack([frame_around(sphere_directions(count)), np.tile((0, 0, camera.fitting_distance), (count, 1))])


class FullSurface:
    def __init__(self, context: Context, surface: Surface) -> None:
        self._context = context
        self.loaded = LoadedSurface(context, surface)
        self._caster = RayCaster(surface) if surface.coverages is None and can_cast_rays() else None

    def labels(
        self, rasteriser: Rasteriser, poses: np.ndarray, normals: bool, occluders: Sequence[Drawing] = ()
    ) -> Labels:
        if self._caster is None or not self._rays_are_quicker(rasteriser.camera, poses):
            cull = len(poses) >= VIEWS and bool((poses[:, 2, 3] > 1.01).all()) and self._shows_no_back
            return rasteriser.labels([Drawing(self.loaded, poses, cull=cull), *occluders], normals)
        labels = self._caster.labels(rasteriser.camera, poses, normals)
        if occluders:
            nothing = Drawing(self.loaded, poses, shown=np.zeros(len(poses), bool))
            _cover(labels, rasteriser.labels([nothing, *occluders], normals))
        return labels

    def _rays_are_quicker(self, camera: Camera, poses: np.ndarray) -> bool:
        pixels = camera.width * camera.height
        discs = np.pi * camera.fx * camera.fy / np.maximum(np.square(poses[..., 3]).sum(1) - 1, 1e-6)
        # Finding the pixels that the model's disc covers costs a little for every pixel of the image.
        rays = np.minimum(discs, pixels) + pixels / 20
        return bool(len(poses) * self.loaded.faces > FACES_PER_RAY * rays.sum())

    @cached_property
    def _shows_no_back(self) -> bool:
        """Whether skipping the back faces of closed bodies leaves the labels as they are. A body that passes through
        itself may be inside out in places."""
        if all(part.sides is not Sides.CLOSED for part in self.loaded.parts):
            return False
        camera = Camera.centred(VIEW_PIXELS, VIEW_PIXELS)
        rasteriser, poses = Rasteriser(self._context, camera), views_from_all_round(camera)
        both, front = (rasteriser.labels([Drawing(self.loaded, poses, cull=cull)], False) for cull in (False, True))
        # On an outline, rounding may turn a sliver round. That shows in a pixel now and then.
        return int((np.abs(both.depth - front.depth) > 0.01).sum()) <= VIEWS // 4


def _cover(labels: Labels, occluders: Labels) -> None:
    """Put the occluders into `labels` where they are nearer than the model."""
    in_front = (occluders.depth < 0) & ((labels.depth == 0) | (-occluders.depth < labels.depth))
    labels.depth[in_front] = occluders.depth[in_front]
    if labels.normals is not None and occluders.normals is not None:
        labels.normals[in_front] = occluders.normals[in_front]
