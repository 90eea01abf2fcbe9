"""The page of a run: turn the model, and see what the network makes of it."""

from itertools import combinations, product

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation
from viser import ClientHandle, GuiSliderHandle

from capsnet.drawing.votes import class_colours, vote_map
from capsnet.encoding import Routing
from capsnet.network.model import CAPSULE_WIDTH
from capsnet.viewer.jobs import Jobs
from capsnet.viewer.page import Page, chosen, move_slider, numbered, quaternion, slider_value
from capsnet.viewer.probe import Probe, Trial
from capsnet.viewer.samples import Angles
from posecore.geometry.pose import RigidPose
from posecore.geometry.rotations import rotation_about
from render.dataset.sweeps import Sweep
from render.models.object_model import ObjectModel, in_front

TRUE_COLOUR, ESTIMATE_COLOUR = (64, 220, 120), (255, 146, 43)
LARGEST_CHANGE = 0.6
"""Of one dimension of a capsule."""
SCENES = 100
MOST_LISTED_CLASSES = 10
VOTE_MAP_PIXELS = 112
NEAREST_DISTANCE = 1.05
"""In radii. Any nearer, and the camera could be inside the model."""


def box_edges(points: np.ndarray) -> np.ndarray:
    """The ends (12, 2, 3) of the edges of the box around the points."""
    corners = list(product((0, 1), repeat=3))
    edges = np.array([(a, b) for a, b in combinations(corners, 2) if np.abs(np.subtract(a, b)).sum() == 1])
    return np.where(edges, points.max(0), points.min(0))


def _vote_maps(routing: Routing | None) -> list[Image.Image]:
    """One for each pass, all on one scale."""
    if routing is None:
        return []
    passes = routing.votes[0]
    return [vote_map(routing.inputs[0], votes, VOTE_MAP_PIXELS, routing.centres, passes.max()) for votes in passes]


