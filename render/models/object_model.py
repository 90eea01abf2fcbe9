"""A model whose pose can be drawn, refined and scored. It is made from a mesh, or kept by a data set or a run."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from posecore.config import as_tuple
from posecore.data.manifest import ModelFacts
from posecore.errors import require
from posecore.geometry.camera import Camera
from posecore.geometry.pose import ModelFrame, RigidPose
from posecore.geometry.rotations import sphere_directions
from posecore.geometry.symmetry import Symmetry
from posecore.io.files import read_arrays, remove, replacing, scratch_path
from render.meshes.mesh import Mesh

SKETCH_FACES, OUTLINE_DIRECTIONS = 4000, 400
NEAREST_DEPTH = 0.05
"""In radii. Points that are nearer, or behind the camera, are projected as if they were this far."""


def mesh_path(folder: Path, index: int) -> Path:
    return folder / f"{index}.mesh.npz"


def simplified_path(folder: Path, index: int) -> Path:
    return folder / f"{index}.simplified.npz"


def sketch_path(folder: Path, index: int) -> Path:
    return folder / f"{index}.sketch.npz"


def in_front(points: np.ndarray) -> np.ndarray:
    return np.maximum(points, (-np.inf, -np.inf, NEAREST_DEPTH))


@dataclass(frozen=True)
class Sketch:
    """A light copy of the unit model, for work that needs no OpenGL."""

    vertices: np.ndarray
    faces: np.ndarray
    outline: np.ndarray
    """The outermost vertices of the full mesh. Their box in a picture is the model's."""


class ObjectModel:
    name: str
    file_name: str
    frame: ModelFrame
    """That of the unit model."""
    symmetry: Symmetry

    def __init__(
        self, mesh: Mesh | str | os.PathLike[str], *, symmetry: str | Sequence[str] = "auto", color: bool = True
    ) -> None:
        """`mesh` and `symmetry` are as for `render`. Without `color`, only brightness can break a symmetry."""
        from render.meshes.loading import find_models, load_mesh
        from render.models.symmetry_options import choose_symmetry

        self.file_name = "model"
        if not isinstance(mesh, Mesh):
            paths = find_models([mesh])
            require(len(paths) == 1, f"{mesh} holds several models. Give one file.")
            self.file_name = paths[0].name
            mesh = load_mesh(paths[0])
        self.name = Path(self.file_name).stem
        self._mesh = mesh
        self.frame = ModelFrame(*mesh.ball)
        self.symmetry = choose_symmetry(mesh, as_tuple(symmetry), color)

    @property
    def mesh(self) -> Mesh:
        return self._mesh

    @cached_property
    def sketch(self) -> Sketch:
        from render.meshes.simplification import simplify

        mesh = self.mesh
        vertices = self.frame.points(mesh.vertices)
        columns = np.ascontiguousarray(vertices.T, np.float32)
        blocks = np.split(sphere_directions(OUTLINE_DIRECTIONS).astype(np.float32), OUTLINE_DIRECTIONS // 8)
        outermost = np.unique([(block @ columns).argmax(1) for block in blocks])
        return Sketch(*simplify(vertices, mesh.faces, SKETCH_FACES), vertices[outermost])

    def box_corners(self, poses: RigidPose, camera: Camera) -> np.ndarray:
        """The top left and bottom right corners (..., 2, 2) of the model's box in the image."""
        pixels = camera.project(in_front(poses.apply(self.sketch.outline)))
        return np.stack([pixels.min(-2), pixels.max(-2)], -2)


class StoredModel(ObjectModel):
    """Its mesh is read whenever it is asked for, so that many models take little memory."""

    def __init__(self, folder: Path, index: int, facts: ModelFacts) -> None:
        self.folder = folder
        self.index = index
        self.drawing = facts.drawing
        self.name = facts.name
        self.file_name = facts.file
        self.frame = facts.frame
        self.symmetry = facts.symmetry

    @property
    def mesh(self) -> Mesh:
        return Mesh.load(mesh_path(self.folder, self.index))

    @cached_property
    def sketch(self) -> Sketch:
        path = sketch_path(self.folder, self.index)
        return Sketch(**read_arrays(path, ("vertices", "faces", "outline"))) if path.exists() else super().sketch

    def copy_to(self, folder: Path) -> None:
        for path in (mesh_path(self.folder, self.index), simplified_path(self.folder, self.index)):
            if path.exists():
                with path.open("rb") as original, replacing(folder / path.name) as copy:
                    shutil.copyfileobj(original, copy)
        with replacing(sketch_path(folder, self.index)) as file:
            np.savez(file, **vars(self.sketch))


def stored_models(folder: Path, models: Sequence[ModelFacts]) -> list[StoredModel]:
    return [StoredModel(folder, index, facts) for index, facts in enumerate(models)]


def copy_models(source: Path, models: Sequence[ModelFacts], folder: Path) -> None:
    """Put the models into `folder`, which appears only when it is whole. A data set may have been stripped of them."""
    if folder.exists() or not source.exists():
        return
    partial = scratch_path(folder, "partial")
    remove(partial)
    partial.mkdir()
    for model in stored_models(source, models):
        model.copy_to(partial)
    partial.rename(folder)
