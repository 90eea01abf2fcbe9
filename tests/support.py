"""What several test modules use."""

import json
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cli
from posecore import Store
from render import Mesh, RenderConfig, render_dataset

ROOT = Path(__file__).parents[1]
BOX_CORNERS = np.array(list(product((0, 1), (0, 2), (0, 3))), float)
BOX_QUADS = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
BOX_FACES = np.array([face for a, b, c, d in BOX_QUADS for face in ((a, b, c), (a, c, d))])


def outside(relative):
    """A file of the outside test data, or a skip."""
    folder = os.environ.get("POSEWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("POSEWRIGHT_TEST_DATA does not name the folder of outside test files")
    return Path(folder, relative)


def rotations(count, seed=0):
    return Rotation.random(count, random_state=seed).as_matrix()


def obj_text(vertices=BOX_CORNERS, faces=BOX_QUADS):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in np.asarray(vertices, float).tolist()]
    return "\n".join([*lines, *("f " + " ".join(str(i + 1) for i in face) for face in faces)]) + "\n"


def write_obj(path, vertices=BOX_CORNERS, faces=BOX_QUADS):
    path.write_text(obj_text(vertices, faces))
    return path


def mesh_of(shape):
    return Mesh(np.array(shape.vertices), np.array(shape.faces))


def render(out, model="bracket", **settings):
    render_dataset(RenderConfig(model, out=out, **settings))
    return Store(out)


def all_arrays(store):
    return {(split, name): column[:] for split in ("train", "test") for name, column in store.split(split).items()}


def assert_same_data(a, b):
    first, second = all_arrays(a), all_arrays(b)
    assert first.keys() == second.keys()
    for key in first:
        assert first[key].tobytes() == second[key].tobytes(), key


def box_of(mask):
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return int(xs[0]), int(ys[0]), int(xs[-1] - xs[0] + 1), int(ys[-1] - ys[0] + 1)


def psnr(a, b):
    return -10 * np.log10(np.mean(np.square(a / 255 - b / 255)) + 1e-12)


def run_json(capsys, *arguments):
    capsys.readouterr()
    status = cli.main([*map(str, arguments), "--json"])
    captured = capsys.readouterr()
    assert status == 0, captured.err
    return json.loads(captured.out)


def refusal(capsys, *arguments):
    """The message with which the command line turns the arguments down."""
    capsys.readouterr()
    assert cli.main(list(map(str, arguments))) == 2
    captured = capsys.readouterr()
    assert captured.out == ""
    return captured.err.splitlines()[-1]


def command(*arguments):
    return [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]


def start(*arguments, **options):
    return subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def children(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or EGL")
