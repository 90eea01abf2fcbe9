"""Which of a run's models is which object of a BOP data set, and how their frames relate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from objectpose.bop.dataset import BopSet, ObjectInfo
from posecore.config import MILLIMETRES_IN
from posecore.errors import require
from posecore.geometry.pose import ModelFrame, RigidPose
from render.export.bop_models import bop_frame
from render.meshes.cutting import solid_parts
from render.meshes.mesh import Mesh
from render.models.object_model import ObjectModel

SAME_SHAPE = 0.02


@dataclass(frozen=True)
class Match:
    model: ObjectModel
    frame: ModelFrame
    """That of the data set's own model."""
    misfit: float

    @classmethod
    def of(cls, model: ObjectModel, mesh: Mesh, info: ObjectInfo) -> "Match":
        size = np.ptp(mesh.vertices, axis=0)
        ratio = float(np.linalg.norm(info.size) / np.linalg.norm(size))
        # BOP's figures are rounded, and its meshes for scoring are resampled. A unit is taken at its exact value.
        unit_mm = next((each for each in MILLIMETRES_IN.values() if abs(ratio / each - 1) < SAME_SHAPE), ratio)
        misfit = np.abs(unit_mm * size - info.size).max() / info.size.max()
        return cls(model, bop_frame(mesh, unit_mm, info.middle), float(misfit))

    def in_millimetres(self, pose: RigidPose) -> RigidPose:
        """A pose of the unit model, as the data set would label it."""
        return self.frame.from_file(self.model.frame.to_file(pose))


def match_objects(models: Sequence[ObjectModel], data: BopSet, wanted: int | None) -> dict[int, Match]:
    """Objects are known by the size of their boxes; where several fit, by their files' names."""
    require(wanted in (None, *data.objects), f"There is no object {wanted}. Choose from {sorted(data.objects)}.")
    by_name: dict[int, Match] = {}
    by_shape: dict[int, Match] = {}
    for model in models:
        mesh = solid_parts(model.mesh)
        options = {key: Match.of(model, mesh, info) for key, info in data.objects.items() if wanted in (None, key)}
        options = {key: match for key, match in options.items() if match.misfit < SAME_SHAPE}
        named = {
            key: match for key, match in options.items() if data.model_path(key).stem == Path(model.file_name).stem
        }
        if named:
            by_name |= named
            continue
        require(len(options) <= 1, f"{model.name} may be any of the objects {sorted(options)}. Give --object ID.")
        for key, match in options.items():
            if key not in by_shape or match.misfit < by_shape[key].misfit:
                by_shape[key] = match
    names = ", ".join(model.name for model in models)
    which = "any object" if wanted is None else f"object {wanted}"
    require(
        by_name or by_shape,
        f"The run's mesh ({names}) has not the shape and axes of {which} in {data.root}. Train on its file.",
    )
    return by_shape | by_name
