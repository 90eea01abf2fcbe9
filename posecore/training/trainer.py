"""The one training loop. A step's samples depend only on the seed and its number, so a run can be continued, and
divided among any number of processes, with the same result."""

import math
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from posecore.compute.devices import autocast, compute_dtype
from posecore.config import Recipe, TrainingOptions
from posecore.data.loader import Batch, Loader, rows_of_step
from posecore.data.seeded import generator
from posecore.errors import require
from posecore.io.console import progress, say
from posecore.io.files import Json
from posecore.runs import CHECKPOINT, Stage
from posecore.training.balancing import Balance
from posecore.training.checkpoints import load_tensors, save_tensors
from posecore.training.gradients import Gradients, RecordedGradients
from posecore.training.launch import World
from posecore.training.optimisers import build_optimisers
from posecore.training.tensorboard_log import TensorBoardLog

STEPS_BETWEEN_LOGS = 25
VALIDATIONS = 12


class Objective(nn.Module):
    """A network with its loss. `forward` maps a batch to named values for each sample; "loss" is minimised.

    On a GPU, `forward` is recorded once and replayed. So it neither reads a value back nor makes a tensor of Python's.
    """

    network: nn.Module
    """What is trained, and saved."""
    recordable = True
    """False if `forward` does not keep to that."""

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Random numbers for each sample of a training step. They reach `forward` as more fields of the batch."""
        return {}

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        """The parameters to train, each group with its multiple of the learning rate."""
        return [(self.network.parameters(), 1.0)]


@dataclass(frozen=True)
class _State:
    """Where a training stands."""

    step: int
    seconds: float
    scaler: Json
    tensors: dict[str, Tensor]
    """The network's and the optimisers'. Empty before the first checkpoint."""


class _Means:
    """Sums of named values. They stay on the device until they are read."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}

    def add(self, values: Batch, weight: float = 1.0) -> None:
        for name, each in {**values, "samples": torch.ones_like(values["loss"])}.items():
            self.sums[name] = self.sums.get(name, 0) + weight * each.detach().float().sum()

    def over(self, world: World) -> dict[str, float]:
        totals = dict(zip(self.sums, world.sum(torch.stack(list(self.sums.values()))).tolist(), strict=True))
        samples = totals.pop("samples")
        return {name: total / samples for name, total in totals.items()}


def _differentiate(
    objective: Objective,
    device: torch.device,
    dtype: torch.dtype,
    scaler: torch.amp.GradScaler,
    size: int,
    batch: Batch,
) -> Batch:
    with autocast(device, dtype):
        values: Batch = objective(batch)
    # Summed over the processes, this is the mean over the whole batch, however unequal their parts are.
    scaler.scale(values["loss"].sum() / size).backward()
    return values


