"""The models of a data set, as a run keeps them: each in full, and as a light sketch that needs no OpenGL."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from posecore.geometry.rotations import sphere_directions
from posecore.geometry.symmetry import Symmetry
from posecore.io.files import Json, read_arrays, remove, replacing, scratch_path

SKETCH_FACES, OUTLINE_DIRECTIONS = 4000, 400


def mesh_path(source: Path, index: int) -> Path:
    return source / f"{index}.mesh.npz"


def simplified_path(source: Path, index: int) -> Path:
    return source / f"{index}.simplified.npz"


@dataclass(frozen=True)
class Sketch:
    """Lengths are in radii, from the centre of the enclosing sphere."""

    vertices: np.ndarray
    faces: np.ndarray
    outline: np.ndarray
    """The outermost vertices of the full mesh. Their box in a picture is the model's."""


class StoredModel:
    def __init__(self, source: Path, index: int, facts: Json) -> None:
        self.source, self.index, self.facts = source, index, facts
        self.name, self.centre, self.radius = facts["name"], np.array(facts["centre"]), facts["radius"]
        self.symmetry = Symmetry.from_json(facts["symmetry"])

    def _sketch_path(self, source: Path) -> Path:
        return source / f"{self.index}.sketch.npz"

    @cached_property
    def vertices(self) -> np.ndarray:
        """Of the full mesh, in its file's frame and units."""
        return read_arrays(mesh_path(self.source, self.index), ("vertices",))["vertices"]

    @cached_property
    def sketch(self) -> Sketch:
        if self._sketch_path(self.source).exists():
            return Sketch(**read_arrays(self._sketch_path(self.source), ("vertices", "faces", "outline")))
        from render.meshes.simplification import simplify

        vertices = (self.vertices - self.centre) / self.radius
        light, faces = simplify(vertices, read_arrays(mesh_path(self.source, self.index))["faces"], SKETCH_FACES)
        columns = np.ascontiguousarray(vertices.T, np.float32)
        blocks = np.split(sphere_directions(OUTLINE_DIRECTIONS).astype(np.float32), OUTLINE_DIRECTIONS // 8)
        return Sketch(light, faces, vertices[np.unique([(block @ columns).argmax(1) for block in blocks])])

    def translation(self, rotation: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """In the file's units, for rotations (..., 3, 3) and the sphere's centres (..., 3) in radii."""
        return self.radius * centre - rotation @ self.centre

    def copy_to(self, folder: Path) -> None:
        for path in (mesh_path(self.source, self.index), simplified_path(self.source, self.index)):
            if path.exists():
                with path.open("rb") as original, replacing(folder / path.name) as copy:
                    shutil.copyfileobj(original, copy)
        with replacing(self._sketch_path(folder)) as file:
            np.savez(file, **vars(self.sketch))


def stored_models(source: Path, manifest: Json) -> list[StoredModel]:
    return [StoredModel(source, index, facts) for index, facts in enumerate(manifest["models"])]


def copy_models(source: Path, manifest: Json, folder: Path) -> None:
    """Put the models into `folder`, which appears only when it is whole. A data set may have been stripped of them."""
    if folder.exists() or not source.exists():
        return
    remove(partial := scratch_path(folder, "partial"))
    partial.mkdir()
    for model in stored_models(source, manifest):
        model.copy_to(partial)
    partial.rename(folder)
