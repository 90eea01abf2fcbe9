"""Refusing a data set in which the model cannot be seen."""

import numpy as np

from posecore.data.manifest import ObjectSettings
from posecore.errors import PosewrightError
from render.dataset.randomising import sample_lighting
from render.dataset.sweeps import Sweep
from render.gl.rasteriser import Rasteriser
from render.gl.surfaces import Drawing, LoadedSurface
from render.meshes.mesh import Mesh
from render.meshes.strays import describe_faces, far_faces

PROBES, SAMPLES = 9, 4
FEWEST_PIXELS = 8
FAINTEST_PIXEL = 8
"""Of 255, against black."""


def require_visible(
    rasteriser: Rasteriser, surface: LoadedSurface, mesh: Mesh, name: str, settings: ObjectSettings
) -> None:
    """Most images must show a few pixels of the model."""
    camera = rasteriser.camera
    poses = Sweep(settings.sweep).probes(PROBES, camera)
    lighting = sample_lighting(PROBES) if settings.randomize else None
    # Before a background, whatever is there shows, however dark.
    colour, faintest = (True, 1) if settings.randomize else (settings.color, FAINTEST_PIXEL)
    pixels = camera.width * camera.height
    samples = SAMPLES if pixels <= 256**2 else 1
    images = rasteriser.images([Drawing(surface, poses.matrix, lighting)], samples, colour)
    shown = int(np.median((images.reshape(PROBES, pixels, -1) >= faintest).any(2).sum(1)))
    if shown >= min(FEWEST_PIXELS, pixels / 20):
        return
    far = far_faces(mesh, largest_share=0.5)
    if len(far):
        cause = f"It has {describe_faces(mesh, far)}. Delete those, save them as a model of their own, or raise --size."
    elif poses.scale.max() < 0.5:
        cause = "Raise --scale or --size."
    else:
        cause = "It is too thin, too dark or too clear in these views. Raise --size, or widen --yaw and --pitch."
    raise PosewrightError(
        f"{name} would hardly show: in most images it fills {shown} of the {pixels:,} pixels or fewer. {cause}"
    )
