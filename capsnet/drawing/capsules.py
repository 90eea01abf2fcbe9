"""The pictures that `reconstruct` draws."""

import numpy as np
from PIL import Image

from capsnet.drawing.sheets import sheet, stacked
from capsnet.drawing.votes import class_colours, vote_map
from capsnet.encoding import Encoding
from capsnet.learning.normalisation import Frames
from capsnet.network.model import CAPSULE_WIDTH
from capsnet.trained import TrainedCapsNet
from posecore.drawing.mosaics import as_rgb

COLUMNS = 12
SWEEP = np.linspace(-0.25, 0.25, 11)
"""As in figure 4 of Sabour et al."""
VOTE_PIXELS = 112
ROUTED_IMAGES = 10


def _enlarged(images: np.ndarray, side: int) -> np.ndarray:
    """Square images (n, size, size, colours) as colour ones of another side, with their pixels still to be seen."""
    nearest = np.arange(side) * images.shape[1] // side
    return as_rgb(images)[:, nearest][:, :, nearest]


def reconstructions(trained: TrainedCapsNet, encoding: Encoding, clean: np.ndarray | None) -> Image.Image:
    """With `clean`, the images without their clutter are shown too."""
    kinds = {"Image": trained.originals(encoding)}
    if clean is not None:
        kinds["Without clutter"] = trained.originals(encoding, clean)
    kinds["Reconstruction"] = trained.redraw(encoding)
    tiles = np.array(list(kinds.values()))
    columns = min(COLUMNS, tiles.shape[1])
    groups = [tiles[:, start : start + columns] for start in range(0, tiles.shape[1] - columns + 1, columns)]
    return sheet(
        np.concatenate(groups), "Test images, and what the decoder draws from one capsule", list(kinds) * len(groups)
    )


def dimension_sweep(trained: TrainedCapsNet, encoding: Encoding) -> Image.Image:
    """A row for each dimension of the most confident capsule; along the row, that dimension changes."""
    best, label = divmod(int(encoding.lengths.argmax()), encoding.capsules.shape[1])
    changes = (np.eye(CAPSULE_WIDTH)[:, None] * SWEEP[:, None]).reshape(-1, 1, CAPSULE_WIDTH).astype(np.float32)
    frames = Frames(*(each[[best] * len(changes)] for each in encoding.frames)) if encoding.frames else None
    drawn = trained.decode(encoding.capsules[best] + changes, np.full(len(changes), label), frames)
    return sheet(
        drawn.reshape(CAPSULE_WIDTH, len(SWEEP), *drawn.shape[1:]),
        f"One value of capsule {label} changed at a time",
        [f"Dimension {index}" for index in range(CAPSULE_WIDTH)],
        [f"{change:+.2f}" for change in SWEEP],
        tile_pixels=56,
    )


def class_views(trained: TrainedCapsNet, views: Encoding, labels: np.ndarray) -> Image.Image:
    """`views` has one image of each class in `labels`."""
    colours = class_colours(trained.settings.architecture.classes)[labels] / 255
    framed = _enlarged(trained.originals(views), 84).copy()
    framed[:, -6:] = colours[:, None, None]
    tiles = np.array([framed, _enlarged(trained.redraw(views), 84)])
    names = [trained.class_names[label].replace(": ", "\n").replace(", ", "\n") for label in labels]
    return sheet(tiles, "The classes, each with its colour", ["Class", "Reconstruction"], names)


def routing(trained: TrainedCapsNet, encoding: Encoding, legend: Image.Image) -> Image.Image:
    routed, count = trained.routing(encoding), min(ROUTED_IMAGES, len(encoding.capsules))
    rows = {"Image": _enlarged(trained.originals(encoding)[:count], VOTE_PIXELS)}
    if encoding.frames:
        rows["Normalised"] = _enlarged(routed.inputs[:count], VOTE_PIXELS)
    votes = routed.votes
    passes = votes.shape[1]
    for index in range(min(1, passes - 1), passes):  # The first pass divides evenly, so it is shown only if alone.
        maps = [
            vote_map(routed.inputs[row], votes[row, index], VOTE_PIXELS, routed.centres, votes[row].max())
            for row in range(count)
        ]
        rows[f"Pass {index + 1}"] = np.array(maps) / 255
    shares = votes[:count, -1].max((2, 3))
    captions = [f"Class {label}\nup to {shares[row, label]:.0%}" for row, label in enumerate(encoding.label[:count])]
    title = "Which class each part of the image votes for, and the largest share that the winner gets anywhere"
    return stacked([sheet(np.array(list(rows.values())), title, list(rows), captions, VOTE_PIXELS), legend])


def turntable(trained: TrainedCapsNet, encoding: Encoding) -> list[Image.Image]:
    pairs = np.stack([trained.originals(encoding), trained.redraw(encoding)], 1)
    return [
        sheet(pair[None], f"Longest capsule: class {label}", [""], ["Render", "Reconstruction"], tile_pixels=224)
        for pair, label in zip(pairs, encoding.label, strict=True)
    ]
