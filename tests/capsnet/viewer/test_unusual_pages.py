"""Pages of less usual data sets and runs, for a tab that only pretends to be a browser's."""

import shutil
import zipfile
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from capsnet.commands.view import pages_of
from capsnet.viewer.jobs import Jobs
from capsnet.viewer.server import listening, serving
from support import ROOT, refusal, render, wait_for
from viewer_support import open_socket

CAMERA = {
    "type": "ViewerCameraMessage",
    "wxyz": (1, 0, 0, 0),
    "position": (0, 0, -5),
    "look_at": (0, 0, 0),
    "up_direction": (0, -1, 0),
    "fov": 1,
    "near": 0.1,
    "far": 100,
    "image_height": 100,
    "image_width": 100,
}


@contextmanager
def tab(path):
    pages = pages_of(Path(path))
    with listening(None) as listener, serving(listener) as server, open_socket(listener.getsockname()[1]) as socket:
        socket.send(msgspec.msgpack.encode(CAMERA))
        wait_for(server.get_clients)
        jobs = Jobs()
        yield pages.fill_tab(server.get_clients()[0], jobs), jobs


def test_one_image_without_its_mesh_and_a_class_without_images():
    render(Path("data"), count=1)
    shutil.rmtree("data/source")
    with tab("data") as (page, jobs):
        assert "no longer holds the meshes" in page._pictures.content
        assert "Row 0 of train" in page._pictures.content
        for _ in range(2):
            page._look_from_sample()
        assert page.client.camera.position @ page._directions[0] == pytest.approx(page.CAMERA_DISTANCE)
        page._class.value = page._class.options[1 + page._counts.argmin()]
        jobs.run_next()
        assert "This class has no train images" in page._pictures.content


def unpack(name):
    with zipfile.ZipFile(ROOT / "tests/fixtures" / name) as archive:
        archive.extractall()


def pictures_of(path):
    with tab(path) as (page, _):
        return page._pictures.content


@pytest.mark.parametrize("archive", ["data-1-run-1.zip", "data-1-run-2.zip"])
def test_what_earlier_releases_stored_is_shown(archive):
    unpack(archive)
    assert "Row 0 of train" in pictures_of("objects")
    assert "Pass 3" in pictures_of("default")


def test_a_cnn_has_no_routing_and_other_kinds_get_a_message(capsys):
    unpack("data-1-run-2.zip")
    assert "No routing" in pictures_of("cnn")
    assert "is a classifier" in refusal(capsys, "view", "sabour")
    assert "is a data set of hands" in refusal(capsys, "view", "hands")
    assert "is a handpose run" in refusal(capsys, "view", "hand")
    assert "is unfinished" in refusal(capsys, "view", "unfinished")
