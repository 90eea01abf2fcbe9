from pathlib import Path

import pytest

import cli
from capsnet import PredictConfig, TrainConfig
from posecore.arguments import arranged
from support import refusal, run_json


def written(text, name="settings.toml"):
    Path(name).write_text(text, "utf-8")
    return name


def test_a_file_gives_options_and_the_command_line_wins(capsys):
    text = '\ufeffmodel = ["bracket"]\r\ncount = 70\nsize = 20\npitch = [-10, 20.5]\ncolor = true\n'
    text += 'exact = false\nout = "é"'
    run_json(capsys, "render", "--count", 14, "--config", written(text))
    facts = run_json(capsys, "inspect", "--config", written('path = "é"'))
    assert (facts["train"] + facts["test"], facts["fields"]["image"]) == (14, "uint8 (20, 20, 3)")
    assert (facts["settings"]["sweep"]["ranges"]["pitch"], facts["settings"]["exact"]) == ([-10, 20.5], False)


def test_lists_on_the_command_line_take_the_place_of_the_files():
    name = written('images = ["a.png"]\nbox = [[1, 2, 3, 4], [5, 6, 7, 8]]\nno_overlay = true')
    assert " ".join(arranged(["--config", name], PredictConfig)) == "a.png --box 1 2 3 4 --box 5 6 7 8 --no-overlay"
    given = ["b.png", "--box", "9", "9", "9", "9"]
    assert arranged([*given, f"--config={name}"], PredictConfig) == [*given, "--no-overlay"]


def test_a_later_file_wins_and_a_device_wins_over_the_files_gpus():
    first, second = written('seed = 1\nepochs = 2\ngpus = "0,1"', "a.toml"), written("seed = 3", "b.toml")
    words = arranged(["--config", first, "--config", second, "--device", "cpu"], TrainConfig)
    assert sorted(words) == ["--device=cpu", "--epochs=2", "--seed=3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epohcs = 3\nwings = 2", "epohcs (perhaps epochs), wings"),
        ("epochs: 3", "not a TOML file"),
        ("[train]\nepochs = 3", "table [train]"),
        ('overwrite = "no"', "true or false"),
        ("epochs = true", "takes a value"),
        ("epochs = [1, 2]", "one value"),
        ("batch-size = 1\nbatch_size = 2", "twice"),
        ("epochs = -1", "above zero"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message, capsys):
    assert message in refusal(capsys, "train-capsnet", "--config", written(text))


def test_a_missing_file_is_named_and_the_help_tells_of_the_option(capsys):
    assert "nowhere.toml" in refusal(capsys, "train-handpose", "--config", "nowhere.toml")
    assert "TOML" in refusal(capsys, "train-handpose", "--config")
    with pytest.raises(SystemExit, match="0"):
        cli.main(["train-handpose", "--help"])
    assert "--config" in capsys.readouterr().out
