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
    "view": ("capsnet", "ViewConfig", "view", "Look into a data set or a run in the browser"),
    "predict": ("capsnet", "PredictConfig", "predict", "Find poses in photographs"),
    "export": ("capsnet", "ExportConfig", "export", "Write data as NPZ, IDX, PNG, BOP, COCO, YOLO; a run as ONNX"),
    "inspect": ("render", "InspectConfig", "inspect", "Describe a mesh, a data set or a run"),
    "render-hands": ("handpose", "RenderHandsConfig", "render_hands", "Render depth frames of hands, with joints"),
    "train-handpose": ("handpose", "TrainHandConfig", "train_handpose", "Train the hand detector and PointNet"),
    "evaluate-hand": ("handpose", "EvaluateHandConfig", "evaluate_hand", "Score a hand run or a file of predictions"),
    "predict-hand": ("handpose", "PredictHandConfig", "predict_hand", "Find hand joints in depth frames"),
    "doctor": ("render", "DoctorConfig", "doctor", "Check OpenGL and the devices"),
}
LONG_JOBS = ("demo", "train-capsnet", "evaluate", "train-handpose")
CONTINUED = ("demo", "render", "train-capsnet", "render-hands", "train-handpose")
"""These save their progress. The others put their results in place only at the end."""
SETTINGS_HELP = "--config FILE reads options from a TOML file. Those on the command line win."
USAGE = "\n".join(
    [
        "usage: posewright COMMAND [OPTIONS] [--json]\n",
        "Turn a 3D model into a trained pose estimator.\n",
        *(f"  {name:16}{entry[-1]}" for name, entry in COMMANDS.items()),
        "\nCOMMAND --help lists the options. With --json, standard output is one JSON value.",
        SETTINGS_HELP,
        "--version gives the release.",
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
    description = f"{config.__doc__}\n    {SETTINGS_HELP}"
    return type(config.__name__, (config,), {"__annotations__": empty, "__doc__": description})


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
    if name not in (*COMMANDS, "--version"):
        print(f"error: There is no command {name!r}. Choose from: {', '.join(COMMANDS)}.", file=sys.stderr)
        return 2

    if missing := [module for module in ("tyro", "lazy_loader", "posewright_assets") if not find_spec(module)]:
        remedy = "In the checkout, run `make install` and then `source .venv/bin/activate`."
        print(f"error: This Python has no {missing[0]}. {remedy}", file=sys.stderr)
        return 2

    if name == "--version":
        from importlib.metadata import version

        print(f"posewright {version('posewright')}")
        return 0
    try:
        return _run(name, options)
    except KeyboardInterrupt:
        remedy = "Run the same command again to continue." if name in CONTINUED else "Run it again to start over."
        print(f"Interrupted. {remedy}", file=sys.stderr)
        return 130


def _run(name: str, options: Sequence[str]) -> int:
    import tyro

    from posecore.arguments import arranged
    from posecore.compute.memory import keep_freed_memory
    from posecore.errors import PosewrightError, explained_os_errors
    from posecore.io.console import printable, say

    package_name, config_name, function_name, _ = COMMANDS[name]
    package = importlib.import_module(package_name)
    try:
        config_class = getattr(package, config_name)
        parsed: Any = tyro.cli(
            _without_empty_defaults(config_class),
            prog=f"posewright {name}",
            args=arranged([option for option in options if option != "--json"], config_class),
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
        keep_freed_memory(everything=name in LONG_JOBS)
        with explained_os_errors():
            result = getattr(package, function_name)(config_class(**vars(parsed)))
    except PosewrightError as error:
        say(f"error: {error}")
        return 2
    if result:  # Under torchrun, only the first process has one.
        entries = result if isinstance(result, list) else [result]
        text = json.dumps(result) if "--json" in options else "\n".join(line for e in entries for line in _lines(e))
        print(printable(text, sys.stdout.encoding))
    return 2 if isinstance(result, dict) and result.get("problems") else 0


if __name__ == "__main__":
    sys.exit(main())
