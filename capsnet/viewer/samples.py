"""A data set of objects, as its page looks things up in it."""

from dataclasses import dataclass

import numpy as np

from posecore.data.manifest import CLEAN, SPLITS, ObjectManifest
from posecore.data.store import Store
from posecore.data.writer import SOURCE
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.geometry.rotations import rotation_from_z, unit
from render.dataset.class_names import class_names
from render.dataset.contact_sheet import layer_picture
from render.dataset.sweeps import upright, yaw_and_pitch
from render.drawing.painter import LAYER_TYPES
from render.models.object_model import stored_models

MOST_VIEWPOINTS = 2000


@dataclass(frozen=True)
class Angles:
    """In degrees, as `render` takes them."""

    yaw: float
    pitch: float
    roll: float

    @classmethod
    def of(cls, pose: RigidPose, up: str) -> "Angles":
        (yaw,), (pitch,) = yaw_and_pitch(pose.view_direction[None], up)
        view = rotation_from_z(unit(pose.translation)).T @ pose.rotation
        # The direction that is to the right of the picture without any roll.
        right = upright(up).T @ (np.cos(np.radians(yaw)), 0, -np.sin(np.radians(yaw)))
        x, y, _ = view @ right
        return cls(yaw, pitch, np.degrees(np.arctan2(y, x)) % 360)


@dataclass(frozen=True)
class Sample:
    row: int
    label: int
    pictures: dict[str, np.ndarray]
    """The image, then each layer."""
    pose: RigidPose
    translation: np.ndarray
    """In the file's frame and units, as it is stored."""
    scale: float
    centre_px: np.ndarray
    angles: Angles


class Samples:
    def __init__(self, store: Store) -> None:
        self.folder = store.folder
        self.manifest = store.manifest_of(ObjectManifest)
        self.models = stored_models(store.folder / SOURCE, self.manifest.models)
        self.has_meshes = (store.folder / SOURCE).is_dir()
        self.splits = {name: store.split(name) for name in SPLITS if self.manifest.splits[name]}
        self.labels = {name: split["label"][:] for name, split in self.splits.items()}
        self.class_names = class_names(self.manifest)

    def rows(self, split: str, label: int | None) -> np.ndarray:
        """Those of one class, or else all."""
        labels = self.labels[split]
        return np.arange(len(labels)) if label is None else np.flatnonzero(labels == label)

    def counts(self, split: str) -> np.ndarray:
        return np.bincount(self.labels[split], minlength=len(self.class_names))

    def poses(self, split: str, rows: np.ndarray) -> RigidPose:
        columns, facts = self.splits[split], self.manifest.models
        model_of = self.manifest.model_of(columns["label"][rows])
        centres, radii = np.array([each.centre for each in facts]), np.array([[each.radius] for each in facts])
        in_file = RigidPose(columns["rotation"][rows], columns["translation"][rows])
        return ModelFrame(centres[model_of], radii[model_of]).from_file(in_file)

    def viewpoints(self, split: str, rows: np.ndarray, model: int) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows that show the model, or as many as can be told apart, and their view directions."""
        rows = rows[self.manifest.model_of(self.labels[split][rows]) == model]
        if len(rows) > MOST_VIEWPOINTS:  # Every n-th row would fall in step with a sweep.
            rows = np.sort(np.random.default_rng(0).choice(rows, MOST_VIEWPOINTS, replace=False))
        return rows, self.poses(split, rows).view_direction

    def sample(self, split: str, row: int) -> Sample:
        columns = self.splits[split]
        pictures = {"image": columns["image"][row]}
        for name, column in columns.items():
            if name in LAYER_TYPES:
                pictures[name] = layer_picture(name, column[[row]])[0]
            elif name == CLEAN:
                pictures[name] = column[row]
        pose = self.poses(split, np.array([row]))[0]
        return Sample(
            row=row,
            label=int(columns["label"][row]),
            pictures=pictures,
            pose=pose,
            translation=columns["translation"][row],
            scale=float(columns["scale"][row]),
            centre_px=columns["centre_px"][row],
            angles=Angles.of(pose, self.manifest.settings.sweep.up),
        )
