"""What all charts share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from posecore.io.files import Json, replacing


@contextmanager
def chart(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure that is saved as PNG on leaving. Text is never read as mathematics: it may be a user's file name."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure((width, height), dpi=100, layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format="png")


def draw_history(metrics: list[Json], titles: dict[str, str], path: Path) -> None:
    """The logged values named in `titles` against the epoch, for both splits."""
    with chart(path, 3.6 * len(titles), 3.6) as figure:
        for axes, (key, title) in zip(figure.subplots(1, len(titles), squeeze=False)[0], titles.items(), strict=True):
            for split, style in (("train", "-"), ("test", "o-")):
                rows = [row for row in metrics if row["split"] == split]
                axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], style, label=split, markersize=3)
            axes.set(title=title, xlabel="Epoch")
            if "accuracy" not in key and any(row[key] > 0 for row in metrics):
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:g}")
                axes.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else "")
            axes.grid(alpha=0.3)
            axes.legend()
