"""Arrays for given poses, with nothing written to disk."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from posecore.config import as_tuple
from posecore.errors import require
from posecore.geometry.camera import DEFAULT_FIELD_OF_VIEW_DEG, Camera
from posecore.geometry.pose import ModelFrame, RigidPose
from render.config import Layer, check_layers, image_extent
from render.dataset.sweeps import place
from render.drawing.fidelity import Plan, choose_plan
from render.drawing.painter import Painter
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.meshes.brightness import bright_enough
from render.meshes.loading import find_models, load_mesh
from render.meshes.mesh import Mesh
from render.meshes.surface import surface_of

_ROTATION_TOLERANCE = 0.02
"""Published labels are rounded, and some are this far from orthonormal."""


def make_camera(
    size: int | Sequence[int], intrinsics: ArrayLike | None, field_of_view_deg: float = DEFAULT_FIELD_OF_VIEW_DEG
) -> Camera:
    width, height = image_extent(size)
    if intrinsics is None:
        return Camera.centred(width, height, field_of_view_deg)
    camera = Camera.from_intrinsics(width, height, intrinsics)
    require(
        -width <= camera.cx <= 2 * width and -height <= camera.cy <= 2 * height,
        f"The principal point ({camera.cx:g}, {camera.cy:g}) is far outside a {width}x{height} image. Give --size the "
        "width and height that these intrinsics are for.",
    )
    require(camera.fitting_distance > 1.05, "That field of view is too wide. FX and FY are in pixels, not millimetres.")
    return camera


class Renderer:
    """Draws one model with one camera. Keep it for many calls: making it takes as long as some thousand images."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Mesh,
        size: int | Sequence[int] = 28,
        *,
        color: bool = False,
        intrinsics: ArrayLike | None = None,
        exact: bool = False,
        gpu: int | None = None,
    ) -> None:
        self.camera, self._colour = make_camera(size, intrinsics), color
        if not isinstance(model, Mesh):
            paths = find_models([model])
            require(len(paths) == 1, "A Renderer draws one model. Give it a file, not a folder.")
            model = load_mesh(paths[0])
        self.mesh = model = bright_enough(model, "The model", color)
        self._frame = ModelFrame(*model.ball)
        context, full = shared_context(gpu), surface_of(model)
        plan = Plan() if exact else choose_plan(context, full, self.camera, color)
        self._painter = Painter(Rasteriser(context, self.camera), lambda: full, plan, model.ball[1])

    def translations(self, rotations: ArrayLike, scale: ArrayLike = 1.0) -> np.ndarray:
        """The translations (n, 3) that put the model in the middle of the image at the given scale."""
        rotations = _checked_rotations(rotations)
        scale = np.broadcast_to(np.asarray(scale, float), len(rotations))
        require((scale > 0).all(), "A scale must be above zero.")
        return self._frame.to_file(place(rotations, scale, np.zeros((len(scale), 2)), self.camera)).translation

    def render(
        self, rotations: ArrayLike, translations: ArrayLike | None = None, *, layers: Sequence[Layer] = ()
    ) -> dict[str, np.ndarray]:
        """Draw x_cam = R x_model + t for rotations (n, 3, 3) and translations (n, 3) in the model's units.

        Returns `image` and the layers by name, as a data set has them. Without translations the model fills the frame.
        """
        rotations, layers = _checked_rotations(rotations), as_tuple(layers)
        check_layers(layers)
        moves = self.translations(rotations) if translations is None else np.asarray(translations, float)
        require(
            moves.shape in ((3,), (len(rotations), 3)) and np.isfinite(moves).all(),
            f"Translations are finite, and of shape (3,) or ({len(rotations)}, 3), not {moves.shape}.",
        )
        poses = self._frame.from_file(RigidPose(rotations, moves))
        # A simplified mesh is checked up to scale 1. Nearer than that, its faults would show.
        near = poses.distance < 0.95 * self.camera.fitting_distance
        near &= self._painter.plan.simplified is not None
        drawn = self._painter.images(poses[~near], self._colour)
        images = np.empty((len(poses), *drawn.shape[1:]), np.uint8)
        images[~near] = drawn
        if near.any():
            images[near] = self._painter.images(poses[near], self._colour, exact=True)
        return {"image": images, **self._painter.layers(poses, layers)}


def _checked_rotations(rotations: ArrayLike) -> np.ndarray:
    matrices = np.asarray(rotations, float)
    require(matrices.shape[-2:] == (3, 3), f"Rotations are matrices of shape (n, 3, 3), not {matrices.shape}.")
    matrices = matrices.reshape(-1, 3, 3)
    orthonormal = (np.abs(matrices @ matrices.mT - np.eye(3)) < _ROTATION_TOLERANCE).all()
    require(orthonormal and (np.linalg.det(matrices) > 0).all(), "Some matrices are not rotations.")
    return matrices
