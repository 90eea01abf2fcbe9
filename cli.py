"""The command line. It only dispatches: each command is a config class and a function in its own package."""

import atexit
import gc
import importlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Annotated, Any, get_type_hints

COMMANDS = {
    "demo": ("capsnet", "DemoConfig", "demo", "Render, train, evaluate and draw, on the bundled bunny"),
    "render": ("render", "RenderConfig", "render_dataset", "Turn meshes into a labelled data set"),
    "train-capsnet": ("capsnet", "TrainConfig", "train", "Train a capsule network to read poses"),
    "evaluate": ("capsnet", "EvaluateConfig", "evaluate", "Score a trained network and draw its errors"),
    "reconstruct": ("capsnet", "ReconstructConfig", "reconstruct", "Draw what the capsules have learnt"),
    "predict": ("capsnet", "PredictConfig", "predict", "Find poses in photographs"),
    "export": ("capsnet", "ExportConfig", "export", "Write a data set as NPZ, IDX, PNG or BOP, or a run as ONNX"),
    "inspect": ("render", "InspectConfig", "inspect", "Describe a mesh, a data set or a run"),
    "render-hands": ("handpose", "RenderHandsConfig", "render_hands", "Render depth frames of hands, with joints"),
    "train-handpose": ("handpose", "TrainHandConfig", "train_handpose", "Train the hand detector and PointNet"),
    "evaluate-hand": ("handpose", "EvaluateHandConfig", "evaluate_hand", "Score a hand run or a file of predictions"),
    "predict-hand": ("handpose", "PredictHandConfig", "predict_hand", "Find hand joints in depth frames"),
    "doctor": ("render", "DoctorConfig", "doctor", "Check OpenGL and the devices"),
}
LONG_JOBS = ("demo", "train-capsnet", "evaluate", "train-handpose")
USAGE = "\n".join(
    [
        "usage: posewright COMMAND [OPTIONS] [--json]\n",
        "Turn a 3D model into a trained pose estimator.\n",
        *(f"  {name:16}{entry[-1]}" for name, entry in COMMANDS.items()),
        "\nCOMMAND --help lists the options. With --json, standard output is one JSON value.",
    ]
)


def _lines(result: dict[str, Any], indent: str = "") -> Iterator[str]:
    def short(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(short, value))}]"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    for key, value in result.items():
        if isinstance(value, dict):
            yield from (f"{indent}{key}:", *_lines(value, indent + "  "))
        else:
            yield f"{indent}{key}: {short(value)}"


def _without_empty_defaults(config: type) -> type:
    """Keep "(default: None)" out of the help, where an option's own text says what happens without it."""
    from tyro.conf import arg

    quiet = arg(help_behavior_hint="")
    hints = get_type_hints(config, include_extras=True)
    empty = {name: Annotated[hint, quiet] for name, hint in hints.items() if getattr(config, name, 0) in (None, ())}
    return type(config.__name__, (config,), {"__annotations__": empty, "__doc__": config.__doc__})


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # Importing makes a million objects and no garbage. Searching them, then and at exit, takes a quarter second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        status = _dispatch(*((sys.argv[1:] if arguments is None else arguments) or ["--help"]))
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _dispatch(name: str, *options: str) -> int:
    if name in ("-h", "--help"):
        print(USAGE)
        return 0
    if name not in COMMANDS:
        print(f"error: There is no command {name!r}. Choose from: {', '.join(COMMANDS)}.", file=sys.stderr)
        return 2

    if missing := [module for module in ("tyro", "lazy_loader", "posewright_assets") if not find_spec(module)]:
        remedy = "In the checkout, run `make install` and then `source .venv/bin/activate`."
        print(f"error: This Python has no {missing[0]}. {remedy}", file=sys.stderr)
        return 2

    import tyro

    from posecore.compute.memory import keep_freed_memory
    from posecore.errors import PosewrightError, explained_os_errors

    package_name, config_name, function_name, _ = COMMANDS[name]
    package = importlib.import_module(package_name)
    try:
        config_class = getattr(package, config_name)
        parsed: Any = tyro.cli(
            _without_empty_defaults(config_class),
            prog=f"posewright {name}",
            args=[option for option in options if option != "--json"],
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
        keep_freed_memory(everything=name in LONG_JOBS)
        with explained_os_errors():
            result = getattr(package, function_name)(config_class(**vars(parsed)))
    except PosewrightError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to continue.", file=sys.stderr)
        return 130
    if result:  # Under torchrun, only the first process has one.
        entries = result if isinstance(result, list) else [result]
        print(json.dumps(result) if "--json" in options else "\n".join(line for e in entries for line in _lines(e)))
    return 2 if isinstance(result, dict) and result.get("problems") else 0


if __name__ == "__main__":
    sys.exit(main())
