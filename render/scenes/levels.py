"""Lighter surfaces for a model that is small in the frame. Each is checked against the full one."""

from functools import cached_property
from pathlib import Path

import numpy as np

from posecore.data.manifest import Level
from posecore.drawing.mosaics import psnr_db
from posecore.geometry.camera import Camera
from render.drawing.baking import Baker
from render.drawing.full_surface import FullSurface, views_from_all_round
from render.gl.context import Context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.mesh import Mesh, area_vectors
from render.meshes.polygons import compact
from render.meshes.simplification import simplify
from render.meshes.surface import Surface, surface_of
from render.meshes.topology import weld
from render.models.object_model import mesh_path

FACE_COUNTS = 500, 1500, 4500, 13_500, 40_500
RADII_PX = 16, 24, 32, 48, 64, 96, 128, 192, 256
LEAST_IOU, LEAST_DB, PROBES = 0.985, 30.0, 6
LARGEST_STRAY_PX = 0.25
"""The mean distance between the two outlines. The IoU alone would let it grow with the size."""


def level_path(source: Path, index: int, faces: int) -> Path:
    return source / f"{index}.level-{faces}.npz"


def _passes(context: Context, light: LoadedSurface, full: LoadedSurface, radius_px: int) -> bool:
    camera = Camera.centred(2 * radius_px, 2 * radius_px)
    rasteriser, poses = Rasteriser(context, camera), views_from_all_round(camera, PROBES)
    drawings = [[Drawing(surface, poses)] for surface in (light, full)]
    mask, true_mask = (rasteriser.labels(each, False).depth > 0 for each in drawings)
    wrong = np.count_nonzero(mask != true_mask)
    outline = np.count_nonzero(np.diff(true_mask, axis=1)) + np.count_nonzero(np.diff(true_mask, axis=2))
    if wrong > min((1 - LEAST_IOU) * np.count_nonzero(mask | true_mask), LARGEST_STRAY_PX * outline):
        return False
    image, true_image = (rasteriser.images(each, 2, True) / 255 for each in drawings)
    return psnr_db(np.square(image - true_image).mean() / max(true_mask.mean(), 1e-6)) >= LEAST_DB


def make_levels(context: Context, source: Path, index: int, mesh: Mesh, largest_radius_px: float) -> tuple[Level, ...]:
    """Store the levels of a model, the lightest first. What can be seen through has none."""
    counts = [count for count in FACE_COUNTS if 2 * count <= len(mesh.faces)]
    if not counts or mesh.alpha_cutoff is not None:
        return ()
    surface = surface_of(mesh)
    full = FullSurface(context, surface)
    baker = Baker(context, full, round(largest_radius_px))
    welded = compact(*weld(surface.positions.astype(np.float64), surface.faces))
    levels, radii = [], list(RADII_PX)
    for count in counts:
        coarse = simplify(*welded, count, keep_rims=True)
        if not area_vectors(*coarse).any():
            continue
        baked = baker.bake(*coarse)
        light, served = LoadedSurface(context, baked), 0
        while radii and served < largest_radius_px and _passes(context, light, full.loaded, radii[0]):
            served = radii.pop(0)
        if served:
            baked.save(level_path(source, index, count))
            levels.append(Level(count, served))
        if served >= largest_radius_px or not radii:
            break
    return tuple(levels)


class Levels:
    """A stored model's surfaces. The full one is made only if a frame needs it."""

    def __init__(self, context: Context, source: Path, index: int, levels: tuple[Level, ...]) -> None:
        self._context = context
        self._mesh_path = mesh_path(source, index)
        self._light = {
            level.radius_px: LoadedSurface(context, Surface.load(level_path(source, index, level.faces)))
            for level in levels
        }

    @cached_property
    def _full(self) -> LoadedSurface:
        return LoadedSurface(self._context, surface_of(Mesh.load(self._mesh_path)))

    def surface(self, radius_px: float) -> LoadedSurface:
        for served, surface in self._light.items():
            if radius_px <= served:
                return surface
        return self._full
