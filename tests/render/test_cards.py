"""What only a machine with a graphics card does, with stand-ins for the card."""

from dataclasses import dataclass

import numpy as np
import pytest

from posecore.compute.workers import Workers
from render import Renderer
from render.gl import context, egl_backend, glfw_backend, rasteriser, workers
from render.gl.context import shared_context
from render.gl.egl_backend import Device
from support import linux_only, psnr, rotations, run_json

CPU, FIRST, SECOND = Device(1, True, None), Device(2, False, 0), Device(3, False, 1)


class WorkersAskedForError(Exception):
    pass


@pytest.mark.parametrize("name", ["render", "render-hands", "export"])
@pytest.mark.parametrize(("software", "expected"), [(True, 3), (False, 2)])
def test_a_card_gets_two_workers_and_a_cpu_one_for_each_core(
    bracket_data, monkeypatch, capsys, name, software, expected
):
    def stop(_, count, *__):
        raise WorkersAskedForError(count)

    monkeypatch.setattr(workers, "usable_cores", lambda: 3)
    monkeypatch.setattr(shared_context(), "software", software)
    monkeypatch.setattr(Workers, "__init__", stop)
    options = {
        "render": ["--model", "bracket"],
        "render-hands": ["--count", 5000, "--out", "hands"],
        "export": ["--data", bracket_data.folder, "--format", "bop", "--unit", "mm"],
    }
    with pytest.raises(WorkersAskedForError, match=f"^{expected}$"):
        run_json(capsys, name, *options[name])


@pytest.mark.parametrize("size", [(128, 16), (16, 128)])
def test_every_image_is_whole_when_a_card_draws_in_bands(monkeypatch, size):
    """This is 2048x256 on a card, with everything a sixteenth as wide."""
    renderer = Renderer("bracket", size, exact=True)
    expected = renderer.render(rotations(3))["image"]
    monkeypatch.setattr(shared_context(), "software", False)
    monkeypatch.setattr(rasteriser, "HARDWARE_ATLAS_SIDE", 256)
    monkeypatch.setattr(rasteriser, "MAX_SAMPLES_AT_ONCE", 256**2)
    for image, wanted in zip(renderer.render(rotations(3))["image"], expected, strict=True):
        assert np.any(image)
        assert psnr(image, wanted) > 55


@dataclass
class StandIn:
    device: Device
    name: str


def chosen(monkeypatch, devices, window=None, **variables):
    """The back end and device that a process takes. `window` is what the display draws with."""
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "POSEWRIGHT_GL", "LOCAL_RANK", "SLURM_LOCALID"):
        monkeypatch.delenv(name, raising=False)
    if window:
        monkeypatch.setenv("DISPLAY", ":1")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(glfw_backend, "create", lambda: StandIn(window, "glfw"))
    monkeypatch.setattr(egl_backend, "_devices", lambda _: devices)
    monkeypatch.setattr(egl_backend, "_open", lambda _, device: StandIn(device, "egl"))
    monkeypatch.setattr(context, "is_software", lambda backend: backend.device.software)
    backend, _ = context._best_backend(None)
    return backend.name, backend.device


@linux_only
def test_a_display_without_a_card_does_not_hide_one_that_egl_has(monkeypatch):
    assert chosen(monkeypatch, [CPU, FIRST], window=CPU) == ("egl", FIRST)
    assert chosen(monkeypatch, [CPU, FIRST], window=FIRST) == ("glfw", FIRST)
    assert chosen(monkeypatch, [CPU], window=CPU) == ("glfw", CPU)
    assert chosen(monkeypatch, [CPU, FIRST], window=CPU, POSEWRIGHT_GL="glfw") == ("glfw", CPU)


@linux_only
@pytest.mark.parametrize("variable", ["LOCAL_RANK", "SLURM_LOCALID"])
@pytest.mark.parametrize("window", [None, FIRST])
def test_a_launchers_jobs_take_the_cards_in_turn(monkeypatch, variable, window):
    cards = [chosen(monkeypatch, [SECOND, CPU, FIRST], window, **{variable: str(rank)})[1] for rank in range(3)]
    assert cards == [FIRST, SECOND, FIRST]
    assert chosen(monkeypatch, [CPU], **{variable: "1"}) == ("egl", CPU)
