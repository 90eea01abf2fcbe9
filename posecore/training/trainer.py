"""The one training loop. A step's samples depend only on the seed and its number, so a run can be continued, and
divided among any number of processes, with the same result."""

import math
import time
from collections.abc import Callable, Iterable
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
from posecore.runs import CHECKPOINT, WEIGHTS, Stage
from posecore.training.balancing import Balance
from posecore.training.checkpoints import load_tensors, save_tensors
from posecore.training.gradients import Gradients, RecordedGradients
from posecore.training.launch import World
from posecore.training.optimisers import build_optimisers

STEPS_BETWEEN_LOGS = 25
VALIDATIONS = 12


class Objective(nn.Module):
    """A network with its loss. `forward` maps a batch to named values for each sample; "loss" is minimised.

    On a GPU, `forward` is recorded once and replayed. So it neither reads a value back nor makes a tensor of Python's.
    """

    network: nn.Module
    """What is trained, and saved."""

    def draw_augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Random numbers for each sample of a training step. They reach `forward` as more fields of the batch."""
        return {}

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        """The parameters to train, each group with its multiple of the learning rate."""
        return [(self.network.parameters(), 1.0)]


class _Means:
    """Sums of named values. They stay on the device until they are read."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}

    def add(self, values: Batch, weight: float = 1.0) -> None:
        for name, each in {**values, "samples": torch.ones_like(values["loss"])}.items():
            self.sums[name] = self.sums.get(name, 0) + weight * each.detach().float().sum()

    def take(self, world: World) -> dict[str, float]:
        totals = dict(zip(self.sums, world.sum(torch.stack(list(self.sums.values()))).tolist(), strict=True))
        self.sums, samples = {}, totals.pop("samples")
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
        self._objective, self._recipe, self._options, self._world = objective.to(world.device), recipe, options, world
        self.dtype = compute_dtype(options.precision, world.device)
        self._optimisers = build_optimisers(objective.network, objective.parameter_groups(), recipe)
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=self.dtype == torch.float16)
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        recorded = world.device.type == "cuda"
        # Not a method: the gradients would then refer back to the trainer, and outlive it in that cycle.
        self._differentiate = partial(
            _differentiate, objective, world.device, self.dtype, self._scaler, recipe.batch_size
        )
        self._gradients = (RecordedGradients if recorded else Gradients)(self._differentiate, self._parameters)
        self._balance = Balance(world, recipe.batch_size, even=options.even_split)
        self._step, self._seconds = 0, 0.0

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
        size, seed, own = self._recipe.batch_size, self._options.seed, self._balance.own
        augmentation = self._objective.draw_augmentation(generator(seed, f"step {self._step}"), size)
        samples = training.take(rows_of_step(self._step, size, len(training), seed)[own])
        return samples | training.place({name: each[own] for name, each in augmentation.items()})

    def fit(
        self, run: Stage, training: Loader, validation: Loader, finish: Callable[[Loader], None] | None = None
    ) -> None:
        """Train to the end of the recipe, from the run's checkpoint if it has one. Only the leader writes.

        `finish` may then change the network once more, given the training data, before it is saved.
        """
        world, recipe = self._world, self._recipe
        steps = recipe.steps(len(training))
        self._restore(world.on_leader(lambda: _last_state(run)))
        training.keep_on_device()
        logs_between_validations = max(1, steps // STEPS_BETWEEN_LOGS // VALIDATIONS)
        means, logged_step = _Means(), self._step
        logged_at = saved_at = time.perf_counter()
        with progress(run.label, steps, self._step, visible=world.leads) as report:
            while self._step < steps:
                rate = recipe.rate(self._step, steps)
                means.add(self.step(self.next_batch(training), rate))
                if self._step % STEPS_BETWEEN_LOGS and self._step < steps:
                    continue

                values = means.take(world)
                self._require_finite(values["loss"])
                speed = (self._step - logged_step) * recipe.batch_size / (time.perf_counter() - logged_at)
                entries: list[Json] = [{"split": "train", **values, "learning_rate": rate, "samples_per_second": speed}]
                if world.size > 1:
                    entries[0]["parts"] = self._balance.parts.tolist()
                self._balance.share_statistics(self._objective.network)
                self._balance.adjust()
                if self._step == steps or self._step // STEPS_BETWEEN_LOGS % logs_between_validations == 0:
                    entries.append({"split": "test", **self._validate(validation)})
                self._seconds += time.perf_counter() - logged_at
                logged_at, logged_step = time.perf_counter(), self._step
                if world.leads:
                    epoch = self._step * recipe.batch_size / len(training)
                    for entry in entries:
                        run.log({"step": self._step, "epoch": epoch, "seconds": self._seconds, **entry})
                    if logged_at - saved_at >= self._options.checkpoint_seconds and self._step < steps:
                        self._save(run)
                        saved_at = time.perf_counter()
                report(self._step, f"loss {values['loss']:.3f}, {speed:,.0f} samples/s")
        if world.leads:
            if finish:
                self._save(run)
                finish(training)
            save_tensors(run.folder / WEIGHTS, self._objective.network.state_dict())
            (run.folder / CHECKPOINT).unlink(missing_ok=True)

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
        means, part = _Means(), self._world.share(len(loader))
        empty = part.start == part.stop  # It still needs the names, to take part in the sum.
        with autocast(self._world.device, self.dtype):
            for batch in loader.in_order(self._recipe.batch_size, slice(1) if empty else part):
                means.add(self._objective(batch), weight=not empty)
        self._objective.train()
        self._gradients.forget()
        return means.take(self._world)

    def _save(self, run: Stage) -> None:
        tensors = {f"network/{name}": values for name, values in self._objective.network.state_dict().items()}
        for which, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{which}/{index}/{name}": values for name, values in state.items()}
        facts = {"step": self._step, "seconds": self._seconds, "scaler": self._scaler.state_dict()}
        save_tensors(run.folder / CHECKPOINT, tensors, facts)

    def _restore(self, state: tuple[dict[str, Tensor], Json] | None) -> None:
        if state is None:
            return
        tensors, facts = state
        weights, states = {}, [optimiser.state_dict() for optimiser in self._optimisers]
        for key, values in tensors.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = values
                case ["optimiser", which, index, name]:
                    states[int(which)]["state"].setdefault(int(index), {})[name] = values.clone()
        self._objective.network.load_state_dict(weights)
        for optimiser, restored in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(restored)
        if facts["scaler"]:
            self._scaler.load_state_dict(facts["scaler"])
        self._step, self._seconds = facts["step"], facts["seconds"]


def _last_state(run: Stage) -> tuple[dict[str, Tensor], Json] | None:
    state = load_tensors(run.folder / CHECKPOINT) if (run.folder / CHECKPOINT).exists() else None
    run.rewind_metrics(state[1]["step"] if state else 0)
    if state:
        say(f"Continuing from step {state[1]['step']:,}.")
    return state
