"""The command line takes its arguments in any order, loses none, and says what is true."""

import tomllib

import pytest

import capsnet
import cli
import handpose
import render
from support import ROOT


@pytest.fixture
def parsed(monkeypatch):
    """The config that a command line gives its command."""

    def parse(line):
        configs, words = [], line.split()
        package, _, function, _ = cli.COMMANDS[words[0]]
        packages = {"capsnet": capsnet, "handpose": handpose, "render": render}
        monkeypatch.setitem(vars(packages[package]), function, configs.append)
        assert cli.main(words) == 0
        return configs[0]

    return parse


@pytest.mark.parametrize(
    "line",
    [
        "--run r --box 1 2 3 4 --box -5 6 7 8 --intrinsics 600 600 320 240 a.jpg b.jpg",
        "--run=r --intrinsics 600 600 320 240 --box 1 2 3 4 a.jpg --box -5 6 7 8 b.jpg",
        "a.jpg --box 1 2 3 4 --run r b.jpg --intrinsics 600 600 320 240 --box -5 6 7 8",
        "--run r --box 1 2 3 4 --box -5 6 7 8 --intrinsics 600 600 320 240 -- a.jpg b.jpg",
    ],
)
def test_file_names_may_stand_anywhere(parsed, line):
    config = parsed(f"predict {line}")
    assert list(map(str, config.images)) == ["a.jpg", "b.jpg"]
    assert (config.box, config.intrinsics) == (((1, 2, 3, 4), (-5, 6, 7, 8)), (600, 600, 320, 240))


def test_depth_frames_may_follow_the_options(parsed):
    config = parsed("predict-hand --left --intrinsics 360 360 255 206 a.png --no-overlay b.png")
    assert (list(map(str, config.depth)), config.left, config.no_overlay) == (["a.png", "b.png"], True, True)


def test_a_repeated_list_is_joined_and_a_replaced_value_is_named(parsed, capsys):
    config = parsed("render --model a --layers mask --yaw -30 30 --model b c --layers depth --yaw 0 90 --up -y")
    assert (config.model, set(config.layers), config.yaw) == (("a", "b", "c"), {"mask", "depth"}, (0, 90))
    assert "--yaw is given twice: 0 90 is used, and not -30 30." in capsys.readouterr().err


def test_the_version_is_the_projects(capsys):
    assert cli.main(["--version"]) == 0
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert capsys.readouterr().out == f"posewright {version}\n"


@pytest.mark.parametrize(("line", "advice"), [("render --model a", "continue"), ("evaluate --run a", "start over")])
def test_ctrl_c_says_what_running_again_will_do(line, advice, monkeypatch, capsys):
    def interrupted(config):
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(render), "render_dataset", interrupted)
    monkeypatch.setitem(vars(capsnet), "evaluate", interrupted)
    assert cli.main(line.split()) == 130
    assert advice in capsys.readouterr().err
