"""The rotations that leave a model looking the same."""

from dataclasses import dataclass, field

import numpy as np

from posecore.geometry.rotations import angle_between, nearest_rotation, rotation_about


def _in_words(axis: np.ndarray) -> str:
    axis = axis * np.sign(axis[np.abs(axis).argmax()])
    return f"({', '.join(f'{value:g}' for value in axis.round(3) + 0)})"


@dataclass(frozen=True)
class Symmetry:
    """Every symmetry is one of `rotations`, combined with any turn about the continuous axes, around `centre`."""

    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    continuous_axes: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """None, one, or three for a sphere."""
    rotations: np.ndarray = field(default_factory=lambda: np.eye(3)[None])
    """(order, 3, 3), the identity first."""
    discrete_order: int = field(default=1, init=False)
    """The number of `rotations`. It is a field so that stored symmetries state it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "discrete_order", len(self.rotations))
        object.__setattr__(self, "continuous_axes", self.continuous_axes.reshape(-1, 3))  # JSON's [] has no shape.

    def __str__(self) -> str:
        if len(self.continuous_axes) > 1:
            return "spherical"
        parts = [f"continuous about {_in_words(axis)}" for axis in self.continuous_axes]
        if len(self.rotations) > 1:
            angles = angle_between(self.rotations[1:], np.eye(3))
            turn, fold = self.rotations[1 + angles.argmin()], round(2 * np.pi / angles.min())
            group = f" in a group of order {len(self.rotations)}" if fold < len(self.rotations) else ""
            parts.append(f"{fold}-fold about {_in_words(np.linalg.eigh(turn + turn.T)[1][:, 2])}{group}")
        return " and ".join(parts) or "none"

    @property
    def observable(self) -> np.ndarray:
        """Matrices G (order, 3, 3) such that the R @ G are all that a picture can tell of a pose R.

        About a continuous axis that is only where the axis points, so G also projects onto it.
        """
        if not len(self.continuous_axes):
            return self.rotations
        if len(self.continuous_axes) > 1:  # A picture of a sphere tells nothing.
            return np.zeros_like(self.rotations)
        axis = self.continuous_axes[0]
        return self.rotations @ np.outer(axis, axis)

    def error(self, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The angle in radians from each estimate (n, 3, 3) to the nearest pose that looks like the truth."""
        if len(self.continuous_axes) > 1:
            return np.zeros(len(truth))
        if len(self.continuous_axes) == 1:
            axis = self.continuous_axes[0]
            chords = [np.linalg.norm((estimate - truth @ turn) @ axis, axis=-1) for turn in self.rotations]
            return 2 * np.arcsin(np.minimum(np.min(chords, 0) / 2, 1))
        return np.min([angle_between(estimate, truth @ turn) for turn in self.rotations], 0)

    def nearest(self, rotations: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The look-alike of each rotation (n, 3, 3) that is nearest to `reference` (3, 3)."""
        if len(self.continuous_axes) > 1:
            return np.broadcast_to(reference, rotations.shape)
        options = rotations[:, None] @ self.rotations
        if len(self.continuous_axes):
            # After a turn by a about the axis, the trace of referenceᵀ R is a constant plus p cos a + q sin a.
            axis = self.continuous_axes[0]
            turns = rotation_about(axis, np.pi / 2 * np.arange(4))
            traces = np.einsum("ij,ngik,tkj->tng", reference, options, turns)
            options = options @ rotation_about(axis, np.arctan2(traces[1] - traces[3], traces[0] - traces[2]))
        return options[np.arange(len(options)), angle_between(options, reference).argmin(1)]

    def alike_directions(self, directions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each direction (n, 3) and target (k, 3), the look-alike of the direction nearest to it: (n, k, 3)."""
        if len(self.continuous_axes) > 1:
            return np.broadcast_to(targets, (len(directions), *targets.shape))
        options = np.einsum("gij,nj->gni", self.rotations, directions)[:, :, None]
        if len(self.continuous_axes):
            axis = self.continuous_axes[0]
            aside = targets - np.outer(targets @ axis, axis)
            aside /= np.linalg.norm(aside, axis=1, keepdims=True).clip(1e-12)
            height = (options @ axis)[..., None]
            options = height * axis + np.sqrt((1 - height**2).clip(0)) * aside
        options = np.broadcast_to(options, (len(self.rotations), len(directions), *targets.shape))
        best = np.einsum("gnki,ki->gnk", options, targets).argmax(0)
        return np.take_along_axis(options, best[None, ..., None], 0)[0]


MAX_ORDER = 256
SAME_ROTATION = np.radians(1.2)


def generated_group(generators: list[np.ndarray]) -> np.ndarray | None:
    """All products of the generators, or None if they do not close up into a finite group."""
    group = [np.eye(3)]
    for element in group:  # The list grows as products are found.
        for generator in generators:
            product = element @ generator
            if angle_between(np.array(group), product).min() > SAME_ROTATION:
                group.append(product)
        if len(group) > MAX_ORDER:
            return None
    return nearest_rotation(np.array(group))


def symmetry_of_axes(centre: np.ndarray, axes: list[tuple[np.ndarray, float]]) -> Symmetry | None:
    """The symmetry made by unit axes with their orders (infinite if continuous); None if they contradict."""
    continuous = [axis for axis, order in axes if order == np.inf]
    if not continuous:
        group = generated_group([rotation_about(axis, 2 * np.pi / order) for axis, order in axes])
        return None if group is None else Symmetry(centre, rotations=group)
    main = continuous[0]
    others = [(axis, order) for axis, order in axes if abs(axis @ main) < np.cos(SAME_ROTATION) and order > 1]
    if any(order == np.inf for _, order in others):
        return Symmetry(centre, np.eye(3))
    if any(order != 2 or abs(axis @ main) > np.sin(SAME_ROTATION) for axis, order in others):
        return None
    flips = [rotation_about(axis - main * (axis @ main), np.pi) for axis, _ in others[:1]]
    return Symmetry(centre, main[None], np.array([np.eye(3), *flips]))
