"""Many poses to a draw call: each is drawn into a tile of one atlas, averaged down, and read back together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from posecore.errors import require
from posecore.geometry.camera import Camera
from render.gl.atlas import Atlas, Reader
from render.gl.context import Context
from render.gl.objects import Geometry, Target, Texture, program
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.surface import Sides, Surface

# A CPU is fastest when the atlas stays in its cache; a GPU, when there are few calls.
SOFTWARE_ATLAS_SIDE, HARDWARE_ATLAS_SIDE = 448, 4096
MAX_SAMPLES_AT_ONCE = 2**24
FACES_AT_ONCE = 1_000_000
"""llvmpipe keeps every triangle of a frame in memory, so heavy meshes get smaller atlases."""
NEAREST = 1e-3
SMALLEST_OPENING = 0.5
"""In pixels."""
_QUAD = np.array([[0, 1, 2], [0, 2, 3]]), [np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])]


class LoadedSurface:
    """A surface in the driver's memory."""

    def __init__(self, context: Context, surface: Surface) -> None:
        self.faces, self.batches = len(surface.faces), surface.batches.tolist()
        self.defines = ("COLOURS",) * (surface.colours is not None) + ("AVERAGED",) * surface.averaged
        with context.current():
            attributes = surface.positions, surface.normals, surface.colours, surface.uv
            self.geometry = Geometry(context, surface.faces, attributes)
            self.textures = [Texture(context, pixels) for pixels in surface.textures]
        self._openings = surface.openings

    def hides_inside(self, poses: np.ndarray, focal: float) -> np.ndarray:
        """Whether, in each pose, the holes face away or are too small to see into."""
        if self._openings is None:
            return np.zeros(len(poses), bool)
        eye = -np.einsum("nij,ni->nj", poses[..., :3], poses[..., 3])
        facing = (np.einsum("ni,ki->nk", eye, self._openings[:, :3]) + self._openings[:, 3]).clip(0).sum(1)
        return facing * focal**2 < SMALLEST_OPENING * (np.linalg.norm(eye, axis=1) - 1) ** 3


@dataclass(frozen=True)
class Drawing:
    """One surface in a series of images. Lengths are in radii of the object."""

    surface: LoadedSurface
    poses: np.ndarray
    """(images, 3, 4): [R | t]"""
    lighting: np.ndarray | None = None
    """(images, 6, 4): lights and material, as surface.glsl has them."""
    shown: np.ndarray | None = None
    """For an occluder, the images that have it. Its poses may stretch it."""
    cull: bool = False
    """Skip the back faces of closed bodies, and of others where no hole shows them."""
    shapes: np.ndarray | None = None
    """(images, vertices, 3), for a surface that has another shape in every image."""


@dataclass(frozen=True)
class Effects:
    backgrounds: Texture
    table: np.ndarray
    """(images, 4, 4), as tiles.glsl has them."""


@lru_cache(maxsize=6)
def _target(context: Context, role: str, width: int, height: int, channels: int = 4, floats: bool = False) -> Target:
    """Targets are shared by all rasterisers, so memory does not grow with the number of models."""
    return Target(context, width, height, channels, floats, depth=role == "scene")


