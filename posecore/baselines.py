"""Whether a network has learnt: its error against that of giving every sample the same answer."""

import numpy as np

from posecore.data.manifest import ObjectManifest
from posecore.geometry.rotations import nearest_rotation
from posecore.io.files import Json

LEARNED_BELOW = 0.5
"""The share of the constant guess's error."""
LEAST_SPREAD_DEG = 5.0
"""Where one rotation is this close to most samples, as for a sphere, rotations cannot show what was learnt."""
CANDIDATES, MOST_SAMPLES = 4, 1000


def _beats(error: float, constant_error: float) -> bool | None:
    """None where all samples are alike, so that there is no telling."""
    return error < LEARNED_BELOW * constant_error if constant_error > 0 else None


def _verdict(name: str, error: float, constant_error: float) -> Json:
    """The keys for the scores. `name` is that of the error."""
    return {"learned": _beats(error, constant_error), "constant_guess": {name: constant_error}}


def class_verdict(estimates: np.ndarray, labels: np.ndarray) -> Json:
    """Against always answering the commonest class."""
    commonest = float(np.bincount(labels).max() / len(labels))
    learned = _beats(float(np.mean(estimates != labels)), 1 - commonest)
    return {"learned": learned, "constant_guess": {"class_accuracy": commonest}}


def rotation_verdict(manifest: ObjectManifest, errors_deg: np.ndarray, truths: np.ndarray, labels: np.ndarray) -> Json:
    """Against the mean of the true rotations, or one of the first few if that is better. Empty if they hardly vary."""
    truths, labels = truths[:MOST_SAMPLES], labels[:MOST_SAMPLES]
    guesses = [nearest_rotation(truths.mean(0, keepdims=True))[0], *truths[:CANDIDATES]]
    constant = min(
        float(np.median(manifest.rotation_errors_deg(np.broadcast_to(guess, truths.shape), truths, labels)))
        for guess in guesses
    )
    if constant < LEAST_SPREAD_DEG:
        return {}
    return _verdict("rotation_median_deg", float(np.median(errors_deg)), constant)


def joint_verdict(estimates_mm: np.ndarray, truths_mm: np.ndarray) -> Json:
    """Against the mean pose, placed at each hand's true centre. Both arrays are (hands, joints, 3)."""
    centred = truths_mm - truths_mm.mean(1, keepdims=True)
    constant = float(np.linalg.norm(centred - centred.mean(0), axis=-1).mean())
    return _verdict("mean_error_mm", float(np.linalg.norm(estimates_mm - truths_mm, axis=-1).mean()), constant)