class RunPage(Page):
    CAMERA_DISTANCE = 5.0

    def __init__(self, probe: Probe, client: ClientHandle, jobs: Jobs) -> None:
        super().__init__(client, "Run", "run_page.html")
        self._probe = probe
        self._colours = class_colours(len(probe.trained.class_names))
        gui, models = client.gui, probe.trained.models

        self._menu = gui.add_dropdown("Model", numbered([model.name for model in models]), visible=len(models) > 1)
        with gui.add_folder("Pose: drag the model to turn it"):
            self._add_pose_sliders()
            self._scene = gui.add_slider(
                "Scene",
                min=0,
                max=SCENES,
                step=1,
                initial_value=1 if probe.settings.randomize else 0,
                marks=(),
                hint="Lights, background and occluders, as with --randomize. 0 is the plain render.",
            )
            self._with_estimate = gui.add_checkbox("Estimate", True, hint="Draw the mesh at the estimated pose.")
        with gui.add_folder("Add to the longest capsule"):
            self._changes = [
                gui.add_slider(f"Dimension {index}", -LARGEST_CHANGE, LARGEST_CHANGE, 0.01, 0.0, marks=())
                for index in range(CAPSULE_WIDTH)
            ]
            gui.add_button("Reset").on_click(jobs.callback(self._reset_changes))

        self._menu.on_update(jobs.callback(self._change_model))
        for control in (self._scale, self._roll, *self._shift, self._scene, self._with_estimate, *self._changes):
            control.on_update(jobs.callback(self._refresh))
        client.camera.on_update(jobs.callback(self._refresh))

        self._change_model()

    def _slider(
        self, label: str, limits: tuple[float, float], step: float, start: float, trained: tuple[float, float]
    ) -> GuiSliderHandle:
        hint = f"Trained from {trained[0]:.3g} to {trained[1]:.3g}"
        least, most, start = (float(f"{value:.3g}") for value in (*limits, start))
        return self.client.gui.add_slider(label, least, most, step, start, marks=(), hint=hint)

    def _add_pose_sliders(self) -> None:
        """They reach beyond the training range, to show how the network fares there."""
        sweep, camera = self._probe.settings.sweep, self._probe.trained.camera
        least, most = sweep.scales
        largest = max(most, min(1.5 * most, camera.fitting_distance / NEAREST_DISTANCE))
        _, scale = Sweep(sweep).turntable(1)
        self._scale = self._slider("Scale", (least / 2, largest), 0.001, scale, sweep.scales)

        rolls = sweep.bounds("roll")
        self._roll = self._slider("Roll (°)", (-180, 180), 1.0, (np.clip(0, *rolls) + 180) % 360 - 180, rolls)

        self._shift = []
        shifts = (-sweep.shift, sweep.shift) if sweep.shift else (0, 0)
        for axis, side in (("x", camera.width), ("y", camera.height)):
            reach = max(side / 2, sweep.shift)
            self._shift.append(self._slider(f"Shift {axis} (px)", (-reach, reach), 0.1, 0, shifts))

    def _reset_changes(self) -> None:
        for slider in self._changes:
            move_slider(slider, 0.0)

    def _change_model(self) -> None:
        self._model_index = chosen(self._menu)
        model = self._probe.trained.models[self._model_index]
        self.show_model(model)
        self._box = box_edges(model.sketch.outline)
        self._add_outlines(model)
        self._refresh()

    def _add_outlines(self, model: ObjectModel) -> None:
        scene, sketch = self.client.scene, model.sketch
        self._true_box = scene.add_line_segments("/true box", self._box, TRUE_COLOUR, thickness=0.008)
        self._estimate = scene.add_frame("/estimate", show_axes=False)
        scene.add_line_segments("/estimate/box", self._box, ESTIMATE_COLOUR, thickness=0.008)
        scene.add_mesh_simple(
            "/estimate/mesh",
            sketch.vertices,
            sketch.faces,
            color=ESTIMATE_COLOUR,
            wireframe=True,
            opacity=0.5,
            cast_shadow=False,
            receive_shadow=False,
        )

    def _trial(self) -> Trial:
        """The network sees the model from where the user does."""
        camera_to_model = Rotation.from_quat(self.client.camera.wxyz, scalar_first=True).as_matrix()
        view = rotation_about((0, 0, 1), np.radians(slider_value(self._roll))) @ camera_to_model.T
        shift = np.array([slider_value(slider) for slider in self._shift])
        scene = int(slider_value(self._scene))
        return self._probe.trial(self._model_index, view, slider_value(self._scale), shift, scene)

    def _box_in_image(self, pose: RigidPose) -> np.ndarray:
        """The ends of its edges, as rows of x, y, x, y in pixels."""
        return self._probe.trained.camera.project(in_front(pose.apply(self._box))).reshape(-1, 4)

    def _listed_classes(self, trial: Trial) -> list[int]:
        """Those with the longest capsules, and always the true one."""
        longest_first = np.argsort(-trial.encoding.lengths[0]).tolist()
        others = [label for label in longest_first if label != trial.true_label]
        return sorted([trial.true_label, *others[: MOST_LISTED_CLASSES - 1]])

    def _refresh(self) -> None:
        trial = self._trial()
        truth, estimate = trial.truth, trial.estimate
        changes = np.array([slider_value(slider) for slider in self._changes])
        with self.client.atomic():
            # The scene is in the true model's frame.
            self._estimate.wxyz = quaternion(truth.rotation.T @ estimate.rotation)
            self._estimate.position = truth.rotation.T @ (estimate.translation - truth.translation)
            self._estimate.visible = self._true_box.visible = self._with_estimate.value
        self.show_pictures(
            trained=self._probe.trained,
            model=self._probe.trained.models[self._model_index],
            trial=trial,
            angles=Angles.of(truth, self._probe.settings.sweep.up),
            boxes=[(TRUE_COLOUR, self._box_in_image(truth)), (ESTIMATE_COLOUR, self._box_in_image(estimate))],
            shown=trial.encoding.inputs[0].permute(1, 2, 0).numpy(),
            changes=changes,
            changed=self._probe.redrawn(trial, changes) if changes.any() else trial.reconstruction,
            vote_maps=_vote_maps(trial.routing),
            listed=self._listed_classes(trial),
            colours=self._colours,
        )