class Trainer:
    def __init__(self, objective: Objective, recipe: Recipe, options: TrainingOptions, world: World) -> None:
        require(recipe.batch_size >= world.size, f"--batch-size must be at least {world.size}, one for each process.")
        self._objective = objective.to(world.device)
        self._recipe = recipe
        self._options = options
        self._world = world
        self.dtype = compute_dtype(options.precision, world.device)
        self._optimisers = build_optimisers(objective.network, objective.parameter_groups(), recipe)
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=self.dtype == torch.float16)
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        recorded = world.device.type == "cuda" and objective.recordable
        # Not a method: the gradients would then refer back to the trainer, and outlive it in that cycle.
        self._differentiate = partial(
            _differentiate, objective, world.device, self.dtype, self._scaler, recipe.batch_size
        )
        self._gradients = (RecordedGradients if recorded else Gradients)(self._differentiate, self._parameters)
        self._balance = Balance(world, recipe.batch_size, even=options.even_split)
        self._step = 0
        self._seconds = 0.0

    def _sum_gradients(self) -> None:
        gradients = {parameter: parameter.grad for parameter in self._parameters if parameter.grad is not None}
        whole = self._world.sum(torch.cat([gradient.flatten() for gradient in gradients.values()]))
        for parameter, part in zip(gradients, whole.split([each.numel() for each in gradients]), strict=True):
            parameter.grad = part.view_as(parameter)

    def step(self, batch: Batch, rate: float) -> Batch:
        """One update from this process's part of a batch."""
        self._step += 1
        with self._balance.timing():
            values = self._gradients(batch)
        if self._world.size > 1:
            self._sum_gradients()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["multiple"]
            self._scaler.step(optimiser)
        self._scaler.update()
        return values

    def next_batch(self, training: Loader) -> Batch:
        """This process's part of the next step's samples, with their random numbers."""
        size = self._recipe.batch_size
        seed = self._options.seed
        own = self._balance.own
        augmentation = self._objective.draw_augmentation(generator(seed, f"step {self._step}"), size)
        samples = training.take(rows_of_step(self._step, size, len(training), seed)[own])
        return samples | training.place({name: each[own] for name, each in augmentation.items()})

    def fit(self, stage: Stage, training: Loader, validation: Loader, first_step: int = 0) -> None:
        """Train to the end of the recipe, from the stage's checkpoint if it has one. Only the leader writes.

        `first_step` is how many steps the network already has behind it, when a finished run is extended.
        """
        world = self._world
        steps = self._recipe.steps(len(training))
        self._restore(world.on_leader(partial(_last_state, stage, first_step)))
        board = TensorBoardLog(stage) if world.leads else None
        training.keep_on_device()
        logs_between_validations = max(1, (steps - first_step) // STEPS_BETWEEN_LOGS // VALIDATIONS)
        saved_at = time.perf_counter()
        with progress(stage.label, steps, self._step, visible=world.leads) as report, closing(self):
            while self._step < steps:
                started = time.perf_counter()
                entries = [self._train_until_log(training, steps, first_step)]
                if self._step == steps or self._step // STEPS_BETWEEN_LOGS % logs_between_validations == 0:
                    entries.append({"split": "test", **self._validate(validation)})
                self._seconds += time.perf_counter() - started
                if board is not None:
                    epoch = self._step * self._recipe.batch_size / len(training)
                    rows = [{"step": self._step, "epoch": epoch, "seconds": self._seconds, **each} for each in entries]
                    for row in rows:
                        stage.log(row)
                    board.add(rows)
                    if time.perf_counter() - saved_at >= self._options.checkpoint_seconds and self._step < steps:
                        self._save(stage)
                        saved_at = time.perf_counter()
                report(self._step, "loss {loss:.3f}, {samples_per_second:,.0f} samples/s".format(**entries[0]))
        if world.leads:
            save_tensors(stage.trained_path, self._objective.network.state_dict())
            (stage.folder / CHECKPOINT).unlink(missing_ok=True)

    def close(self) -> None:
        """Free the gradients, and on a GPU their graph."""
        self._gradients.forget()

    def _train_until_log(self, training: Loader, steps: int, first_step: int) -> Json:
        """The steps up to the next entry of the log, which it returns."""
        started = time.perf_counter()
        means = _Means()
        count = min(STEPS_BETWEEN_LOGS - self._step % STEPS_BETWEEN_LOGS, steps - self._step)
        for _ in range(count):
            rate = self._recipe.rate(self._step, steps, first_step)
            means.add(self.step(self.next_batch(training), rate))
        values = means.over(self._world)
        self._require_finite(values["loss"])
        speed = count * self._recipe.batch_size / (time.perf_counter() - started)
        entry = {"split": "train", **values, "learning_rate": rate, "samples_per_second": speed}
        if self._world.size > 1:
            entry["parts"] = self._balance.parts.tolist()
        self._balance.share_statistics(self._objective.network)
        self._balance.adjust()
        return entry

    def _require_finite(self, loss: float) -> None:
        """The weights are checked too: the last update comes after the last loss."""
        total = torch.stack([parameter.detach().sum() for parameter in self._objective.parameters()]).sum()
        require(
            math.isfinite(loss + total.item()),
            f"The loss is no longer finite at step {self._step:,}. The last checkpoint, if any, is kept. Continue with "
            "--precision fp32, or start again with a lower --learning-rate.",
        )

    @torch.no_grad()
    def _validate(self, loader: Loader) -> dict[str, float]:
        # Unlike cards may round an update differently.
        self._world.follow_leader(self._objective.network.state_dict().values())
        self._objective.eval()
        means = _Means()
        part = self._world.share(len(loader))
        empty = part.start == part.stop  # It still needs the names, to take part in the sum.
        with autocast(self._world.device, self.dtype):
            for batch in loader.in_order(self._recipe.batch_size, slice(1) if empty else part):
                means.add(self._objective(batch), weight=not empty)
        self._objective.train()
        self._gradients.forget()
        return means.over(self._world)

    def _save(self, stage: Stage) -> None:
        tensors = {f"network/{name}": values for name, values in self._objective.network.state_dict().items()}
        for which, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{which}/{index}/{name}": values for name, values in state.items()}
        facts = {"step": self._step, "seconds": self._seconds, "scaler": self._scaler.state_dict()}
        save_tensors(stage.folder / CHECKPOINT, tensors, facts)

    def _restore(self, state: _State) -> None:
        self._step = state.step
        self._seconds = state.seconds
        if not state.tensors:
            return
        weights, states = {}, [optimiser.state_dict() for optimiser in self._optimisers]
        for key, values in state.tensors.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = values
                case ["optimiser", which, index, name]:
                    states[int(which)]["state"].setdefault(int(index), {})[name] = values.clone()
        self._objective.network.load_state_dict(weights)
        for optimiser, restored in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(restored)
        if state.scaler:
            self._scaler.load_state_dict(state.scaler)


def _last_state(stage: Stage, first_step: int) -> _State:
    """The stage's checkpoint, or else its start. The log is cut back to that."""
    if not (stage.folder / CHECKPOINT).exists():
        stage.rewind_metrics(first_step)
        log = stage.metrics()
        return _State(first_step, log[-1]["seconds"] if log else 0.0, {}, {})
    tensors, facts = load_tensors(stage.folder / CHECKPOINT)
    state = _State(facts["step"], facts["seconds"], facts["scaler"], tensors)
    stage.rewind_metrics(state.step)
    say(f"Continuing from step {state.step:,}.")
    return state
