"""What `--refine` does with a run's models: on the images of a data set, and on photographs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from capsnet.proposals import Opinion
from capsnet.trained import TrainedCapsNet
from objectpose.refine.photometric import Schedule, refine
from posecore.geometry.camera import Camera
from posecore.geometry.rotations import unit
from posecore.geometry.virtual_cameras import Views
from render.drawing.surface_samples import DrawableModel, SurfaceSampler

CROP, MARGIN = 64, 1.2
"""A photograph's crop has this side, and is this much wider than the enclosing sphere."""
ON_CROPS = Schedule((2, 1, 1, 1, 0, 0, 0), 1 / 255)
ON_RENDERS = Schedule((1, 0, 0, 0), 10 ** (-35 / 20))
"""A render is true to 35 dB. Its flat faces match far better, and must not make outliers of its edges."""
MOST_STARTS, LEAST_SUPPORT = 4, 0.1
"""An opinion is a start if it has this share of the strongest one's support."""
SUPPORT_WEIGHT = 0.03
LARGEST_WHOLE_IMAGE, PIXELS_AT_ONCE = 96, 2**15


class Refiner:
    def __init__(self, trained: TrainedCapsNet) -> None:
        self._camera, self._colour = trained.camera, trained.manifest["settings"]["color"]
        models, crop = trained.models, Camera.centred(CROP, CROP)
        self._for_crops = cache(lambda index: DrawableModel.of(models[index], self._colour, crop))
        self._as_rendered = cache(
            lambda index: SurfaceSampler(DrawableModel.of(models[index], self._colour), self._camera)
        )

    def on_photograph(
        self, photograph: Image.Image, camera: Camera, opinions: Sequence[Opinion]
    ) -> tuple[Opinion, float]:
        """The opinion that fits best once refined, and its likeness. Only those on the first one's model are tried."""
        first = opinions[0]
        starts = [o for o in opinions if o.model == first.model and o.support >= LEAST_SUPPORT * first.support]
        starts = starts[:MOST_STARTS]
        focal = CROP / 2 * np.sqrt(max(first.centre @ first.centre - 1, 1)) / MARGIN
        crop = replace(Camera.centred(CROP, CROP), fx=focal, fy=focal)
        view = Views.towards(crop, unit(first.centre), np.array(1.0), np.array(0.0))
        images, turn = view.cut(photograph, camera).repeat(len(starts), 0), view.turn[0]
        poses = turn.T @ np.array([np.column_stack([start.rotation, start.centre]) for start in starts])
        poses, likeness = refine(SurfaceSampler(self._for_crops(first.model), crop), images, poses, ON_CROPS)
        best = int((likeness + SUPPORT_WEIGHT * np.log([start.support for start in starts])).argmax())
        pose = turn @ poses[best]
        return replace(starts[best], rotation=pose[:, :3], centre=pose[:, 3]), float(likeness[best])

    def on_renders(self, images: np.ndarray, models: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """For images from the run's own camera, and poses (n, 3, 4) in radii."""
        camera, refined = self._camera, poses.copy()
        if max(camera.width, camera.height) > LARGEST_WHOLE_IMAGE:
            for image, model, pose in zip(images, models.tolist(), refined, strict=True):
                start = Opinion(model, pose[:, :3], pose[:, 3], 1.0)
                found, _ = self.on_photograph(Image.fromarray(image), camera, [start])
                pose[:] = np.column_stack([found.rotation, found.centre])
            return refined
        step = max(1, PIXELS_AT_ONCE // (camera.width * camera.height))
        for model in np.unique(models).tolist():
            own = np.flatnonzero(models == model)
            for rows in np.split(own, range(step, len(own), step)):
                refined[rows] = refine(self._as_rendered(model), images[rows], poses[rows], ON_RENDERS)[0]
        return refined
