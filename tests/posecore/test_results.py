from dataclasses import dataclass
from pathlib import Path

import pytest

from posecore import PosewrightError
from posecore.io.files import write_json
from posecore.io.result_folders import results_folder


@dataclass
class Config:
    name: str
    out: Path | None = None
    overwrite: bool = False


def write(config):
    with results_folder(config, ["*.json"], Path("results"), numbered=True) as out:
        write_json(out / f"{config.name}.json", 1)
    return sorted(path.name for path in out.glob("*.json"))


def test_repeating_a_command_deletes_nothing():
    write(Config("a", Path("out")))
    Path("out/mine.json").touch()
    assert write(Config("a", Path("out"))) == ["a.json", "mine.json"]


@pytest.mark.parametrize("out", [Path("out"), Path("results")])
def test_another_commands_results_go_only_when_asked(out):
    write(Config("a", out))
    with pytest.raises(PosewrightError, match="other results"):
        write(Config("b", out))
    assert write(Config("b", out, overwrite=True)) == ["b.json"]
    assert write(Config("b", out, overwrite=True)) == ["b.json"]
