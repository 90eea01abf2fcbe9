"""What the classes of a data set of objects are called in pictures and pages."""

import numpy as np

from posecore.data.manifest import ObjectManifest
from render.dataset.sweeps import yaw_and_pitch


def class_names(manifest: ObjectManifest) -> list[str]:
    """The models' names, or with one model the view at the centre of each class."""
    if manifest.regions is None:
        return [model.name for model in manifest.models]
    angles = np.rint(yaw_and_pitch(np.array(manifest.regions), manifest.settings.sweep.up)).astype(int).T
    return [f"{label}: yaw {yaw}°, pitch {pitch}°" for label, (yaw, pitch) in enumerate(angles)]
