"""A hand before a depth camera, with its arm, a body and a room behind it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import frame_around, rotation_about, rotation_from_z, sphere_directions, unit
from posecore.io.files import asset
from render.gl.context import Context
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.hands.articulation import X, Y, Z, pose_hands
from render.hands.rig import Rig
from render.hands.sensor import degrade
from render.meshes.surface import Sides, Surface, build_surface

CLOSE_UP_PIXELS = 112
CLOSE_UP_PIXEL_MM = (2.5, 3.6)
DEPTH_RANGE_MM = (80.0, 8000.0)
FACING_CHANCE, EMPTY_CHANCE = 0.6, 0.15
CLUTTER = 3
UPPER_ARM_MM = 290.0
_PALM_TO_CAMERA = np.diag([1.0, -1.0, -1.0])


@dataclass(frozen=True)
class HandViews:
    joints_mm: np.ndarray
    close_ups: list[tuple[np.ndarray, Camera]]
    """The part of each frame around the hand, with the camera of that part."""
    scenes: np.ndarray
    """Each whole frame, small."""
    scene_cameras: list[Camera]
    scene_joints_px: np.ndarray
    """NaN in the scenes that were drawn without the hand."""


def _hull(context: Context, points: np.ndarray) -> LoadedSurface:
    return LoadedSurface(context, build_surface(points, ConvexHull(points).simplices))


def _plain(context: Context, vertices: np.ndarray, faces: np.ndarray) -> LoadedSurface:
    return LoadedSurface(context, Surface(vertices, vertices, faces, np.array([[0, len(faces), -1, Sides.CLOSED]])))


class HandStage:
    def __init__(self, context: Context, rig: Rig, scene_pixels: int) -> None:
        self._rig = rig
        # Intrinsics differ from picture to picture, so they go into the poses, and the rasterisers' are the identity.
        self._close, self._wide = (
            Rasteriser(context, Camera(side, side, 1, 1, 0, 0)) for side in (CLOSE_UP_PIXELS, scene_pixels)
        )
        self._hand = _plain(context, rig.points[-len(rig.weights) :], rig.faces)
        with np.load(asset("body.npz")) as body:
            self._body = _plain(context, body["vertices"], body["faces"])
        self._box = _hull(context, np.array(list(product((-1.0, 1.0), repeat=3))))
        self._ball = _hull(context, sphere_directions(40))

    def views(self, random: np.random.Generator, count: int) -> HandViews:
        hands, side = pose_hands(self._rig, random, count), self._wide.camera.width
        # The field of view runs from 50 to 90 degrees, and the hand from 25 cm to 1.5 m away.
        focal = side / 2 / np.tan(np.radians(random.uniform(50, 90, count)) / 2)
        aspect = random.uniform(0.56, 1, count)
        slope = (
            random.uniform(-0.4, 0.4, (count, 2)) * np.column_stack([np.ones(count), aspect]) * side / focal[:, None]
        )
        distance = np.exp(random.uniform(np.log(250 * (focal / side + 0.3)), np.log(1500)))
        centre = np.column_stack([slope, np.ones(count)]) * distance[:, None]
        turn = rotation_from_z(unit(centre)) @ _orientations(random, count)
        wrist = centre - np.einsum("nij,nj->ni", turn, (hands.joints.min(1) + hands.joints.max(1)) / 2)
        joints = hands.joints @ turn.mT + wrist[:, None]
        elbow = np.einsum("nij,nj->ni", turn, hands.elbow) + wrist

        hand = np.dstack([turn, wrist])
        arm, body, has_body = self._person(random, elbow, joints[..., 2].max(1))
        room = _room(random, centre, focal / side, self._box, self._ball)
        everyone, present = np.ones(count, bool), random.random(count) >= EMPTY_CHANCE

        def depth(rasteriser: Rasteriser, focal: np.ndarray, principal: np.ndarray, limb: np.ndarray) -> np.ndarray:
            lens = np.zeros((count, 3, 3))
            lens[:, 0, 0], lens[:, 1, 1], lens[:, :2, 2], lens[:, 2, 2] = focal, focal, principal, 1
            parts = [(self._hand, hand, limb), (self._ball, arm, has_body & limb), (self._body, body, has_body), *room]
            drawings = [
                Drawing(surface, lens @ pose, None, shown, True, hands.vertices if surface is self._hand else None)
                for surface, pose, shown in parts
            ]
            return np.abs(rasteriser.layers(drawings, depth_range=DEPTH_RANGE_MM)[..., 3])

        pixel_mm = random.uniform(*CLOSE_UP_PIXEL_MM, count)
        zoom = distance / pixel_mm
        principal = (CLOSE_UP_PIXELS - 1) / 2 - slope * zoom[:, None]
        close_ups = [
            (degrade(picture, width, random), Camera(CLOSE_UP_PIXELS, CLOSE_UP_PIXELS, f, f, *middle))
            for picture, width, f, middle in zip(
                depth(self._close, zoom, principal, everyone), pixel_mm, zoom, principal, strict=True
            )
        ]
        middle = np.full((count, 2), (side - 1) / 2)
        scenes = depth(self._wide, focal, middle, present)
        scenes *= np.abs(np.arange(side) - (side - 1) / 2)[:, None] < aspect[:, None, None] * side / 2
        scenes *= scenes < random.uniform(np.maximum(1200, distance + 400), 8000)[:, None, None]
        scenes = np.array(
            [degrade(picture, width, random) for picture, width in zip(scenes, 3 * distance / focal, strict=True)]
        )
        pixels = joints[..., :2] / joints[..., 2:] * focal[:, None, None] + middle[:, None]
        cameras = [Camera(side, side, f, f, *middle[0]) for f in focal]
        return HandViews(joints, close_ups, scenes, cameras, np.where(present[:, None, None], pixels, np.nan))

    def _person(
        self, random: np.random.Generator, elbow: np.ndarray, hand_depth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The poses of the upper arm and the body, and where there is room for them behind the hand."""
        count = len(elbow)
        towards = unit(random.normal((0.2, -0.35, 1), (0.45, 0.45, 0.2), (count, 3)))
        shoulder = elbow + UPPER_ARM_MM * towards
        girth = random.uniform(42, 62, (count, 1))
        axes = frame_around(towards).mT * np.column_stack([girth, girth, np.full(count, 0.68 * UPPER_ARM_MM)])[:, None]
        yaw, lean, roll = random.normal(0, (0.35, 0.15, 0.12), (count, 3)).T
        stance = rotation_about(Z, roll) @ rotation_about(X, lean) @ rotation_about(Y, yaw)
        build = random.uniform((0.95, 0.95, 0.9), (1.35, 1.15, 1.35), (count, 3))
        fits = (shoulder[:, 2] > hand_depth + 220) & (random.random(count) < 0.92) & self._rig.has_forearm
        return np.dstack([axes, (elbow + shoulder) / 2]), np.dstack([stance * build[:, None], shoulder]), fits


