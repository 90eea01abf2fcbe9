"""Drawing a scene: the shadow map, the lit bodies, the sensor, and each instance's whole silhouette."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import frame_around
from render.gl.context import Context
from render.gl.frame_targets import ShadowMap, read_corner
from render.gl.objects import COLOUR_BYTES, GREY_BYTES, Program, Target, Texture, program
from render.gl.scene import DECAL_OFFSET
from render.gl.surfaces import LoadedSurface, Part
from render.meshes.mesh import NO_TEXTURE, Wrap
from render.meshes.surface import Sides, Surface
from render.meshes.transparency import FAINTEST, Coverage
from render.scenes.labels import Silhouette
from render.scenes.scene import FARTHEST, NEAREST, Body, Material, Scene, Sensor

SurfaceFor = Callable[[int, float], LoadedSurface]
"""Gives the surface for a shape whose radius is so many pixels."""
SHADOW_DETAIL = 0.5
"""A body casts the shadow of the surface that would be drawn at this share of its size."""
SHADOW_MARGIN = 0.04
_SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], np.float32)
_CUBE = np.array(list(product((-1, 1), repeat=3)))
_BEHIND_ALL = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0.999999], [0, 0, 0, 1]])
_PICTURES_UNIT, _SHADOW_UNIT = 1, 2


@dataclass(frozen=True)
class Layers:
    image: np.ndarray
    """(height, width, 3) bytes."""
    instance: np.ndarray
    """(height, width) bytes: 1 for the scene's first instance, and so on; 0 where none is seen."""
    silhouettes: list[Silhouette]
    depth: np.ndarray | None
    """In scene units; 0 on the backdrop."""


def _projection(camera: Camera, distance: float) -> np.ndarray:
    """(4, 4), from the camera's frame to clip space."""
    near, far = NEAREST * distance, FARTHEST * distance
    return np.array(
        [
            [2 * camera.fx / camera.width, 0, (2 * camera.cx + 1) / camera.width - 1, 0],
            [0, 2 * camera.fy / camera.height, (2 * camera.cy + 1) / camera.height - 1, 0],
            [0, 0, (far + near) / (far - near), -2 * far * near / (far - near)],
            [0, 0, 1, 0],
        ]
    )


def _light_projection(bodies: list[Body], to_light: np.ndarray) -> np.ndarray:
    """(4, 4), from the camera's frame to the clip space of a parallel view that holds all the bodies."""
    axes = frame_around(-to_light)
    centres = np.array([body.centre for body in bodies]).reshape(-1, 3) @ axes.T
    radii = np.array([body.radius for body in bodies])[:, None]
    low, high = ((centres - radii).min(0), (centres + radii).max(0)) if bodies else (-np.ones(3), np.ones(3))
    half = (high - low) / 2 * (1 + SHADOW_MARGIN)
    half[:2] = half[:2].max()
    return np.vstack([np.column_stack([axes, -(low + high) / 2]) / half[:, None], (0, 0, 0, 1)])


def _table_row(clip: np.ndarray, matrix: np.ndarray, material: Material | None) -> np.ndarray:
    """One instance's attributes, as frame.glsl has them."""
    row = np.zeros((1, 9, 4), np.float32)
    row[0, :4] = clip[:, :3] @ matrix
    row[0, :4, 3] += clip[:, 3]
    row[0, 4:7] = matrix
    if material and material.pattern:
        row[0, 7:] = material.pattern.mapping
    return row


