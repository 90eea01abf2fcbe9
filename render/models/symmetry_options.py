"""What the words after --symmetry mean."""

import re
from collections.abc import Sequence

import numpy as np

from posecore.errors import PosewrightError, require
from posecore.geometry.rotations import unit
from posecore.geometry.symmetry import MAX_ORDER, Symmetry, symmetry_of_axes
from render.meshes.mesh import Mesh
from render.models.symmetry_features import find_symmetry
from render.models.symmetry_search import surface_centroid


def specs_by_model(specs: Sequence[str], names: list[str]) -> list[list[str]]:
    """Sort --symmetry's words by model: NAME=SPEC is for that one, and the others are for the rest."""
    pairs = [spec.rpartition("=")[::2] for spec in specs]
    for name, spec in pairs:
        require(not name or name in names, f"--symmetry names {name!r}, but the models are {', '.join(names)}.")
        if spec not in ("auto", "none"):
            _parse_axis(spec)
    shared = [spec for name, spec in pairs if not name] or ["auto"]
    return [[spec for name, spec in pairs if name == model] or shared for model in names]


def _parse_axis(spec: str) -> tuple[np.ndarray, float, np.ndarray | None]:
    try:
        axis_text, order_text, *point_text = re.split("[:@]", spec)
        axis = (
            np.eye(3)["xyz".index(axis_text)] if axis_text in ("x", "y", "z") else np.array(axis_text.split(","), float)
        )
        order = np.inf if order_text == "inf" else int(order_text)
        point = np.array(point_text[0].split(","), float).reshape(3) if point_text else None
        finite = np.isfinite(axis.reshape(3)).all() and (point is None or np.isfinite(point).all())
        if finite and axis.any() and (order == np.inf or 1 <= order <= MAX_ORDER):
            return unit(axis), order, point
    except ValueError:
        pass
    raise PosewrightError(
        f"--symmetry cannot use {spec!r}. Write auto, none, or AXIS:ORDER such as z:inf, y:2 or 1,1,0:4, with an order "
        f"up to {MAX_ORDER}. Add @X,Y,Z for a point on the axis."
    )


def choose_symmetry(mesh: Mesh, specs: Sequence[str], colour: bool) -> Symmetry:
    """Find the symmetry, or take the user's word for it."""
    if list(specs) == ["auto"]:
        return find_symmetry(mesh, colour)
    parsed = [] if list(specs) == ["none"] else [_parse_axis(spec) for spec in specs]
    centre = next((point for _, _, point in parsed if point is not None), surface_centroid(mesh))
    symmetry = symmetry_of_axes(centre, [(axis, order) for axis, order, _ in parsed])
    if symmetry is None:
        raise PosewrightError(f"No solid has the symmetries {' '.join(specs)} together. Check the axes and orders.")
    return symmetry
