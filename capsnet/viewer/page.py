"""What both pages have: pictures on the left, the model in the middle, and controls on the right."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation
from viser import ClientHandle, GuiDropdownHandle, GuiSliderHandle, ViserServer

from capsnet.viewer.glb import model_glb
from posecore.data.manifest import SweepSettings
from posecore.drawing.mosaics import as_rgb
from render.dataset.sweeps import Sweep, upright
from render.models.object_model import ObjectModel

PICTURES_WIDTH, CONTROLS_WIDTH = 470, 320
FIELD_OF_VIEW_DEG = 40
LARGEST_PICTURE = 448
LIGHTS = {(-1, -1.5, -1): 1.7, (1, -0.5, 1): 1.1, (1, 1, -1): 0.5, (-1, 1, 1): 0.7}
"""Directions (right, down, away) from the upright model, with intensities. Every side gets some light."""


def _data_address(picture: np.ndarray | Image.Image) -> str:
    """Arrays are (height, width[, colours]): bytes, or floats from 0 to 1."""
    if isinstance(picture, np.ndarray):
        values = picture if picture.dtype == np.uint8 else np.rint(255 * picture.clip(0, 1)).astype(np.uint8)
        picture = Image.fromarray(as_rgb(values[None])[0])
        picture.thumbnail((LARGEST_PICTURE, LARGEST_PICTURE))
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _as_text(value: object) -> object:
    """A file's name may hold bytes that are no UTF-8, which cannot be sent."""
    return value.encode(errors="replace").decode() if type(value) is str else value


# Escaping is on for every value, so a name is always text.
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
)
TEMPLATES.filters["png"] = _data_address
TEMPLATES.filters["css"] = lambda colour: "#{:02x}{:02x}{:02x}".format(*colour)


def quaternion(rotation: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(rotation).as_quat(scalar_first=True)


def slider_value(slider: GuiSliderHandle) -> float:
    """The box beside a slider sends whatever is typed into it."""
    return float(np.clip(np.nan_to_num(slider.value), slider.min, slider.max))


def move_slider(slider: GuiSliderHandle, value: float) -> None:
    slider.value = value  # type: ignore[misc]  # viser's annotations hide the setter.


def numbered(names: Sequence[str]) -> list[str]:
    """Options for a menu, which must all differ."""
    return [f"{index}: {_as_text(name)}" for index, name in enumerate(names)]


def chosen(menu: GuiDropdownHandle) -> int:
    return menu.options.index(menu.value)


def set_up_scene(server: ViserServer, sweep: SweepSettings, camera_distance: float) -> None:
    """It is in the frame of the unit model. The camera starts upright, at a viewpoint that the sweep has."""
    axes = upright(sweep.up)
    views, _ = Sweep(sweep).turntable(12)
    server.scene.set_up_direction(-axes[1])
    server.initial_camera.up = -axes[1]
    server.initial_camera.position = -camera_distance * views[1, 2]
    server.initial_camera.look_at = np.zeros(3)
    server.initial_camera.fov = np.radians(FIELD_OF_VIEW_DEG)

    # viser's own lights wash a pale model out, and are slow without a GPU.
    server.scene.configure_environment_map(None)
    server.scene.configure_default_lights(False, cast_shadow=False)
    server.scene.add_light_ambient("/lights/ambient", intensity=0.3)
    for index, (direction, intensity) in enumerate(LIGHTS.items()):
        server.scene.add_light_directional(f"/lights/{index}", intensity=intensity, position=tuple(direction @ axes))


class Page:
    """What one browser tab shows. Each has its own camera and controls."""

    def __init__(self, client: ClientHandle, kind: str, template: str) -> None:
        self.client = client
        self._template = TEMPLATES.get_template(template)
        self._model: ObjectModel | None = None

        pictures = client.gui.add_panel()
        with pictures.add_tab(kind):
            self._pictures = client.gui.add_html("")
        pictures.dock_left()
        pictures.set_width(PICTURES_WIDTH)
        client.gui.main_panel.dock_right()
        client.gui.main_panel.set_width(CONTROLS_WIDTH)

    def show_pictures(self, **values: object) -> None:
        self._pictures.content = self._template.render(values)

    def show_model(self, model: ObjectModel) -> None:
        if model is not self._model:
            self._model = model
            self.client.scene.add_glb("/model", model_glb(model), cast_shadow=False, receive_shadow=False)