class ScenePainter:
    def __init__(
        self, context: Context, camera: Camera, samples: int, surface_for: SurfaceFor, pictures: np.ndarray
    ) -> None:
        """`samples` is 1 or 2, along each side of a pixel. The first of them is at the pixel's centre, for labels."""
        self._context = context
        self._gl = context.gl
        self._camera = camera
        self._samples = samples
        self._surface_for = surface_for
        self._fine = Camera(samples * camera.width, samples * camera.height, *(samples * np.array(camera.intrinsics)))
        self._uniforms: dict[str, Any] = {}
        self._prepared: set[Program] = set()
        side = max(camera.width, camera.height)
        require(3 * side <= context.max_side, f"This OpenGL driver allows a --size of {context.max_side // 3} at most.")
        faces, batches = np.array([[0, 1, 2], [0, 2, 3]]), np.array([[0, 2, NO_TEXTURE, Sides.BOTH]])
        self._square = LoadedSurface(context, Surface(_SQUARE, np.tile((0, 0, 1), (4, 1)), faces, batches))
        with context.current():
            self._pictures = Texture(context, pictures, (Wrap.MIRROR, Wrap.MIRROR))
            self._shadow_map = ShadowMap(context, int(np.clip(0.8 * samples * side, 192, 1024)))
            self._lit = Target(context, self._fine.width, self._fine.height, (COLOUR_BYTES, GREY_BYTES), depth=True)
            self._image = Target(context, camera.width, camera.height, (COLOUR_BYTES,), depth=False)
            self._outline = Target(context, 3 * camera.width, 3 * camera.height, (GREY_BYTES,), depth=False)

    def draw(self, scene: Scene, *, depth: bool = False) -> Layers:
        with self._context.current() as gl:
            gl.glFrontFace(gl.GL_CW)  # With y pointing down, the picture is mirrored.
            gl.glPolygonOffset(*DECAL_OFFSET)
            gl.glEnable(gl.GL_DEPTH_TEST)
            self._light(scene)
            self._draw_lit(scene)
            gl.glDisable(gl.GL_DEPTH_TEST)
            centres = np.s_[:: self._samples, :: self._samples]
            instance = self._lit.attachments[1].read(self._fine.height)[..., 0][centres]
            depths = self._depths(scene)[centres] if depth else None
            silhouettes = [self._silhouette(body, scene.distance) for body in scene.instances]
            gl.glDisable(gl.GL_CULL_FACE)
            return Layers(self._expose(scene.sensor), instance, silhouettes, depths)

    def _surface(self, body: Body, detail: float = 1.0) -> LoadedSurface:
        focal = max(self._camera.fx, self._camera.fy)
        return self._surface_for(body.shape, detail * focal * body.radius / body.centre[2])

    def _light(self, scene: Scene) -> None:
        """Draw the shadow map, and set what all the bodies' shaders share."""
        lights, bodies = scene.lights, [*scene.instances, *scene.clutter]
        clip = _light_projection(bodies, lights.to_key)
        self._shadow_map.bind()
        self._gl.glClear(self._gl.GL_DEPTH_BUFFER_BIT)
        for body in bodies:
            self._draw(self._surface(body, SHADOW_DETAIL), clip, body.matrix)

        to_map = (clip[:3] + clip[3]) / 2
        map_width = 1 / np.linalg.norm(to_map[0, :3])
        texel = map_width / self._shadow_map.side
        softness = max(lights.softness, texel / 2)
        self._prepared.clear()
        self._uniforms = {
            "pictures": _PICTURES_UNIT,
            "shadow_map": _SHADOW_UNIT,
            "to_key": (*lights.to_key, softness / map_width),
            "shadow_bias": (texel + softness, texel),
            **dict(zip(("shadow_x", "shadow_y", "shadow_z"), to_map.tolist(), strict=True)),
            **{name: getattr(lights, name).tolist() for name in ("key", "to_fill", "fill", "up", "sky", "ground")},
        }

    def _draw_lit(self, scene: Scene) -> None:
        """Near things come first, so that what they hide is not shaded. What can be seen through comes last."""
        gl, clip = self._gl, _projection(self._fine, scene.distance)
        self._lit.bind()
        gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        self._pictures.bind(_PICTURES_UNIT)
        self._shadow_map.bind_as_source(_SHADOW_UNIT)
        numbered = [*enumerate(scene.instances, 1), *((0, body) for body in scene.clutter)]
        numbered.sort(key=lambda pair: pair[1].centre[2])
        for number, body in numbered:
            self._draw(self._surface(body), clip, body.matrix, body.material, number)
        if scene.table:
            self._draw(self._square, clip, scene.table.matrix, scene.table.material)
        gl.glDepthMask(False)
        self._draw(self._square, _BEHIND_ALL, np.eye(3, 4), scene.backdrop, switches=("BACKDROP",))
        gl.glDepthMask(True)
        for number, body in reversed(numbered):
            self._draw_translucent(body, clip, number)

    def _draw(
        self,
        surface: LoadedSurface,
        clip: np.ndarray,
        matrix: np.ndarray,
        material: Material | None = None,
        number: int = 0,
        switches: tuple[str, ...] = (),
    ) -> None:
        """Without a material, only the outline."""
        surface.geometry.place(_table_row(clip, matrix, material))
        for part in surface.parts:
            if material is None or part.coverage is not Coverage.BLENDED:
                self._use(part, material, number, switches)
                surface.geometry.draw(part.first, part.count)

    def _draw_translucent(self, body: Body, clip: np.ndarray, number: int) -> None:
        gl, translucent = self._gl, self._surface(body).translucent
        if translucent is None:
            return
        gl.glEnablei(gl.GL_BLEND, 0)
        gl.glEnable(gl.GL_POLYGON_OFFSET_FILL)
        gl.glBlendFunc(gl.GL_SRC_ALPHA, gl.GL_ONE_MINUS_SRC_ALPHA)
        translucent.geometry.place(_table_row(clip, body.matrix, body.material))
        for part, faces in translucent.far_to_near(-body.pose.translation @ body.rotation):
            self._use(part, body.material, number, ())
            translucent.geometry.replace_faces(faces)
            translucent.geometry.draw(0, len(faces))
        gl.glDisable(gl.GL_POLYGON_OFFSET_FILL)
        gl.glDisable(gl.GL_BLEND)

    def _use(self, part: Part, material: Material | None, number: int, switches: tuple[str, ...]) -> None:
        gl = self._gl
        if part.sides is Sides.BOTH:
            gl.glDisable(gl.GL_CULL_FACE)
        else:
            gl.glEnable(gl.GL_CULL_FACE)
        if material is None and part.coverage is Coverage.SOLID:
            program(self._context, "frame", "OUTLINE").use()
            return
        if part.texture is not None:
            part.texture.bind(0)
        defines = [f"FAINTEST {FAINTEST}", part.coverage.name, *part.defines, *switches]
        if material is None:
            program(self._context, "frame", "OUTLINE", *defines).use()
            return
        own = {
            "paint": (*material.colour, number / 255),
            "finish": (material.gloss, material.shininess, material.metal),
        }
        if material.pattern:
            defines.append("PATTERN")
            own["pattern"] = material.pattern.picture, material.pattern.strength
        shader = program(self._context, "frame", *defines)
        if shader not in self._prepared:
            shader.use(**self._uniforms)
            self._prepared.add(shader)
        shader.use(**own)

    def _depths(self, scene: Scene) -> np.ndarray:
        stored = read_corner(self._context, self._fine.width, self._fine.height, depth=True)
        near, far = NEAREST * scene.distance, FARTHEST * scene.distance
        return np.where(stored < 1, far * near / (far - stored * (far - near)), 0)

    def _silhouette(self, body: Body, distance: float) -> Silhouette:
        """Like BOP's toolkit, this follows an instance for one frame's width and height beyond each edge."""
        gl, camera = self._gl, self._camera
        size = np.array([camera.width, camera.height])
        corners = camera.project(body.centre + body.radius * _CUBE)
        low = np.floor(corners.min(0)).clip(-size, 2 * size).astype(int)
        high = (np.ceil(corners.max(0)) + 1).clip(-size, 2 * size).astype(int)
        if (high <= 0).any() or (low >= size).any():
            return Silhouette(0, 0, np.zeros((0, 0), bool))
        (left, top), (width, height) = low.tolist(), (high - low).tolist()
        window = Camera(width, height, camera.fx, camera.fy, camera.cx - left, camera.cy - top)
        self._outline.bind()
        gl.glViewport(0, 0, width, height)
        gl.glScissor(0, 0, width, height)
        gl.glEnable(gl.GL_SCISSOR_TEST)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
        gl.glDisable(gl.GL_SCISSOR_TEST)
        self._draw(self._surface(body), _projection(window, distance), body.matrix)
        return Silhouette(left, top, read_corner(self._context, width, height) > 0)

    def _expose(self, sensor: Sensor) -> np.ndarray:
        texel = np.array([1 / self._fine.width, 1 / self._fine.height])
        to_own_sample = -(self._samples - 1) / 2 * texel
        reach = (0.3 + 0.45 * sensor.blur if self._samples == 1 else 0.5 + 0.7 * sensor.blur) * texel
        self._image.bind()
        self._lit.attachments[0].bind_as_source(0)
        response = sensor.noise, sensor.gamma, sensor.vignette, sensor.saturation
        program(self._context, "sensor").use(taps=(*to_own_sample, *reach), response=response, seed=sensor.seed)
        self._square.geometry.place(_table_row(_BEHIND_ALL, np.eye(3, 4), None))
        self._square.geometry.draw(0, 2)
        return self._image.attachments[0].read(self._camera.height)[..., :3]
