"""From a random generator to a scene: where the camera is, which bodies there are, and where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from posecore.data.manifest import SceneModelFacts, SceneSettings
from posecore.geometry.rotations import rotation_about, rotation_from_z
from render.scenes import appearance
from render.scenes.placing import TRIES, Placement, World
from render.scenes.scene import NEAREST, Arrangement, Body, Material, Scene, Table
from render.scenes.shapes import Shape, shape_of
from render.scenes.solids import solids

ARRANGEMENTS: dict[Arrangement, float] = {"resting": 0.55, "piled": 0.25, "floating": 0.2}
MOST_CLUTTER, SCALE_LEEWAY = 10, 1.6
WIDENINGS = 1.0, 1.4, 2.0, 3.0
"""An instance that finds no room looks in a wider area."""


@cache
def _solid_shapes() -> list[Shape]:
    return [shape_of(mesh.unit_vertices, mesh.faces, np.array([0, 0, 1.0])) for mesh in solids()]


def scene_radii(models: Sequence[SceneModelFacts]) -> np.ndarray:
    """Each model's radius in scene units."""
    radii_mm = np.array([model.radius * model.unit_mm for model in models])
    return radii_mm / radii_mm.max()


@dataclass(frozen=True)
class _Wanted:
    shape: int
    radius: float
    material: Material


@dataclass(frozen=True)
class _View:
    """The middle of the frame shows a point just above the world's origin."""

    world_to_camera: np.ndarray
    eye: np.ndarray
    distance: float
    half_extent: np.ndarray
    """Half the width and depth of the part of the table that is in view."""

    def to_camera(self, point: np.ndarray) -> np.ndarray:
        return self.world_to_camera @ (point - self.eye)


