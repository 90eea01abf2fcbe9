"""The charts of hand pose."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from handpose.drawing.overlay import DIGIT_COLOURS
from handpose.run_settings import HandRunSettings
from handpose.skeletons import DIGITS, Skeleton
from posecore.drawing.charts import chart, draw_history
from posecore.runs import STAGES, Run, Stage

if TYPE_CHECKING:
    from handpose.estimator import Hand


def draw_metrics(errors_mm: np.ndarray, names: list[str], path: Path) -> None:
    with chart(path, 11, 4.5) as figure:
        good, joints = figure.subplots(1, 2, width_ratios=(2, 3))
        limits = np.linspace(0, 80, 161)
        good.plot(limits, np.searchsorted(np.sort(errors_mm.max(1)), limits) / len(errors_mm))
        good.set(xlabel="Threshold (mm)", ylabel="Frames with every joint under it", xlim=(0, 80), ylim=(0, 1))
        good.set_title("Good frames")
        good.yaxis.set_major_formatter(PercentFormatter(1))
        good.grid(alpha=0.3)
        colour_of = dict(zip(DIGITS, DIGIT_COLOURS, strict=True))
        labels = [name.replace("_", " ") for name in names]
        joints.bar(labels, errors_mm.mean(0), color=[colour_of.get(name.split("_")[0], "grey") for name in names])
        joints.axhline(errors_mm.mean(), color="black", linestyle="--", linewidth=1)
        joints.set(ylabel="Mean error (mm)", title=f"Mean over all joints: {errors_mm.mean():.2f} mm")
        joints.tick_params("x", rotation=90)


def draw_curves(run: Run, path: Path) -> None:
    """Of the stage that trained the stacks, if the run has its log."""
    stages = [name for name in ("stacks", "regressor") if name in run.settings(HandRunSettings).stages]
    if metrics := Stage(run.folder / STAGES / stages[0]).metrics():
        draw_history(metrics, {"loss": "Loss", "error_mm": "Mean joint error (mm)"}, path)


def draw_fields(hand: "Hand", skeleton: Skeleton, path: Path) -> None:
    """For each joint, the heat of every point, and the vectors of the hottest."""
    assert (
        hand.points_mm is not None and hand.heat is not None and hand.vectors is not None and hand.joints_mm is not None
    )
    columns = 7
    rows = -(-len(skeleton.names) // columns)
    with chart(path, 2 * columns, 2.3 * rows) as figure:
        panels = figure.subplots(rows, columns).ravel()
        for axes in panels:
            axes.set_axis_off()
        for joint, (axes, name) in enumerate(zip(panels, skeleton.names, strict=False)):
            order = hand.heat[:, joint].argsort()
            dots = axes.scatter(
                *hand.points_mm[order, :2].T, 9, hand.heat[order, joint], cmap="coolwarm", vmin=0, vmax=1
            )
            hot = order[-len(order) // 12 :]
            arrows = 14 * hand.vectors[hot, joint, :2].T
            axes.quiver(*hand.points_mm[hot, :2].T, *arrows, angles="xy", scale_units="xy", scale=1, width=0.006)
            axes.plot(*hand.joints_mm[joint, :2], "o", color="yellow", markeredgecolor="black", markersize=5)
            axes.set(title=name.replace("_", " "), aspect="equal")
            axes.invert_yaxis()
        figure.colorbar(dots, ax=panels.tolist(), label="Heat", shrink=0.6)
