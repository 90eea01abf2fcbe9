"""Every command and Python snippet of the README and the docs is run, in its page's order, on tiny inputs."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from hand_data import hand_frame, numbers, write_nyu
from PIL import Image
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

import cli
from capsnet.viewer.jobs import Jobs
from posecore.io.files import asset
from render import ExportConfig, Renderer, export_dataset
from support import ROOT, render, rotations

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(
    r"^```(\w*)\n(.*?)^```|^ {4,}((?:posewright|python|pip|make|source|tensorboard) [^\n]*)", re.M | re.S
)
SETTING_UP = ("pip install", "make ", "source ")
"""The Makefile and the test of the wheel cover these."""
SMALL = {
    "render": {"--count": "70"},
    "render-hands": {"--count": "12"},
    "train-capsnet": {"--channels": "8", "--epochs": "0.5"},
    "train-handpose": {"--batch-size": "2", "--epochs": "0.2"},
}
"""Added where a command does not give them itself."""


def write_photograph(path):
    renderer = Renderer("bracket", (640, 480), color=True, intrinsics=(572, 574, 325, 242))
    Image.fromarray(renderer.render(rotations(1), (-50, -40, 480))["image"][0]).save(path)


def write_frame(path):
    depth, _ = hand_frame(0, (512, 424), (363.9, 363.9, 255.4, 206.3), left=True)
    Image.fromarray(np.where(depth > 0, depth, 1500).astype(np.uint16)).save(path)


def write_mesh(path):
    trimesh.load_mesh(asset("bracket.ply")).export(path)


def write_bop(path):
    """The bracket is object 9."""
    export_dataset(ExportConfig(render(Path("bop-data"), count=14, color=True, randomize=True).folder, "bop", path))
    for table in (*path.glob("test/*/scene_gt.json"), path / "test_targets_bop19.json"):
        table.write_text(table.read_text().replace('"obj_id": 1', '"obj_id": 9'))
    info = path / "models_eval/models_info.json"
    info.write_text(info.read_text().replace('"1"', '"9"'))
    (path / "models_eval/obj_000001.ply").rename(path / "models_eval/obj_000009.ply")


def write_rows(path):
    path.write_text(numbers(np.random.default_rng(len(path.name)).uniform(200, 400, 42)))


@pytest.fixture
def makers(bracket_data, one_process):
    """For each input that a page may take for granted."""

    def copy_of(folder):
        return lambda path: shutil.copytree(folder, path)

    def write_run(path):
        train = ["train-capsnet", "--data", str(bracket_data.folder), "--out", str(path)]
        assert cli.main(small(train)) == 0

    return {
        **dict.fromkeys(("duck.ply", "part.ply", "part.stl"), write_mesh),
        **dict.fromkeys(("datasets/bunny", "datasets/part"), copy_of(bracket_data.folder)),
        **dict.fromkeys(("runs/bunny", "runs/part"), write_run),
        **dict.fromkeys(("labels.txt", "predictions.txt"), write_rows),
        "runs/duck": copy_of(asset("bracket_run")),
        "photo.jpg": write_photograph,
        "frame.png": write_frame,
        "lmo": write_bop,
        "nyu/dataset": write_nyu,
        "fashion-mnist": lambda path: export_dataset(ExportConfig(bracket_data.folder, "idx", path)),
    }


def small(words):
    if "--gpus" in words:
        at = words.index("--gpus")
        words = words[:at] + words[at + 2 :]
    for option, value in SMALL.get(words[0], {}).items():
        if option not in words and not (option == "--channels" and "--init" in words):
            words = [*words, option, value]
    return words


def run_command(line, monkeypatch):
    match shlex.split(line, comments=True):
        case ["posewright", *words] | ["python", "cli.py", *words]:
            assert cli.main(small(words)) == 0, line
        case ["python", script, *words]:
            monkeypatch.setattr(sys, "argv", [script, *words])
            runpy.run_path(str(ROOT / script), run_name="__main__")
        case ["tensorboard", "--logdir", folder]:
            assert EventMultiplexer().AddRunsFromDirectory(folder).Reload().Runs()
        case _:
            assert line.startswith(SETTING_UP), line


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_every_snippet_runs(page, makers, monkeypatch):
    monkeypatch.setattr(Jobs, "run_forever", lambda _: None)  # The viewer would serve until Ctrl-C.
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    for language, block, line in SNIPPET.findall(page.read_text().replace("/usr/share/datasets/", "")):
        read = re.sub(r"#.*|--out \S+", "", block or line)
        for name, make in makers.items():
            if re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/-])", read) and not Path(name).exists():
                make(Path(name))
        if line:
            run_command(line, monkeypatch)
        elif language == "python":
            exec(compile(block, str(page), "exec"), {"__name__": "__main__"})
        else:
            assert language == "toml", block
            Path(block.split()[1]).write_text(block)  # Its first line is a comment with its name.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                target,
                anchor,
            )
