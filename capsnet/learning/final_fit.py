"""The end of a training: the capsules stay as they are, and the pose head and the decoder go on learning from them.

While the capsules change, the layers that read them lag behind. Once they are fixed, they are computed once for each
image, and a step costs a small part of a whole one.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from capsnet.learning.normalisation import Frames
from capsnet.learning.objective import PoseObjective
from capsnet.learning.placement import Placement
from capsnet.run_settings import CapsNetRunSettings
from posecore.compute.devices import autocast, compute_dtype, without_autocast
from posecore.config import Recipe, TrainingOptions
from posecore.data.loader import Batch, Loader
from posecore.data.seeded import generator
from posecore.data.store import Column
from posecore.io.console import progress
from posecore.training.launch import World
from posecore.training.trainer import Objective, Trainer

MOST_ROWS, MOST_BYTES, MOST_STEPS = 60_000, 2**29, 20_000
ENCODING_BATCH, HEAD_BATCH, DECODER_BATCH = 128, 512, 128
RATE_SHARE = 2 / 3
"""Of the training's own rate."""
WHITENING_FLOOR = 1e-3
"""As a share of the mean variance. It keeps directions in which the capsules never vary from being blown up."""


class _HeadObjective(Objective):
    fields = ("capsules", "label", "rotation", "offset", "scale")

    def __init__(self, whole: PoseObjective) -> None:
        super().__init__()
        self.network = whole.network.head
        self._read_poses, self._terms, self._total = whole.network.read_poses, whole.pose_terms, whole.total

    def forward(self, batch: Batch) -> Batch:
        with without_autocast(batch["label"].device):
            output = self._read_poses(batch["capsules"], batch["label"])
            truth = Placement(batch["rotation"], batch["offset"], batch["scale"])
            return {"loss": self._total(self._terms(output, truth, batch["label"]))}


class _DecoderObjective(Objective):
    fields = ("capsules", "label", "target", "turn", "half")

    def __init__(self, whole: PoseObjective) -> None:
        super().__init__()
        self.network = whole.network.decoder
        self._decode, self._term = whole.network.decode, whole.reconstruction_term

    def forward(self, batch: Batch) -> Batch:
        drawn = self._decode(batch["capsules"], batch["label"])
        with without_autocast(drawn.device):
            frames = Frames(batch["turn"], batch["half"]) if "turn" in batch else None
            return {"loss": self._term(drawn, batch["target"] / 255, frames)}


@contextmanager
def whitened(layer: nn.Module, capsules: np.ndarray) -> Iterator[np.ndarray]:
    """The capsules (n, classes, 16) with their values decorrelated, and meanwhile the layer changed to read those.

    The layer computes the same, but Adam now makes as much progress along the capsules' faint directions as along
    their strong ones. The whitening is symmetric, so capsules that are masked stay zero.
    """
    values, weight = torch.from_numpy(capsules).flatten(1), layer.get_parameter("weight")
    variances, axes = torch.linalg.eigh((values.T @ values).double() / len(values))
    deviations = (variances.clamp_min(0) + WHITENING_FLOOR * variances.mean() + 1e-12).sqrt()
    whiten, undo = ((axes * each @ axes.T).float() for each in (1 / deviations, deviations))
    weight.data.copy_(weight.data @ undo.to(weight.device))
    yield (values @ whiten).view(capsules.shape).numpy()
    weight.data.copy_(weight.data @ whiten.to(weight.device))


class FinalFitter:
    def __init__(
        self, objective: PoseObjective, settings: CapsNetRunSettings, options: TrainingOptions, device: torch.device
    ) -> None:
        self._objective = objective
        self._settings = settings
        self._options = options
        self._device = device

    def __call__(self, training: Loader) -> None:
        shares, network = self._settings.final_fit, self._objective.network
        assert shares is not None
        steps = self._settings.steps(len(training))
        head_steps, decoder_steps = (
            min(math.ceil(share * steps), MOST_STEPS) for share in (shares.head_steps, shares.decoder_steps)
        )
        arrays = self._encoded(training, steps * self._settings.batch_size)
        if head_steps:
            with whitened(network.head[0], arrays["capsules"]) as capsules:
                self._fit(
                    "pose head",
                    _HeadObjective(self._objective),
                    arrays | {"capsules": capsules},
                    head_steps,
                    HEAD_BATCH,
                )
        own_class = np.eye(network.architecture.classes, dtype=np.float32)[arrays["label"], :, None]
        with whitened(network.decoder[0], arrays["capsules"] * own_class) as capsules:
            self._fit(
                "decoder",
                _DecoderObjective(self._objective),
                arrays | {"capsules": capsules},
                decoder_steps,
                DECODER_BATCH,
            )

    @torch.no_grad()
    def _encoded(self, training: Loader, most_rows: int) -> dict[str, np.ndarray]:
        """The capsules and labels of the training images, or of as many as there is room for."""
        objective, architecture = self._objective.eval(), self._objective.network.architecture
        fitting = MOST_BYTES // (architecture.colours * architecture.drawn_size**2)
        random = generator(self._options.seed, "final fit")
        rows = np.sort(random.permutation(len(training))[: min(MOST_ROWS, fitting, most_rows)])
        dtype, parts = compute_dtype(self._options.precision, self._device), []
        with progress("Encoding", len(rows)) as done:
            for start in range(0, len(rows), ENCODING_BATCH):
                chosen = rows[start : start + ENCODING_BATCH]
                batch = training.take(chosen) | training.place(objective.draw_augmentation(random, len(chosen)))
                examples = objective.examples(batch)
                with autocast(self._device, dtype):
                    capsules = objective.network(examples.inputs).capsules
                part = {
                    "capsules": capsules,
                    "label": batch["label"],
                    "target": (255 * examples.targets).round().byte(),
                }
                part |= examples.placement._asdict() | (examples.frames._asdict() if examples.frames else {})
                parts.append({name: values.cpu().numpy() for name, values in part.items()})
                done(start + len(chosen), "")
        return {name: np.ascontiguousarray(np.concatenate([part[name] for part in parts])) for name in parts[0]}

    def _fit(
        self,
        name: str,
        objective: _HeadObjective | _DecoderObjective,
        arrays: dict[str, np.ndarray],
        steps: int,
        batch_size: int,
    ) -> None:
        rows = range(len(arrays["label"]))
        data = Loader(
            {field: Column([arrays[field]], rows) for field in objective.fields if field in arrays}, self._device
        )
        data.keep_on_device()
        recipe = Recipe(steps * batch_size / len(rows), batch_size, RATE_SHARE * self._settings.learning_rate)
        trainer = Trainer(objective, recipe, self._options, World(self._device))
        with progress(f"Fitting the {name}", steps) as done:
            for step in range(steps):
                trainer.step(trainer.next_batch(data), recipe.rate(step, steps))
                done(step + 1, "")
