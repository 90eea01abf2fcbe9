"""The draw calls that put surfaces into the tiles of an atlas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from posecore.geometry.camera import Camera
from render.gl.atlas import Atlas
from render.gl.context import Context
from render.gl.objects import Target, program
from render.gl.surfaces import Drawing, Part, eyes
from render.meshes.mesh import PLAIN_GREY
from render.meshes.surface import Sides
from render.meshes.transparency import FAINTEST, Coverage

Output = Literal["SHADED", "NORMALS", "ALBEDO", "LABELS", "HALF_NORMALS"]
"""surface.glsl says what each writes."""
NEAREST = 1e-3
LARGEST_SLIP = 0.4
"""In pixels, on the longest edge in its worst pose."""
DECAL_OFFSET = -0.05, -32.0
"""What can be seen through wins over a solid face in the same plane. This is for glPolygonOffset."""
_CONSTANTS = f"PLAIN_GREY {PLAIN_GREY / 255}", f"FAINTEST {FAINTEST}"


@dataclass(frozen=True)
class _Prepared:
    """What the draw calls need of a drawing, for all its images."""

    drawing: Drawing
    instances: np.ndarray
    defines: tuple[str, ...]
    culled: dict[Sides, np.ndarray]
    """For each kind of face, the images in which its back is skipped."""


class Scene:
    """The first drawing is the object. `depth_range` is for a scene that is not one object."""

    def __init__(
        self,
        context: Context,
        camera: Camera,
        atlas: Atlas,
        drawings: Sequence[Drawing],
        outputs: tuple[Output, ...],
        depth_range: tuple[float, float] | None = None,
    ) -> None:
        self._context = context
        self._camera = camera
        self._atlas = atlas
        self._outputs = outputs
        self._projection = 0.0, 0.0, 0.0, 0.0
        tiles = atlas.tile_table(len(drawings[0].poses))
        distance = drawings[0].poses[:, 2, 3]
        nearest = distance - 1.01 if len(drawings) == 1 else np.minimum(distance - 1.01, distance / 4)
        tiles[:, 0, 2] = np.maximum(nearest, NEAREST)
        tiles[:, 0, 3] = np.maximum(distance + 1.01, 2 * NEAREST)
        if depth_range:
            tiles[:, 0, 2:] = depth_range
        self._prepared = [self._prepare(drawing, tiles) for drawing in drawings]

    def _prepare(self, drawing: Drawing, tiles: np.ndarray) -> _Prepared:
        columns = [tiles, drawing.poses]
        defines: list[str] = [*_CONSTANTS, *self._outputs]
        if drawing.lighting is not None and "SHADED" in self._outputs:
            columns.append(drawing.lighting)
            defines.append("LIT")
        if drawing.shown is not None:
            defines += ["OCCLUDER", "STRETCHED"]
        elif drawing.cull and "SHADED" in self._outputs and self._is_nearly_affine(drawing):
            defines.append("AFFINE")
        never = np.zeros(len(tiles), bool)
        culled = {Sides.FRONT: ~never, Sides.CLOSED: never, Sides.BOTH: never}
        if drawing.cull:
            culled[Sides.CLOSED] = ~never
        if drawing.cull and "LABELS" not in self._outputs:  # A label shows even the smallest hole.
            culled[Sides.BOTH] = drawing.surface.hides_inside(drawing.poses, max(self._camera.fx, self._camera.fy))
        return _Prepared(drawing, np.concatenate(columns, 1, dtype=np.float32), tuple(defines), culled)

    def _is_nearly_affine(self, drawing: Drawing) -> bool:
        """Without perspective, the middle of an edge of length e at depth z moves by up to f e² / (8 z²) pixels."""
        nearest = drawing.poses[:, 2, 3].min(initial=np.inf) - 1
        focal = max(self._camera.fx, self._camera.fy)
        return bool(nearest > 0 and focal * drawing.surface.longest_edge**2 < 8 * LARGEST_SLIP * nearest**2)

    def draw(self, target: Target, batch: slice, top: int = 0) -> None:
        """`top` is the images' row at which the tiles start."""
        gl, camera, atlas = self._context.gl, self._camera, self._atlas
        self._projection = (
            2 * camera.fx / atlas.width,
            2 * camera.fy / atlas.height,
            (2 * camera.cx + 1) / atlas.width - 1,
            (2 * (camera.cy - top) + 1) / atlas.height - 1,
        )
        target.bind()
        gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        gl.glFrontFace(gl.GL_CW)  # With y pointing down, the picture is mirrored.
        gl.glPolygonOffset(*DECAL_OFFSET)
        features = [gl.GL_DEPTH_TEST, *(gl.GL_CLIP_DISTANCE0 + plane for plane in range(4))]
        for feature in features:
            gl.glEnable(feature)
        for prepared in self._prepared:
            images = np.arange(batch.start, batch.stop)
            if prepared.drawing.shown is not None:
                images = images[prepared.drawing.shown[batch]]
            if len(images):
                self._draw_surface(prepared, images)
        for feature in (*features, gl.GL_CULL_FACE, gl.GL_POLYGON_OFFSET_FILL):
            gl.glDisable(feature)

    def _switch(self, feature: int, on: bool) -> None:
        if on:
            self._context.gl.glEnable(feature)
        else:
            self._context.gl.glDisable(feature)

    def _draw_surface(self, prepared: _Prepared, images: np.ndarray) -> None:
        for part in prepared.drawing.surface.parts:
            self._draw_part(prepared, part, images)
        if "SHADED" in self._outputs or "ALBEDO" in self._outputs:
            self._draw_translucent(prepared, images)

    def _use(self, prepared: _Prepared, part: Part, coverage: str) -> None:
        if part.texture is not None:
            part.texture.bind(0)
        self._switch(self._context.gl.GL_POLYGON_OFFSET_FILL, part.coverage is not Coverage.SOLID)
        shader = program(self._context, "surface", *prepared.defines, *part.defines, coverage)
        shader.use(projection=self._projection, tile_size=(1 / self._atlas.columns, 1 / self._atlas.rows))

    def _draw_part(self, prepared: _Prepared, part: Part, images: np.ndarray) -> None:
        geometry, shapes = prepared.drawing.surface.geometry, prepared.drawing.shapes
        self._use(prepared, part, part.coverage.name)
        for cull in (True, False):
            alike = images[prepared.culled[part.sides][images] == cull]
            if not len(alike):
                continue
            self._switch(self._context.gl.GL_CULL_FACE, cull)
            for together in [alike] if shapes is None else alike[:, None]:
                if shapes is not None:
                    geometry.move(shapes[together[0]])
                geometry.place(prepared.instances[together])
                geometry.draw(part.first, part.count)

    def _draw_translucent(self, prepared: _Prepared, images: np.ndarray) -> None:
        """Blending depends on the order of the faces, so each image needs calls of its own."""
        gl, translucent = self._context.gl, prepared.drawing.surface.translucent
        if translucent is None:
            return
        gl.glEnable(gl.GL_BLEND)
        # With the albedo, the fourth channel is the depth of what is opaque, and stays as it is.
        alpha = (gl.GL_ZERO, gl.GL_ONE) if "ALBEDO" in self._outputs else (gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)
        gl.glBlendFuncSeparate(gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA, *alpha)
        gl.glDepthMask(False)
        for image, eye in zip(images, eyes(prepared.drawing.poses[images]), strict=True):
            translucent.geometry.place(prepared.instances[image, None])
            for part, faces in translucent.far_to_near(eye):
                self._use(prepared, part, "TRANSLUCENT")
                self._switch(gl.GL_CULL_FACE, part.sides is Sides.FRONT)
                translucent.geometry.replace_faces(faces)
                translucent.geometry.draw(0, len(faces))
        gl.glDepthMask(True)
        gl.glDisable(gl.GL_BLEND)