class Rasteriser:
    def __init__(self, context: Context, camera: Camera) -> None:
        self.context, self.camera = context, camera
        with context.current():
            self._quad = Geometry(context, *_QUAD)

    def _atlas(self, samples: int, faces: int) -> Atlas:
        width, height = self.camera.width, self.camera.height
        require(
            max(width * samples, height) <= self.context.max_side,
            f"This OpenGL driver draws at most {self.context.max_side // samples} pixels across at {samples}x{samples} "
            "samples. Lower --size.",
        )
        side = SOFTWARE_ATLAS_SIDE if self.context.software else min(HARDWARE_ATLAS_SIDE, self.context.max_side)
        most = max(1, math.isqrt(FACES_AT_ONCE // faces)) if self.context.software else side
        columns, rows = (min(most, max(1, side // (pixels * samples))) for pixels in (width, height))
        return Atlas(columns, rows, width, height)

    def images(
        self, drawings: Sequence[Drawing], samples: int, colour: bool, effects: Effects | None = None
    ) -> np.ndarray:
        """Shaded, anti-aliased bytes (images, height, width[, 3]). The first drawing is the object."""
        count, atlas = len(drawings[0].poses), self._atlas(samples, drawings[0].surface.faces)
        result = np.empty((count, atlas.height, atlas.width, 3 if colour else 1), np.uint8)
        # An image too large to draw at once is alone in its atlas, and is drawn in bands.
        fits = min(MAX_SAMPLES_AT_ONCE // (atlas.width * samples), self.context.max_side) // samples
        if fits < atlas.height:
            atlas = replace(atlas, columns=1, rows=1)
        band = replace(atlas, height=min(atlas.height, fits))
        extent = atlas.columns * atlas.width, atlas.rows * atlas.height
        last = () if colour else ("GREY",)
        with self.context.current() as gl:
            scene = _target(self.context, "scene", extent[0] * samples, band.rows * band.height * samples)
            output = _target(self.context, "output", *extent, 4 if colour else 1)
            resolved = _target(self.context, "resolved", *extent) if effects else output
            reader = Reader(self.context, atlas, output, result)
            for batch in atlas.batches(count):
                table = atlas.tile_table(batch.stop - batch.start)
                if effects:
                    table = np.concatenate([table, effects.table[batch]], 1)
                for top in range(0, atlas.height, band.height):
                    self._draw(scene, band, top, drawings, batch, ())
                    resolved.bind()
                    if band.height < atlas.height:
                        gl.glViewport(0, top, atlas.width, band.height)
                    if effects:
                        effects.backgrounds.bind(1)
                    defines = f"SAMPLES {samples}", *(("BACKGROUND",) if effects else last)
                    self._filter(scene, band, top, table, defines)
                if effects:
                    output.bind()
                    self._filter(resolved, atlas, 0, table, ("SENSOR", *last))
                reader.read(batch)
            reader.finish()
        return result if colour else result[..., 0]

    def layers(
        self,
        drawings: Sequence[Drawing],
        attribute: Literal["NORMALS", "ALBEDO"] = "NORMALS",
        depth_range: tuple[float, float] | None = None,
    ) -> np.ndarray:
        """Floats (images, height, width, 4) at the pixel centres: the attribute, then the depth, which is 0 where
        there is nothing and negated on occluders. `depth_range` is for a scene that is not one object."""
        count, atlas = len(drawings[0].poses), self._atlas(1, drawings[0].surface.faces)
        result = np.empty((count, atlas.height, atlas.width, 4), np.float32)
        with self.context.current():
            scene = _target(self.context, "scene", atlas.columns * atlas.width, atlas.rows * atlas.height, floats=True)
            reader = Reader(self.context, atlas, scene, result)
            for batch in atlas.batches(count):
                self._draw(scene, atlas, 0, drawings, batch, (attribute,), depth_range)
                reader.read(batch)
            reader.finish()
        return result

    def _draw(
        self,
        scene: Target,
        atlas: Atlas,
        top: int,
        drawings: Sequence[Drawing],
        batch: slice,
        mode: tuple[str, ...],
        depth_range: tuple[float, float] | None = None,
    ) -> None:
        gl, camera = self.context.gl, self.camera
        scene.bind()
        gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        gl.glFrontFace(gl.GL_CW)  # With y pointing down, the picture is mirrored.
        self._switch_scene_state(True)
        tiles = atlas.tile_table(batch.stop - batch.start)
        distance = drawings[0].poses[batch, 2, 3]
        nearest = distance - 1.01 if len(drawings) == 1 else np.minimum(distance - 1.01, distance / 4)
        tiles[:, 0, 2], tiles[:, 0, 3] = np.maximum(nearest, NEAREST), np.maximum(distance + 1.01, 2 * NEAREST)
        if depth_range:
            tiles[:, 0, 2:] = depth_range
        projection = (
            *(2 * camera.fx / atlas.width, 2 * camera.fy / atlas.height),
            *((2 * camera.cx + 1) / atlas.width - 1, (2 * (camera.cy - top) + 1) / atlas.height - 1),
        )
        for drawing in drawings:
            columns, defines = [tiles, drawing.poses[batch]], (*mode, *drawing.surface.defines)
            if drawing.lighting is not None and not mode:
                columns, defines = [*columns, drawing.lighting[batch]], (*defines, "LIT")
            instances = np.concatenate(columns, 1, dtype=np.float32)
            shown = np.arange(len(instances)) if drawing.shown is None else np.flatnonzero(drawing.shown[batch])
            if drawing.shown is not None:
                defines = (*defines, "OCCLUDER", "STRETCHED")
            geometry = drawing.surface.geometry
            for first, faces, texture, sides in drawing.surface.batches if len(shown) else ():
                if texture != NO_TEXTURE:
                    drawing.surface.textures[texture].bind(0)
                textured = ("TEXTURE",) * (texture != NO_TEXTURE)
                shader = program(self.context, "surface", f"PLAIN_GREY {PLAIN_GREY / 255}", *defines, *textured)
                shader.use(projection=projection, tile_size=(1 / atlas.columns, 1 / atlas.rows))
                culled = np.full(len(shown), sides == Sides.FRONT or (sides == Sides.CLOSED and drawing.cull))
                if sides == Sides.BOTH and drawing.cull:
                    culled = drawing.surface.hides_inside(drawing.poses[batch][shown], max(camera.fx, camera.fy))
                for switch, alike in ((gl.glEnable, shown[culled]), (gl.glDisable, shown[~culled])):
                    switch(gl.GL_CULL_FACE)
                    for together in alike[:, None] if drawing.shapes is not None or not len(alike) else [alike]:
                        if drawing.shapes is not None:
                            geometry.move(drawing.shapes[batch][together[0]])
                        geometry.place(instances[together])
                        geometry.draw(first, faces)
        self._switch_scene_state(False)

    def _switch_scene_state(self, on: bool) -> None:
        gl = self.context.gl
        for feature in (gl.GL_DEPTH_TEST, gl.GL_CULL_FACE, *(gl.GL_CLIP_DISTANCE0 + plane for plane in range(4))):
            (gl.glEnable if on else gl.glDisable)(feature)

    def _filter(self, source: Target, atlas: Atlas, top: int, table: np.ndarray, defines: tuple[str, ...]) -> None:
        source.bind_as_source(0)
        share = atlas.height / self.camera.height
        program(self.context, "tiles", *defines).use(
            backgrounds=1,
            tile_size=(1 / atlas.columns, 1 / atlas.rows),
            tile_pixels=(atlas.width, atlas.height),
            frame=(share, 2 * top / self.camera.height + share - 1),
            top=top,
        )
        self._quad.place(table)
        self._quad.draw(0, 2)
