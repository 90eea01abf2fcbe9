"""What a data set of scenes keeps of each model, and how large the models are beside each other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from posecore.config import MILLIMETRES_IN
from posecore.data.manifest import MeshFacts, SceneModelFacts, SceneSettings
from posecore.errors import require
from posecore.io.console import say
from render.dataset.source import ImportedModel
from render.export.bop_models import METRES_BELOW
from render.gl.context import shared_context
from render.meshes.mesh import Mesh
from render.models.object_model import mesh_path
from render.models.symmetry_options import choose_symmetry
from render.scenes.levels import make_levels
from render.scenes.samples import shape_path
from render.scenes.shapes import shape_of

LARGEST_RATIO = 30
"""Between the sizes of two models. Beyond it, one would be a speck where the other fits the frame."""
NEARER = 2.0
"""How much larger than --scale the nearer instances of a scene are."""


def units_in_mm(models: Sequence[ImportedModel], given: Sequence[str]) -> tuple[float, ...]:
    """As given, as the files state, or by their sizes. Files without a unit share one, if their sizes allow that."""
    require(len(given) in (0, 1, len(models)), f"--unit is one unit, or one for each of the {len(models)} models.")
    across = np.array([2 * model.facts.radius for model in models])
    unstated = across[[model.unit_mm is None for model in models]]
    alike = unstated.max(initial=0) <= LARGEST_RATIO * unstated.min(initial=np.inf)
    units = []
    for index, model in enumerate(models):
        if given:
            units.append(MILLIMETRES_IN[given[index % len(given)]])
        elif model.unit_mm is not None:
            units.append(model.unit_mm)
        else:
            size = unstated.max() if alike else across[index]
            units.append(MILLIMETRES_IN["m" if size < METRES_BELOW else "mm"])
    sizes_mm = across * units
    sizes = ", ".join(f"{model.facts.name} is {size:.4g} mm" for model, size in zip(models, sizes_mm, strict=True))
    remedy = "If that is wrong, give --unit with each model's unit: mm, cm, m or in."
    require(
        sizes_mm.max() <= LARGEST_RATIO * sizes_mm.min(),
        f"Models that share scenes may differ {LARGEST_RATIO} times in size, but {sizes} across. {remedy}",
    )
    if len(set(units)) > 1 and not given:
        say(f"The models differ in unit, so that {sizes} across. {remedy}")
    return tuple(units)


def prepare_model(
    source: Path,
    index: int,
    facts: MeshFacts,
    symmetry_specs: list[str],
    settings: SceneSettings,
    gpu: int | None,
) -> SceneModelFacts:
    mesh, camera = Mesh.load(mesh_path(source, index)), settings.camera
    up = None
    if axis := settings.up[index]:
        up = np.eye(3)["xyz".index(axis[-1])] * (-1 if axis.startswith("-") else 1)
    np.savez(shape_path(source, index), **vars(shape_of(mesh.unit_vertices, mesh.faces, up)))
    radius_px = NEARER * settings.scale[1] * max(camera.fx, camera.fy) / camera.fitting_distance
    return SceneModelFacts(
        **vars(facts),
        unit_mm=settings.units_mm[index],
        coloured=mesh.colours is not None,
        symmetry=choose_symmetry(mesh, symmetry_specs, True),
        levels=() if settings.exact else make_levels(shared_context(gpu), source, index, mesh, radius_px),
    )