class Composer:
    def __init__(
        self, settings: SceneSettings, models: Sequence[SceneModelFacts], shapes: Sequence[Shape], pictures: int
    ) -> None:
        self._settings = settings
        self._camera = settings.camera
        self._models = models
        self._radii = scene_radii(models)
        self._shapes = [*shapes, *_solid_shapes()]
        self._pictures = pictures
        self._fitting_distance = self._camera.fitting_distance
        self._off_axis = rotation_from_z(self._camera.rays(self._camera.middle))

    def compose(self, random: np.random.Generator) -> Scene:
        settings, camera = self._settings, self._camera
        arrangement = list(ARRANGEMENTS)[random.choice(len(ARRANGEMENTS), p=list(ARRANGEMENTS.values()))]
        focus = int(random.integers(len(self._models)))
        radius = float(self._radii[focus])
        view = self._view(random, radius)
        # Where things are large in the frame, few are in view, and more would only cost time.
        room = max(2, round(view.half_extent.prod() / radius**2))
        wanted = self._instances(random, view, focus, room)
        for _ in range(random.integers(min(3, room - 2), min(MOST_CLUTTER, room) + 1)):
            shape = len(self._models) + int(random.integers(len(solids())))
            material = appearance.clutter_material(random, self._pictures)
            wanted.append(_Wanted(shape, radius * 2 ** random.uniform(-0.7, 0.7), material))
        # The instance that decided the distance is placed first, so that it has room. Any other may end up on top.
        wanted[1:] = [wanted[1 + index] for index in random.permutation(len(wanted[1:]))]

        bodies, reach = [], radius
        for each, placement in self._place(random, arrangement, view, wanted):
            rotation = view.world_to_camera @ placement.rotation
            bodies.append(Body(each.shape, rotation, view.to_camera(placement.centre), each.radius, each.material))
            reach = max(reach, float(np.linalg.norm(placement.centre[:2])) + each.radius)
        return Scene(
            arrangement=arrangement,
            instances=tuple(body for body in bodies if body.shape < len(settings.models)),
            clutter=tuple(body for body in bodies if body.shape >= len(settings.models)),
            table=None if arrangement == "floating" else self._table(random, view, reach),
            backdrop=appearance.backdrop_material(random, self._pictures, camera.width / camera.height),
            lights=appearance.random_lights(random, view.world_to_camera, radius),
            sensor=appearance.random_sensor(random),
            distance=view.distance,
        )

    def _view(self, random: np.random.Generator, radius: float) -> _View:
        settings, camera = self._settings, self._camera
        scale = np.exp(random.uniform(*np.log(settings.scale)))
        distance = float(radius * self._fitting_distance / scale)
        pitch, roll = np.radians([random.uniform(*settings.pitch), random.uniform(*settings.roll)])
        sin, cos = np.sin(pitch), np.cos(pitch)
        level = np.array([[1, 0, 0], [0, -sin, -cos], [0, cos, -sin]])
        eye = (0, 0, radius / 2) - distance * level[2]
        half_width = distance * camera.width / camera.fx / 2
        half_depth = min(distance * camera.height / camera.fy / 2 / max(sin, 0.1), distance / 2)
        world_to_camera = self._off_axis @ rotation_about((0, 0, 1), roll) @ level
        return _View(world_to_camera, eye, distance, np.array([half_width, half_depth]))

    def _instances(self, random: np.random.Generator, view: _View, focus: int, room: int) -> list[_Wanted]:
        settings = self._settings
        if random.random() < settings.empty_share:
            return []
        least, most = settings.instances
        # A model that would be a speck or a wall from this distance waits for another frame.
        scales = self._radii * self._fitting_distance / view.distance
        fitting = (scales >= settings.scale[0] / SCALE_LEEWAY) & (scales <= settings.scale[1] * SCALE_LEEWAY)
        models = random.choice(np.flatnonzero(fitting), random.integers(least, max(least, min(most, room)) + 1))
        models[:1] = focus
        return [
            _Wanted(
                index,
                float(self._radii[index]),
                appearance.model_material(random, self._models[index].coloured, settings.paint, settings.finish),
            )
            for index in models.tolist()
        ]

    def _place(
        self, random: np.random.Generator, arrangement: Arrangement, view: _View, wanted: list[_Wanted]
    ) -> list[tuple[_Wanted, Placement]]:
        world = World(view.eye, view.world_to_camera[2], NEAREST * view.distance)
        put = {"resting": world.rest, "piled": world.drop, "floating": world.hang}[arrangement]
        crowd = np.sqrt(sum(each.radius**2 for each in wanted))
        if arrangement == "piled":
            extent = np.full(2, crowd * random.uniform(0.4, 0.6))
        else:
            extent = np.minimum(view.half_extent, crowd * random.uniform(0.65, 1.6))
        middle = random.uniform(-0.8, 0.8, 2) * np.maximum(view.half_extent - extent, 0)

        placed = []
        for each in wanted:
            for widening in WIDENINGS if each.shape < len(self._models) else WIDENINGS[:2]:
                if arrangement == "floating":
                    spots = self._spots_in_view(random, view, widening)
                else:
                    spots = np.zeros((TRIES, 3))
                    spots[:, :2] = middle + widening * extent * random.uniform(-1, 1, (TRIES, 2))
                if placement := put(random, self._shapes[each.shape], each.radius, spots):
                    placed.append((each, placement))
                    break
        return placed

    def _spots_in_view(self, random: np.random.Generator, view: _View, widening: float) -> np.ndarray:
        # Most are near the middle, where they hide each other.
        pixels = random.beta(1.6, 1.6, (TRIES, 2)) * (self._camera.width, self._camera.height)
        depths = view.distance * random.uniform(0.8, 1.3 * widening, (TRIES, 1))
        return self._camera.unproject(pixels, depths) @ view.world_to_camera + view.eye

    def _table(self, random: np.random.Generator, view: _View, reach: float) -> Table:
        half_side = max(reach, view.half_extent.min()) * 2 ** random.uniform(0, 1.7)
        turn = view.world_to_camera @ rotation_about((0, 0, 1), random.uniform(0, np.pi / 2))
        material = appearance.table_material(random, self._pictures, half_side / (2 * view.half_extent[0]))
        return Table(np.column_stack([half_side * turn, view.to_camera(np.zeros(3))]), material)
