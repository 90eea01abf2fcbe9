"""Starting a run from the weights of another, its origin."""

import hashlib
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from torch import nn

from posecore.config import TrainingOptions
from posecore.errors import require
from posecore.runs import WEIGHTS, Run
from posecore.training.checkpoints import load_tensors

Options = TypeVar("Options", bound=TrainingOptions)


def open_origin(folder: Path, kind: str) -> Run:
    origin = Run(folder)
    origin.require_finished(kind)
    return origin


def weights_digest(origin: Run) -> str:
    """What a run records of its origin. It stays the same when the origin is moved."""
    with (origin.folder / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def with_options_of(origin: Run, options: Options, **its_values: object) -> Options:
    """`options` with the values that the origin's network was made with. The user may repeat them, not change them."""
    defaults = {option.name: option.default for option in fields(options)}
    for name, value in its_values.items():
        given = getattr(options, name)
        flag = f"--{name.replace('_', '-')}"
        require(
            given in (defaults[name], value),
            f"{flag} {given} does not fit the network of {origin.folder}, which has {value}. Leave {flag} out.",
        )
    return replace(options, **its_values)  # type: ignore[arg-type]


def adopt_weights(network: nn.Module, origin: Run) -> list[str]:
    """Copy each of the origin's tensors that has its name and shape in the network. Returns the layers left new."""
    theirs, own = load_tensors(origin.folder / WEIGHTS)[0], network.state_dict()
    fitting = {name: values for name, values in theirs.items() if name in own and own[name].shape == values.shape}
    require(fitting, f"No layer of {origin.folder} fits this network. Leave --init out.")
    network.load_state_dict(fitting, strict=False)
    their_parts = {name.partition(".")[0] for name in theirs}
    remade = []
    for name in own:
        if name not in fitting:
            part, layer = name.partition(".")[0], name.rsplit(".", 1)[0]
            remade.append(layer if part in their_parts else part)
    return list(dict.fromkeys(remade))
