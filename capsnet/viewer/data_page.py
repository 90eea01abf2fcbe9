"""The page of a data set: its model, the viewpoints around that, and its images."""

from functools import partial

import numpy as np
from PIL import Image
from viser import ClientHandle, SceneClickEvent

from capsnet.drawing.votes import class_colours
from capsnet.viewer.jobs import Jobs
from capsnet.viewer.page import Page, chosen, move_slider, numbered, quaternion, slider_value
from capsnet.viewer.samples import Sample, Samples
from posecore.drawing.mosaics import as_rgb
from posecore.geometry.rotations import unit

SHELL_RADIUS = 1.9
"""All viewpoints are drawn this far from the model, whatever their scale."""
THUMBNAILS = 24
THUMBNAIL_PIXELS, FRUSTUM_PIXELS = 128, 256
FEW_VIEWPOINTS = 300
CLICK_REACH = 0.15
EVERY_CLASS = "All"


def clicked_point(points: np.ndarray, origin: np.ndarray, direction: np.ndarray) -> int | None:
    """Which of the points (n, 3) of a shell a ray is meant for: the nearest to it, and on the near side if it can."""
    offsets = points - origin
    misses = np.linalg.norm(np.cross(offsets, unit(direction)), axis=1)
    far_side = points @ direction > 0
    costs = np.where(misses < CLICK_REACH, misses + CLICK_REACH * far_side, np.inf)
    return int(costs.argmin()) if np.isfinite(costs).any() else None


def _reduced(image: np.ndarray, side: int) -> Image.Image:
    picture = Image.fromarray(as_rgb(image[None])[0])
    picture.thumbnail((side, side))
    return picture


class DataPage(Page):
    CAMERA_DISTANCE = 8.5

    def __init__(self, samples: Samples, client: ClientHandle, jobs: Jobs) -> None:
        super().__init__(client, "Data set", "data_page.html")
        self._samples = samples
        self._colours = class_colours(len(samples.class_names))
        gui = client.gui

        self._split = gui.add_dropdown("Split", list(samples.splits))
        if len(samples.models) > 1:
            self._class = gui.add_dropdown("Model", [EVERY_CLASS, *numbered(samples.class_names)])
        else:
            self._class = gui.add_dropdown("Class", [EVERY_CLASS, *samples.class_names])
        self._position = gui.add_slider("Image", 0, 1, 1, 0, marks=())
        self._add_step_buttons("One image", 1, jobs)
        self._add_step_buttons("One page", THUMBNAILS, jobs)
        gui.add_button("Look from its viewpoint").on_click(jobs.callback(self._look_from_sample))
        self._with_viewpoints = gui.add_checkbox("Viewpoints", True)

        for control in (self._split, self._class):
            control.on_update(jobs.callback(self._select))
        self._with_viewpoints.on_update(jobs.callback(self._toggle_viewpoints))
        self._position.on_update(jobs.callback(self._show_sample))
        client.scene.on_click()(lambda event: jobs.add(partial(self._pick, event)))

        # Only the far half of this ball is drawn. It dims the viewpoints behind the model.
        client.scene.add_icosphere(
            "/veil", 0.98 * SHELL_RADIUS, color=(0, 0, 0), opacity=0.75, side="back", cast_shadow=False
        )
        self._select()

    def _add_step_buttons(self, label: str, step: int, jobs: Jobs) -> None:
        steps = {"Back": -step, "Next": step}
        buttons = self.client.gui.add_button_group(label, list(steps))
        buttons.on_click(lambda event: jobs.add(partial(self._move, steps[event.target.value])))

    def _select(self) -> None:
        """Find the rows of the chosen split and class."""
        label = None if self._class.value == EVERY_CLASS else chosen(self._class) - 1
        self._split_name = self._split.value
        self._rows = self._samples.rows(self._split_name, label)
        self._counts = self._samples.counts(self._split_name)
        move_slider(self._position, 0)
        self._position.max = max(len(self._rows) - 1, 1)
        self._viewpoints_of: int | None = None
        self._show_sample()

    @property
    def _index(self) -> int:
        """Of the shown image among the chosen rows."""
        return min(int(slider_value(self._position)), len(self._rows) - 1)

    def _move(self, step: int) -> None:
        if len(self._rows):
            move_slider(self._position, (self._index + step) % len(self._rows))

    def _pick(self, click: SceneClickEvent) -> None:
        point = clicked_point(
            SHELL_RADIUS * self._directions, np.array(click.ray_origin), np.array(click.ray_direction)
        )
        if point is not None and self._with_viewpoints.value:
            move_slider(self._position, int(np.searchsorted(self._rows, self._viewpoint_rows[point])))

    def _look_from_sample(self) -> None:
        if len(self._rows):
            (direction,) = self._samples.poses(self._split_name, self._rows[[self._index]]).view_direction
            self.client.scene.remove_by_name("/camera")  # It would hide the model.
            with self.client.atomic():
                self.client.camera.position = self.CAMERA_DISTANCE * direction
                self.client.camera.look_at = np.zeros(3)

    def _toggle_viewpoints(self) -> None:
        self._viewpoints.visible = self._with_viewpoints.value

    def _show_viewpoints(self, model: int) -> None:
        """Only one model's, as all models are trained from the same ones."""
        if model == self._viewpoints_of:
            return
        self._viewpoints_of = model
        self._viewpoint_rows, self._directions = self._samples.viewpoints(self._split_name, self._rows, model)
        self._viewpoints = self.client.scene.add_point_cloud(
            "/viewpoints",
            SHELL_RADIUS * self._directions,
            self._colours[self._samples.labels[self._split_name][self._viewpoint_rows]],
            point_size=0.02 if len(self._directions) > FEW_VIEWPOINTS else 0.04,
            point_shape="circle",
            point_shading="flat",
            visible=self._with_viewpoints.value,
        )

    def _show_camera(self, sample: Sample) -> None:
        """A marker with the image in it, just outside of the viewpoints. Its field of view is not to scale."""
        camera = self._samples.manifest.settings.camera
        picture = _reduced(sample.pictures["image"], FRUSTUM_PIXELS)
        zoom = FRUSTUM_PIXELS // max(picture.size)
        self.client.scene.add_camera_frustum(
            "/camera",
            fov=np.radians(50),
            aspect=camera.width / camera.height,
            scale=0.25,
            thickness=0.012,
            color=self._colours[sample.label],
            image=np.asarray(picture).repeat(zoom, 0).repeat(zoom, 1),
            format="png",
            wxyz=quaternion(sample.pose.rotation.T),
            position=(SHELL_RADIUS + 0.65) * sample.pose.view_direction,
            cast_shadow=False,
        )

    def _show_sample(self) -> None:
        samples, index = self._samples, self._index
        sample, model, thumbnails = None, samples.models[0], []
        if len(self._rows):
            sample = samples.sample(self._split_name, int(self._rows[index]))
            model = samples.models[samples.manifest.model_of(np.array(sample.label))]
            first = index - index % THUMBNAILS
            columns = samples.splits[self._split_name]
            thumbnails = [
                (row, columns["label"][row], _reduced(columns["image"][row], THUMBNAIL_PIXELS))
                for row in self._rows[first : first + THUMBNAILS]
            ]
            self._show_camera(sample)
        else:
            self.client.scene.remove_by_name("/camera")
        self.show_pictures(
            samples=samples,
            split=self._split_name,
            sample=sample,
            model=model,
            thumbnails=thumbnails,
            colours=self._colours,
            counts=self._counts,
        )
        self._show_viewpoints(model.index)
        if samples.has_meshes:
            self.show_model(model)
