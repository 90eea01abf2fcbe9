"""Showing a run its model in any pose, and noting all that it makes of that."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from capsnet.encoding import PoseEncoding, Routing
from capsnet.network.model import RoutedNetwork
from capsnet.trained import TrainedCapsNet
from posecore.drawing.mosaics import psnr_db
from posecore.geometry.pose import RigidPose
from posecore.geometry.view_regions import region_of
from render.dataset.backgrounds import make_backgrounds
from render.dataset.randomising import Randomiser, random_numbers
from render.dataset.sweeps import place
from render.drawing.fidelity import stored_plan
from render.drawing.painter import Painter
from render.gl.context import shared_context
from render.gl.rasteriser import Rasteriser
from render.meshes.surface import surface_of


@dataclass(frozen=True)
class Trial:
    """One image, and the network's answer."""

    image: np.ndarray
    truth: RigidPose
    true_label: int
    encoding: PoseEncoding
    estimate: RigidPose
    """Of the poses that look alike, the one nearest to the truth."""
    rotation_error_deg: float
    scale_error: float
    """The estimate over the truth, less 1."""
    shift_error_px: float
    target: np.ndarray
    """What the decoder is meant to draw."""
    reconstruction: np.ndarray
    routing: Routing | None

    @property
    def label(self) -> int:
        return int(self.encoding.label[0])

    @property
    def psnr_db(self) -> float:
        return psnr_db(np.square(self.reconstruction - self.target).mean())


class Probe:
    """It draws as the run's data set was drawn, from the run's own meshes."""

    def __init__(self, trained: TrainedCapsNet) -> None:
        self.trained = trained
        self.settings = trained.manifest.settings
        self._rasteriser = Rasteriser(shared_context(), trained.camera)
        self._painter = lru_cache(maxsize=8)(self._new_painter)
        self._painter(0)  # Missing meshes are reported before there is a page.

    def _new_painter(self, index: int) -> Painter:
        model, radius = self.trained.models[index], self.trained.manifest.models[index].radius
        mesh = model.mesh
        return Painter(self._rasteriser, lambda: surface_of(mesh), stored_plan(model), radius)

    @cached_property
    def _randomiser(self) -> Randomiser:
        """A run does not keep its data set's backgrounds, so they are generated."""
        camera = self.trained.camera
        backgrounds = make_backgrounds([], max(camera.width, camera.height), self.settings.sweep.seed)
        return Randomiser(self._rasteriser.context, backgrounds)

    def _true_label(self, model: int, pose: RigidPose) -> int:
        regions = self.trained.manifest.regions
        if not regions:
            return model
        return int(region_of(pose.view_direction[None], np.array(regions), self.trained.models[model].symmetry)[0])

    def trial(self, model: int, view: np.ndarray, scale: float, shift_px: np.ndarray, scene: int = 0) -> Trial:
        """`view` is the rotation that the model would have in the middle of the image. A `scene` above 0 picks the
        lights, background and occluders of --randomize."""
        trained, camera, painter = self.trained, self.trained.camera, self._painter(model)
        placed = place(view[None], np.array([scale]), shift_px[None], camera)
        poses = RigidPose(placed.rotation, placed.translation)
        plain = images = painter.images(poses, self.settings.color)
        if scene:
            numbers = random_numbers(self.settings.sweep.seed, "test", range(scene, scene + 1))
            images = painter.images(poses, self.settings.color, self._randomiser.vary(numbers, poses.translation))

        # A network that takes boxes gets the true one, as it does when it is scored.
        corners = trained.models[model].box_corners(poses, camera) if trained.settings.box_crop else None
        encoding = trained.read(images, corners)

        truth, found, symmetry = poses[0], encoding.poses, trained.models[model].symmetry
        estimate = RigidPose(symmetry.nearest(found.rotation, truth.rotation)[0], found.translation[0])
        centres = camera.project(np.array([estimate.translation, truth.translation]))
        return Trial(
            image=images[0],
            truth=truth,
            true_label=self._true_label(model, truth),
            encoding=encoding,
            estimate=estimate,
            rotation_error_deg=float(np.degrees(symmetry.error(found.rotation, poses.rotation)[0])),
            scale_error=float(truth.distance / estimate.distance - 1),
            shift_error_px=float(np.linalg.norm(centres[0] - centres[1])),
            target=trained.originals(encoding, plain if trained.settings.clean_target else None)[0],
            reconstruction=trained.redraw(encoding)[0],
            routing=trained.routing(encoding) if isinstance(trained.network, RoutedNetwork) else None,
        )

    def redrawn(self, trial: Trial, changes: np.ndarray) -> np.ndarray:
        """The reconstruction after `changes` (16,) are added to the longest capsule."""
        encoding = trial.encoding
        capsules = encoding.capsules.copy()
        capsules[0, trial.label] += changes
        return self.trained.decode(capsules, encoding.label, encoding.frames)[0]
