"""Which pose each sample has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from posecore.data.manifest import SweepSettings
from posecore.data.seeded import even_rows, uniform_rows
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import rotation_about, rotation_from_z
from render.config import DEFAULT_COUNT, MAX_COUNT, RenderConfig

TEST_SHARE = 7
DEFAULT_UP = "y"
RANDOMIZED_SHIFT = 0.06
FULL_RANGES: dict[str, tuple[float, ...]] = {
    "yaw": (0.0, 360.0),
    "pitch": (-90.0, 90.0),
    "roll": (0.0, 360.0),
    "scale": (0.7, 1.0),
}
AT_REST = {"yaw": (0.0,), "pitch": (0.0,), "roll": (0.0,), "scale": (1.0,)}
# For each up axis, the model's axes that point to the right of the picture and up in it.
_RIGHT_AND_UP = {"x": (1, 0), "y": (0, 1), "z": (0, 2)}


def upright(up: str) -> np.ndarray:
    """The rotation at yaw, pitch and roll 0. A y-up model faces the camera with +z, a z-up one with -y."""
    right, above = np.eye(3)[list(_RIGHT_AND_UP[up[-1]])]
    down = above if up.startswith("-") else -above
    return np.array([right, down, np.cross(right, down)])


def view_rotation(yaw: np.ndarray, pitch: np.ndarray, roll: np.ndarray, up: str) -> np.ndarray:
    """Model to camera, for a model straight ahead. Angles are in degrees."""
    turn, tilt, spin = np.radians(yaw), np.radians(pitch), np.radians(roll)
    tilted = rotation_about((0, 0, 1), spin) @ rotation_about((1, 0, 0), tilt)
    return tilted @ rotation_about((0, -1, 0), turn) @ upright(up)


def yaw_and_pitch(directions: np.ndarray, up: str) -> tuple[np.ndarray, np.ndarray]:
    """The angles at which the camera is in the given directions (n, 3) from the model, in the model's frame."""
    right, down, away = upright(up) @ directions.T
    return np.degrees(np.arctan2(-right, -away)) % 360, np.degrees(np.arcsin(-down.clip(-1, 1)))


@dataclass(frozen=True, eq=False)
class ScaledPoses(RigidPose):
    scale: np.ndarray


def place(views: np.ndarray, scale: np.ndarray, shift: np.ndarray, camera: Camera) -> ScaledPoses:
    """Put a model `shift` pixels from the middle of the image, turned so that it shows the same side as `views`."""
    rays = camera.rays(camera.middle + shift)
    return ScaledPoses(rotation_from_z(rays) @ views, rays * (camera.fitting_distance / scale)[:, None], scale)


