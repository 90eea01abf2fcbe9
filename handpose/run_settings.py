"""What a hand run records about its training."""

from dataclasses import dataclass

from handpose.config import Architecture, Voting
from posecore.config import Recipe
from posecore.runs import RunSettings, StageEpochs

RUN_KIND = "handpose"


@dataclass(frozen=True, kw_only=True)
class HandRunSettings(RunSettings):
    skeleton: str
    architecture: Architecture
    voting: Voting
    stages: dict[str, Recipe]
    vote_weight: float
    augment: str
    fold: int | None

    def stage_epochs(self) -> StageEpochs:
        return {name: recipe.epochs for name, recipe in self.stages.items()}
