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
from render.gl.objects import (
    COLOUR_BYTES,
    FOUR_FLOATS,
    FOUR_HALVES,
    GREY_BYTES,
    ONE_FLOAT,
    Geometry,
    PixelFormat,
    Target,
    Texture,
    program,
)
from render.gl.scene import Output, Scene
from render.gl.surfaces import Drawing

# A CPU is fastest when the atlas stays in its cache; a GPU, when there are few calls.
SOFTWARE_ATLAS_SIDE, HARDWARE_ATLAS_SIDE = 448, 4096
MAX_SAMPLES_AT_ONCE = 2**24
FACES_AT_ONCE = 1_000_000
"""llvmpipe keeps every triangle of a frame in memory, so heavy meshes get smaller atlases."""
_QUAD = np.array([[0, 1, 2], [0, 2, 3]]), [np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])]


@dataclass(frozen=True)
class Effects:
    backgrounds: Texture
    table: np.ndarray
    """(images, 4, 4), as tiles.glsl has them."""


@dataclass(frozen=True)
class Labels:
    """At the pixel centres."""

    depth: np.ndarray
    """(images, height, width) float32, in radii: 0 where there is nothing, and negated on occluders."""
    normals: np.ndarray | None
    """(images, height, width, 3) float16"""


@lru_cache(maxsize=6)
def _target(context: Context, role: str, width: int, height: int, *formats: PixelFormat) -> Target:
    """Targets are shared by all rasterisers, so memory does not grow with the number of models."""
    return Target(context, width, height, formats, depth=role == "scene")


class Rasteriser:
    """In each list of drawings, the first is the object."""

    def __init__(self, context: Context, camera: Camera) -> None:
        self.context, self.camera = context, camera
        with context.current():
            self._quad = Geometry(context, *_QUAD)

    def _atlas(self, samples: float, faces: int) -> Atlas:
        width, height = self.camera.width, self.camera.height
        require(
            max(width * samples, height) <= self.context.max_side,
            f"This OpenGL driver draws at most {self.context.max_side // samples:g} pixels across at "
            f"{samples}x{samples} samples. Lower --size.",
        )
        side = SOFTWARE_ATLAS_SIDE if self.context.software else min(HARDWARE_ATLAS_SIDE, self.context.max_side)
        most = max(1, math.isqrt(FACES_AT_ONCE // faces)) if self.context.software else side
        columns, rows = (min(most, max(1, side // math.ceil(pixels * samples))) for pixels in (width, height))
        return Atlas(columns, rows, width, height)

    def images(
        self, drawings: Sequence[Drawing], samples: float, colour: bool, effects: Effects | None = None
    ) -> np.ndarray:
        """Shaded, anti-aliased bytes (images, height, width[, 3]). `samples` is whole, or between 1 and 2."""
        count = len(drawings[0].poses)
        atlas = self._atlas(samples, drawings[0].surface.faces)
        result = np.empty((count, atlas.height, atlas.width, 3 if colour else 1), np.uint8)
        # An image too large to draw at once is alone in its atlas, and is drawn in bands.
        fits = int(min(MAX_SAMPLES_AT_ONCE // (atlas.width * samples), self.context.max_side) // samples)
        if fits < atlas.height:
            atlas = replace(atlas, columns=1, rows=1)
        band = replace(atlas, height=min(atlas.height, fits))
        fine = replace(band, width=math.ceil(band.width * samples), height=math.ceil(band.height * samples))
        scene = Scene(self.context, self.camera, band, drawings, ("SHADED",))

        table = atlas.tile_table(count)
        averaging = "FILTERED" if samples <= 2 else f"SAMPLES {samples}"
        last = () if colour else ("GREY",)
        with self.context.current() as gl:
            drawn = _target(self.context, "scene", *fine.extent, COLOUR_BYTES)
            output = _target(self.context, "output", *atlas.extent, COLOUR_BYTES if colour else GREY_BYTES)
            resolved, defines = output, (averaging, *last)
            if effects:
                table = np.concatenate([table, effects.table], 1)
                resolved = _target(self.context, "resolved", *atlas.extent, COLOUR_BYTES)
                defines = averaging, "BACKGROUND"
            reader = Reader(self.context, atlas, output.attachments[0], result)
            for batch in atlas.batches(count):
                for top in range(0, atlas.height, band.height):
                    scene.draw(drawn, batch, top)
                    resolved.bind()
                    if band.height < atlas.height:
                        gl.glViewport(0, top, atlas.width, band.height)
                    if effects:
                        effects.backgrounds.bind(1)
                    self._filter(drawn, band, top, table[batch], defines)
                if effects:
                    output.bind()
                    self._filter(resolved, atlas, 0, table[batch], ("SENSOR", *last))
                reader.read(batch)
            reader.finish()
        return result if colour else result[..., 0]

    def layers(
        self,
        drawings: Sequence[Drawing],
        attribute: Literal["NORMALS", "ALBEDO"] = "NORMALS",
        depth_range: tuple[float, float] | None = None,
    ) -> np.ndarray:
        """Floats (images, height, width, 4) at the pixel centres: the attribute, then the depth as in `Labels`.
        `depth_range` is for a scene that is not one object."""
        return self._at_centres(drawings, (attribute,), {FOUR_FLOATS: 4}, depth_range)[0]

    def labels(self, drawings: Sequence[Drawing], normals: bool) -> Labels:
        """Like `layers`, in the types that a data set stores."""
        if not normals:
            return Labels(self._at_centres(drawings, ("LABELS",), {ONE_FLOAT: 1})[0][..., 0], None)
        depth, halves = self._at_centres(drawings, ("LABELS", "HALF_NORMALS"), {ONE_FLOAT: 1, FOUR_HALVES: 3})
        return Labels(depth[..., 0], halves)

    def _at_centres(
        self,
        drawings: Sequence[Drawing],
        outputs: tuple[Output, ...],
        channels_kept: dict[PixelFormat, int],
        depth_range: tuple[float, float] | None = None,
    ) -> list[np.ndarray]:
        count = len(drawings[0].poses)
        atlas = self._atlas(1, drawings[0].surface.faces)
        results = [
            np.empty((count, atlas.height, atlas.width, channels), pixels.dtype)
            for pixels, channels in channels_kept.items()
        ]
        scene = Scene(self.context, self.camera, atlas, drawings, outputs, depth_range)
        with self.context.current():
            target = _target(self.context, "scene", *atlas.extent, *channels_kept)
            readers = [Reader(self.context, atlas, *pair) for pair in zip(target.attachments, results, strict=True)]
            for batch in atlas.batches(count):
                scene.draw(target, batch)
                for reader in readers:
                    reader.read(batch)
            for reader in readers:
                reader.finish()
        return results

    def _filter(self, source: Target, atlas: Atlas, top: int, table: np.ndarray, defines: tuple[str, ...]) -> None:
        source.attachments[0].bind_as_source(0)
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