@dataclass(frozen=True)
class Sweep:
    settings: SweepSettings

    @classmethod
    def of(cls, config: RenderConfig, camera: Camera) -> "Sweep":
        given = {name: getattr(config, name) for name in FULL_RANGES}
        stepped = any(len(values) == 3 for values in given.values())
        ranges = {name: given[name] or (AT_REST if stepped else FULL_RANGES)[name] for name in given}
        shift = config.shift
        if shift is None:
            shift = RANDOMIZED_SHIFT * min(config.size) if config.randomize else 0
        if shift and not config.scale:
            # Make room for the shift, so that the model stays whole.
            corners = camera.middle + shift * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
            room = float(camera.sine_to_edge(camera.rays(corners)).min() * camera.fitting_distance)
            require(room > 0.1, f"A --shift of {shift:g} pixels leaves no room for the model. Lower it.")
            ranges["scale"] = tuple(round(value * room - 5e-7, 6) for value in ranges["scale"])
        return cls(SweepSettings(ranges, float(shift), config.up or DEFAULT_UP, config.seed))

    def with_stated_up(self, stated: Mapping[str, str]) -> "Sweep":
        """With the up axis that the files state. `stated` has it for each model whose file does."""
        axes = set(stated.values())
        if len(axes) == 1:
            return Sweep(replace(self.settings, up=axes.pop()))
        every_rotation = all(self.settings.ranges[name] == FULL_RANGES[name] for name in ("yaw", "pitch", "roll"))
        examples = " and ".join(f"{axis} in {name}" for axis, name in {a: n for n, a in stated.items()}.items())
        require(
            not axes or every_rotation,
            f"The files state different up axes: {examples}. One data set has one, so choose it with --up.",
        )
        return self

    def _steps(self) -> dict[str, int]:
        """How many values each stepped range has. A full turn leaves out its end, which repeats its start."""
        counts = {}
        for name, values in self.settings.ranges.items():
            if len(values) == 3:
                low, high, step = values
                counts[name] = math.floor(min((high - low) / step, MAX_COUNT) + 1e-9) + 1
                if name != "scale" and math.isclose((counts[name] - 1) * step, 360):
                    counts[name] -= 1
        return counts

    def splits(self, count: int | None, models: int) -> dict[str, int]:
        if steps := self._steps():
            train = math.prod(steps.values()) * models
            require(train <= MAX_COUNT, f"Those steps make over {MAX_COUNT:,} images. Choose larger steps.")
            require(count is None, f"The steps already fix the training images at {train:,}. Leave --count out.")
            return {"train": train, "test": max(models, train // (TEST_SHARE - 1))}
        count = count or DEFAULT_COUNT
        test = max(count // TEST_SHARE, min(count - 1, 1))
        return {"train": count - test, "test": test}

    def poses(self, split: str, rows: range, models: int, camera: Camera) -> ScaledPoses:
        """Training poses cover the ranges evenly, or step through them. Test poses are drawn independently."""
        if split == "train":
            index = np.array(rows) // models
            fractions = even_rows(self.settings.seed, "train poses", index, 6)
        else:
            fractions = uniform_rows(self.settings.seed, "test poses", rows, 6)
        values = self._spread(fractions)
        if split == "train":
            for name, count in self._steps().items():
                index, position = np.divmod(index, count)
                values[name] = self.settings.ranges[name][0] + position * self.settings.ranges[name][2]
        return self._placed(values, fractions, camera)

    def probes(self, count: int, camera: Camera) -> ScaledPoses:
        """A few poses that stand for all, whatever the seed. Where there are steps, most of them are on one."""
        fractions = even_rows(0, "probes", np.arange(count), 6)
        values = self._spread(fractions)
        like_training = np.arange(count) % TEST_SHARE < TEST_SHARE - 1
        for name, steps in self._steps().items():
            low, _, step = self.settings.ranges[name]
            position = np.floor(fractions[:, list(FULL_RANGES).index(name)] * steps)
            values[name] = np.where(like_training, low + position * step, values[name])
        return self._placed(values, fractions, camera)

    def _placed(self, values: dict[str, np.ndarray], fractions: np.ndarray, camera: Camera) -> ScaledPoses:
        views = view_rotation(values["yaw"], values["pitch"], values["roll"], self.settings.up)
        return place(views, values["scale"], self.settings.shift * (2 * fractions[:, 4:] - 1), camera)

    def directions(self, count: int) -> np.ndarray:
        """Viewing directions spread evenly over the ranges, whatever the seed."""
        values = self._spread(even_rows(0, "directions", np.arange(count), 4))
        return -view_rotation(values["yaw"], values["pitch"], values["roll"], self.settings.up)[:, 2]

    def turntable(self, frames: int) -> tuple[np.ndarray, float]:
        """Rotations through the range of yaw, as upright as the other ranges allow, and a scale for them."""
        yaw, pitch, roll = map(self.settings.bounds, ("yaw", "pitch", "roll"))
        angles = np.linspace(*yaw, frames, endpoint=False), np.clip(15.0, *pitch), np.clip(0.0, *roll)
        return view_rotation(*angles, self.settings.up), float(np.interp(0.8, (0, 1), self.settings.scales))

    def _spread(self, fractions: np.ndarray) -> dict[str, np.ndarray]:
        values = {}
        for fraction, name in zip(fractions.T, FULL_RANGES, strict=False):
            low, high = self.settings.bounds(name)
            if name == "pitch" and low >= -90 and high <= 90:  # Even in its sine is even over the sphere.
                low, high = np.sin(np.radians([low, high]))
                values[name] = np.degrees(np.arcsin(low + (high - low) * fraction))
            else:
                values[name] = low + (high - low) * fraction
        return values


EVERY_ROTATION = Sweep(SweepSettings(FULL_RANGES | {"scale": (1.0,)}, 0.0, DEFAULT_UP, 0))
"""Of a model that fills the frame."""
