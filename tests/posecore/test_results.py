"""A command replaces and deletes only what it recorded as its own."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from posecore import PosewrightError
from posecore.io.files import write_json
from posecore.io.result_folders import remove_results, results_folder, results_in

OUT = Path("out")


@dataclass
class PredictConfig:
    name: str
    out: Path | None = OUT
    overwrite: bool = False


def write(config, inputs=(), stop=None):
    with results_folder(config, [], Path("results"), numbered=True, inputs=inputs) as results:
        write_json(results.stage / f"{config.name}.json", 1)
        if stop:
            raise stop
    return visible(results.folder)


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_repeating_a_command_deletes_nothing():
    write(PredictConfig("a"))
    Path("out/mine.json").touch()
    assert write(PredictConfig("a")) == ["a.json", "mine.json"]


@pytest.mark.parametrize("out", [OUT, Path("results")])
def test_another_commands_results_go_only_when_asked(out):
    write(PredictConfig("a", out))
    (out / "mine.json").touch()
    with pytest.raises(PosewrightError, match="other results"):
        write(PredictConfig("b", out))
    assert write(PredictConfig("b", out, overwrite=True)) == ["b.json", "mine.json"]
    assert write(PredictConfig("b", out, overwrite=True)) == ["b.json", "mine.json"]


def test_a_file_with_a_results_name_is_never_replaced():
    write(PredictConfig("a"))
    for name in "ab":  # One result is changed, and the other name was never a result's.
        (OUT / f"{name}.json").write_text("2\n")
        with pytest.raises(PosewrightError, match=f"{name}.json has a result's name"):
            write(PredictConfig(name, overwrite=True))
    assert write(PredictConfig("c", overwrite=True)) == ["a.json", "b.json", "c.json"]
    assert (OUT / "a.json").read_text() == (OUT / "b.json").read_text() == "2\n"


def test_a_result_that_is_now_an_input_stays():
    write(PredictConfig("a"))
    Path("link").symlink_to("out/a.json")
    with pytest.raises(PosewrightError, match="is an input"):
        write(PredictConfig("a", overwrite=True), [Path("link")])
    assert write(PredictConfig("b", overwrite=True), [Path("link")]) == ["a.json", "b.json"]


def test_an_interrupted_command_changes_nothing():
    with pytest.raises(KeyboardInterrupt):
        write(PredictConfig("a"), stop=KeyboardInterrupt)
    assert not OUT.exists()
    write(PredictConfig("a"))
    before = sorted(OUT.iterdir())
    with pytest.raises(KeyboardInterrupt):
        write(PredictConfig("b", overwrite=True), stop=KeyboardInterrupt)
    assert sorted(OUT.iterdir()) == before


@pytest.mark.parametrize("renames", range(4))
def test_a_command_stopped_among_its_last_steps_can_be_repeated(renames, monkeypatch):
    write(PredictConfig("a"))
    replace, left = os.replace, iter(range(renames))

    def fail_in_the_end(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", fail_in_the_end)
        write(PredictConfig("b", overwrite=True))
    assert write(PredictConfig("b", overwrite=True)) == ["b.json"]


def test_a_copied_folder_keeps_its_record():
    write(PredictConfig("a"))
    shutil.copytree(OUT, "copy", copy_function=shutil.copyfile)
    assert write(PredictConfig("b", Path("copy"), overwrite=True)) == ["b.json"]


def test_an_older_folder_loses_only_what_its_results_name():
    OUT.mkdir()
    (OUT / ".posewright-PredictConfig").write_text(json.dumps({"name": "old"}))
    (OUT / "poses.json").write_text(json.dumps([{"file": "a.png", "overlay": "elsewhere/a-overlay.png"}]))
    (OUT / "a-overlay.png").touch()
    (OUT / "logo-overlay.png").touch()
    assert results_in(OUT) == {"poses.json", "a-overlay.png"}
    assert write(PredictConfig("b", overwrite=True)) == ["b.json", "logo-overlay.png"]


def test_removing_results_leaves_the_users_files_and_folders():
    for out in ("run", "run/refined", "run/on-other/refined", "run/kept", "elsewhere"):
        write(PredictConfig("a", Path(out)))
    Path("run/kept/notes.txt").touch()
    Path("run/empty").mkdir()
    Path("run/link").symlink_to("../elsewhere")
    older = Path("run/on-older")
    older.mkdir()
    (older / ".posewright-EvaluateConfig").write_text(json.dumps({"run": "run"}))
    (older / "scores.json").write_text(json.dumps({"class_accuracy": 1}))
    (older / "curves.png").touch()
    remove_results(Path("run"))
    assert sorted(path.name for path in Path("run").iterdir()) == ["empty", "kept", "link"]
    assert [path.name for path in Path("run/kept").iterdir()] == ["notes.txt"]
    assert visible(Path("elsewhere")) == ["a.json"]