def _orientations(random: np.random.Generator, count: int) -> np.ndarray:
    """Any rotation at all, or the palm or back of a raised hand roughly towards the camera."""
    tilt, swing, roll = random.normal(0, (0.5, 0.6, 0.8), (count, 3)).T
    swing += np.pi * (random.random(count) < 0.3)
    facing = rotation_about(Z, roll) @ rotation_about(X, tilt + 0.15) @ rotation_about(Y, swing) @ _PALM_TO_CAMERA
    anyhow = Rotation.from_quat(random.normal(size=(count, 4))).as_matrix()
    return np.where(random.random((count, 1, 1)) < FACING_CHANCE, facing, anyhow)


def _room(
    random: np.random.Generator, hand: np.ndarray, focal: np.ndarray, box: LoadedSurface, ball: LoadedSurface
) -> list[tuple[LoadedSurface, np.ndarray, np.ndarray]]:
    """A wall, a table or floor, and things that stand behind or beside the hand, some nearer than it."""
    count = len(hand)
    slant = rotation_about(Y, random.normal(0, 0.2, count)) @ rotation_about(X, random.normal(0, 0.12, count))
    wall = np.dstack([slant * (9000, 9000, 10), hand + np.outer(random.uniform(500, 3000, count), Z)])
    table = np.dstack([slant * (1500, 10, 3000), hand + random.uniform(220, 1300, (count, 1)) * slant[..., 1]])
    parts = [(box, wall, random.random(count) < 0.8), (box, table, random.random(count) < 0.5)]
    for index in range(CLUTTER):
        extent = np.exp(random.uniform(np.log(25), np.log(350), (count, 3)))
        distance = hand[:, 2] * random.uniform(0.7, 1.5, count) + random.uniform(0, 30, count) ** 2
        place = (
            np.column_stack([random.uniform(-0.5, 0.5, (count, 2)) / focal[:, None], np.ones(count)])
            * distance[:, None]
        )
        reach = np.linalg.norm(extent, axis=1) + 110
        beside = np.linalg.norm(np.cross(place, unit(hand)), axis=1) > reach
        pose = np.dstack([frame_around(unit(random.normal(size=(count, 3)))) * extent[:, None], place])
        parts.append((ball if index else box, pose, beside | (place[:, 2] > hand[:, 2] + reach)))
    return parts
