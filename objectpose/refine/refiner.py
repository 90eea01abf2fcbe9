"""The third stage, on photographs and on the images of a data set. It needs a model and OpenGL, and no network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from objectpose.hypothesis import Hypothesis
from objectpose.observation import Observation
from objectpose.refine.photometric import PhotometricCue
from objectpose.refine.solver import refine
from posecore.geometry.camera import Camera
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import unit
from posecore.geometry.virtual_cameras import Views
from render.drawing.surface_samples import DrawableModel, SurfaceSampler
from render.models.object_model import StoredModel

CROP, MARGIN = 64, 1.2
"""A photograph's crop has this side, and is this much wider than the enclosing sphere."""
CROP_BLURS_PX, CROP_NOISE = (2, 1, 1, 1, 0, 0, 0), 1 / 255
RENDER_BLURS_PX, RENDER_NOISE = (1, 0, 0, 0), 10 ** (-35 / 20)
"""A render is true to 35 dB. Its flat faces match far better, and must not make outliers of its edges."""
LARGEST_WHOLE_IMAGE, PIXELS_AT_ONCE = 96, 2**15


class Refiner:
    """Keep it for many photographs: it prepares each model once. Without `color`, it compares brightness alone."""

    def __init__(self, *, color: bool = True) -> None:
        self._mode = "RGB" if color else "L"
        self._for_crops = cache(lambda model: DrawableModel.for_camera(model, color, Camera.centred(CROP, CROP)))
        self._as_rendered = cache(lambda model, camera: SurfaceSampler(DrawableModel.as_stored(model, color), camera))

    def __call__(self, observation: Observation, starts: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Each start improved, with its likeness. They are for one model in about one place, and share a crop."""
        first = starts[0]
        focal = CROP / 2 * np.sqrt(max(float(first.pose.distance) ** 2 - 1, 1)) / MARGIN
        crop_camera = Camera.with_focal(CROP, CROP, focal)
        view = Views.towards(crop_camera, unit(first.pose.translation), np.array(1.0), np.array(0.0))
        crop = view.cut(observation.pixels.convert(self._mode), observation.camera)
        sampler = SurfaceSampler(self._for_crops(first.model), crop_camera)
        cue = PhotometricCue(sampler, crop.repeat(len(starts), 0), CROP_NOISE)
        in_crop = RigidPose.stack([start.pose for start in starts]).turned(view.turn[0].T)
        refined, likeness = refine([cue], in_crop, CROP_BLURS_PX)
        refined = refined.turned(view.turn[0])
        return [replace(start, pose=refined[i], likeness=float(likeness[i])) for i, start in enumerate(starts)]

    def on_renders(self, images: np.ndarray, camera: Camera, model: StoredModel, starts: RigidPose) -> RigidPose:
        """For images (n, height, width[, 3]) of the data set that keeps the model."""
        refined = []
        if max(camera.width, camera.height) > LARGEST_WHOLE_IMAGE:
            for row, image in enumerate(images):
                (found,) = self(Observation(Image.fromarray(image), None, camera), [Hypothesis(model, starts[row])])
                refined.append(found.pose)
            return RigidPose.stack(refined)
        step = max(1, PIXELS_AT_ONCE // (camera.width * camera.height))
        for start in range(0, len(images), step):
            rows = slice(start, start + step)
            cue = PhotometricCue(self._as_rendered(model, camera), images[rows], RENDER_NOISE)
            poses, _ = refine([cue], starts[rows], RENDER_BLURS_PX)
            refined.append(poses)
        return RigidPose.join(refined)
