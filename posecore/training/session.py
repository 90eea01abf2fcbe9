"""A training command from start to end: claim the run's folder, train its stages, save the network and score it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from posecore.config import Recipe, TrainingOptions
from posecore.data.loader import Loader
from posecore.errors import require
from posecore.io.console import say
from posecore.io.files import Json, read_json
from posecore.runs import DESCRIPTION, EXTENSION, MAIN_STAGE, SCORES, WEIGHTS, Run, Stage
from posecore.training.checkpoints import load_tensors, load_weights, save_tensors
from posecore.training.claims import Request, begin, claim, remove_old_results
from posecore.training.fine_tuning import adopt_weights
from posecore.training.launch import World
from posecore.training.trainer import Objective, Trainer


class Session:
    """What a command trains through. It calls `start` with its new network, and then `train` for each stage.

    The session leaves out what an earlier command has done. So the same calls start, continue and extend a run.
    """

    def __init__(
        self,
        options: TrainingOptions,
        world: World,
        run: Run | None,
        origin: Run | None = None,
        epochs_done: dict[str, float] | None = None,
    ) -> None:
        """`epochs_done` has those of each stage, if a finished run is extended. Without a run, this is a rehearsal."""
        self._options = options
        self._world = world
        self._run = run
        self._origin = origin
        self._epochs_done = epochs_done or {}
        self._has_changed = False

    @property
    def rehearsing(self) -> bool:
        """In a rehearsal each stage takes one step and nothing is written. It finds what would stop the training."""
        return self._run is None

    def start(self, network: nn.Module) -> None:
        """Give the whole network the weights that it begins with, if those are not its own."""
        if self._run is not None and self._epochs_done:
            self._world.on_leader(partial(load_weights, network, self._run.folder / WEIGHTS))
            self._world.follow_leader(network.to(self._world.device).state_dict().values())
        elif self._origin is not None:
            remade = adopt_weights(network, self._origin)
            if remade and self._world.leads and not self.rehearsing:
                say(f"These do not come from {self._origin.folder}, and start afresh: {', '.join(remade)}.")

    def train(
        self,
        objective: Objective,
        recipe: Recipe,
        training: Loader,
        validation: Loader,
        *,
        stage: str = MAIN_STAGE,
        independent: bool = False,
    ) -> None:
        """Train `objective.network`. A stage that is not `independent` reads what the earlier ones give, so it is
        trained in full again when one of them is extended."""
        require(len(training) and len(validation), "The data set needs samples to train on and to test on. Make more.")
        trainer = Trainer(objective, recipe, self._options, self._world)
        if self._run is None:
            trainer.step(trainer.next_batch(training), 0.0)
            return
        first_step = 0
        if stage in self._epochs_done and (independent or not self._has_changed):
            first_step = replace(recipe, epochs=self._epochs_done[stage]).steps(len(training))
        if first_step >= recipe.steps(len(training)):
            return
        self._has_changed = True
        folder = self._world.on_leader(partial(self._run.open_stage, stage))
        weights = self._world.on_leader(partial(_trained_weights, folder))
        if weights is None:
            trainer.fit(folder, training, validation, first_step)
        else:
            objective.network.load_state_dict(weights)


def _trained_weights(stage: Stage) -> dict[str, Tensor] | None:
    return load_tensors(stage.trained_path)[0] if stage.trained_path.exists() else None


def train_run(
    request: Request,
    options: TrainingOptions,
    world: World,
    fit: Callable[[Session], nn.Module],
    score: Callable[[Run], object],
) -> Json:
    """Do what the run still lacks. `fit` builds the network and trains it, in every process. `score` writes the scores,
    in the first, which returns them."""
    with ExitStack() as held:
        claimed = claim(request, overwrite=options.overwrite, may_extend=options.asks_for_epochs)
        action = world.on_leader(partial(held.enter_context, claimed))
        if action == "replace":
            fit(Session(options, world, None, request.origin))
        run = world.on_leader(partial(begin, request, action))
        if action == "extend":
            epochs_done = run.settings(type(request.settings)).stage_epochs()
            network = fit(Session(options, world, run, epochs_done=epochs_done))
        elif not world.on_leader(lambda: run.finished):
            network = fit(Session(options, world, run, request.origin))
        else:
            network = None
        if not world.leads:
            return {}
        if network is not None:
            _save(run, network, extended=action == "extend")
        elif (run.folder / SCORES).exists():
            say(f"{run.folder} is already trained with these settings. Add --overwrite to do it again.")
        if not (run.folder / SCORES).exists():
            score(Run(run.folder))
        scores = read_json(run.folder / SCORES)
    if scores.get("learned") is False:
        say(
            "The network has learnt little: its error is more than half that of giving every sample the same answer. "
            "The run is probably too short. Repeat the command with more --epochs, and it goes on from here."
        )
    return {"run": str(run.folder), **scores}


def _save(run: Run, network: nn.Module, *, extended: bool) -> None:
    """The stages' own weights go last. Until then, the same command gets here again without training."""
    if extended:
        remove_old_results(run.folder)
    save_tensors(run.folder / WEIGHTS, network.state_dict())
    if extended:
        (run.folder / EXTENSION).replace(run.folder / DESCRIPTION)
    run.remove_progress()
