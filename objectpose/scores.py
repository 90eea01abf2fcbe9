"""The scores that every evaluation of poses gives. docs/conventions.md defines them."""

from dataclasses import dataclass

import numpy as np

CLOSE_DEG = 15


@dataclass(frozen=True)
class Scores:
    """None stands for what the run or the data cannot tell."""

    count: int
    class_accuracy: float | None = None
    rotation_median_deg: float | None = None
    rotation_mean_deg: float | None = None
    accuracy_15deg: float | None = None
    scale_error_median: float | None = None
    reconstruction_psnr_db: float | None = None

    @classmethod
    def of_poses(cls, rotation_deg: np.ndarray, scale_error: np.ndarray | None = None) -> "Scores":
        return cls(
            count=len(rotation_deg),
            rotation_median_deg=float(np.median(rotation_deg)),
            rotation_mean_deg=float(np.mean(rotation_deg)),
            accuracy_15deg=float(np.mean(rotation_deg <= CLOSE_DEG)),
            scale_error_median=None if scale_error is None else float(np.median(scale_error)),
        )
