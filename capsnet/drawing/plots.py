"""The charts of training and evaluation."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from posecore.drawing.charts import chart, draw_history
from posecore.io.console import printable
from posecore.io.files import Json

MOST_LABELLED_CLASSES = 24


def draw_curves(metrics: list[Json], path: Path) -> None:
    titles = {
        "loss": "Loss",
        "class_accuracy": "Class accuracy",
        "rotation": "Rotation loss",
        "reconstruction": "Reconstruction loss",
    }
    draw_history(metrics, {key: title for key, title in titles.items() if all(key in row for row in metrics)}, path)


def draw_confusion(label: np.ndarray, estimate: np.ndarray, names: list[str], path: Path) -> None:
    classes = len(names)
    counts = np.bincount(label * classes + estimate, minlength=classes**2).reshape(classes, classes)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    with chart(path, 7.5, 6.5) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="Share of the true class")
        axes.set(
            xlabel="Estimated class", ylabel="True class", title=f"Class accuracy {np.mean(label == estimate):.1%}"
        )
        if classes <= MOST_LABELLED_CLASSES:
            short = [name if len(name) <= 24 else "…" + name[-23:] for name in map(printable, names)]
            axes.set_xticks(range(classes), short, rotation=90 * (max(map(len, short)) > 3))
            axes.set_yticks(range(classes), short)
            for row, column in zip(*np.nonzero(counts), strict=True):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8)


def _medians(values: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    return np.array([np.median(values[bins == index]) if (bins == index).any() else np.nan for index in range(count)])


def draw_errors(
    rotation_deg: np.ndarray, scale_error: np.ndarray, yaw: np.ndarray, pitch: np.ndarray, scale: np.ndarray, path: Path
) -> None:
    with chart(path, 11, 7.5) as figure:
        (viewpoint, spread), (by_scale, scale_by_scale) = figure.subplots(2, 2)
        # Rows of equal area, so that every cell holds about as many images.
        rows = int(np.clip(np.sqrt(len(yaw) / 60), 2, 12))
        row = ((np.sin(np.radians(pitch)) + 1) / 2 * rows).astype(int).clip(0, rows - 1)
        column = (yaw / 360 * 2 * rows).astype(int) % (2 * rows)
        medians = _medians(rotation_deg, row * 2 * rows + column, 2 * rows**2).reshape(rows, -1)
        edges = np.linspace(0, 360, 2 * rows + 1), np.degrees(np.arcsin(np.linspace(-1, 1, rows + 1)))
        figure.colorbar(viewpoint.pcolormesh(*edges, medians), label="Median error (degrees)")
        viewpoint.set(xlabel="Yaw (degrees)", ylabel="Pitch (degrees)", title="Rotation error by viewpoint")

        limits = np.geomspace(0.1, 180, 200)
        spread.semilogx(limits, np.searchsorted(np.sort(rotation_deg), limits, "right") / len(rotation_deg))
        spread.set(xlabel="Rotation error (degrees)", ylabel="Images within it", title="Spread of the rotation error")
        spread.xaxis.set_major_formatter("{x:g}")
        spread.yaxis.set_major_formatter(PercentFormatter(1))

        band = ((scale - scale.min()) / max(np.ptp(scale), 1e-9) * 10).astype(int).clip(0, 9)
        for axes, values, name, unit in (
            (by_scale, rotation_deg, "Rotation", "degrees"),
            (scale_by_scale, 100 * scale_error, "Scale", "%"),
        ):
            heights = _medians(values, band, 10)
            axes.plot(_medians(scale, band, 10), heights, "o-")
            axes.set(xlabel="Scale", ylabel=f"Median error ({unit})", title=f"{name} error by scale")
            axes.set_ylim(0, 1.2 * max(np.nanmax(heights), 1e-3))
            axes.xaxis.set_major_locator(MaxNLocator(6))
        for axes in (spread, by_scale, scale_by_scale):
            axes.grid(alpha=0.3)
