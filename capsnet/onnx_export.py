"""A run as one ONNX file, from the bytes of an image to a pose. It is checked in onnxruntime before it is written."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet.config import ExportConfig
from capsnet.encoding import PoseEncoding
from capsnet.learning.placement import Placement
from capsnet.trained import TrainedCapsNet
from posecore.data.loader import unit_images
from posecore.errors import explained_os_errors, require
from posecore.geometry.eigen import leading_vector
from posecore.io.files import Json, replacing

OPSET, TOLERANCE = 18, 1e-3


def quaternion_forms() -> Tensor:
    """Q (9, 16) such that a unit quaternion's rotation matrix is Q (q ⊗ q)."""
    w, axes = np.eye(4)[0], np.eye(4)[1:]
    cross = np.cross(np.eye(3)[None], np.eye(3)[:, None])
    forms = np.einsum("ij,ab->ijab", np.eye(3), np.outer(w, w) - axes.T @ axes)
    forms += 2 * np.einsum("ia,jb->ijab", axes, axes) + 2 * np.einsum("kij,a,kb->ijab", cross, w, axes)
    return torch.tensor((forms + forms.swapaxes(2, 3)).reshape(9, 16) / 2, dtype=torch.float32)


def nearest_rotation(matrices: Tensor, forms: Tensor) -> Tensor:
    """ONNX has no SVD. The nearest rotation's quaternion is the leading eigenvector of a symmetric 4x4 matrix, whose
    eigenvalues lie within √3 of zero."""
    quaternion = leading_vector((F.normalize(matrices.flatten(1)) @ forms).view(-1, 4, 4) + 1.8 * torch.eye(4))
    return ((quaternion[:, :, None] * quaternion[:, None]).flatten(1) @ forms.T).view(-1, 3, 3)


def _resizing(side: int, size: int) -> Tensor:
    """The matrix (size, side) that does along one axis what `resized` does."""
    return F.interpolate(torch.eye(side)[None, None], (size, side), mode="bilinear", antialias=True)[0, 0]


class _Graph(nn.Module):
    """`TrainedCapsNet.read`, with the translation, in operators that every runtime has."""

    def __init__(self, trained: TrainedCapsNet) -> None:
        super().__init__()
        self.network, self._forms = trained.network, quaternion_forms()
        self.shape, size = trained.run.manifest.fields["image"].shape, trained.network.architecture.image_size
        self.normaliser = trained.normaliser
        wanted = self.normaliser.source_shape if self.normaliser else (size, size)
        self._resizings = [] if self.shape[:2] == wanted else list(map(_resizing, self.shape[:2], wanted))
        self.names = ["lengths", "capsules"]
        if self.network.architecture.poses:
            self.names += ["rotation", "translation", "scale"]
            camera, models = trained.camera, trained.manifest.models
            focal = np.array([camera.fx, camera.fy])
            slopes = [(camera.width, camera.height) / focal, (camera.middle - (camera.cx, camera.cy)) / focal]
            self._slopes, self._distance = torch.tensor(np.array(slopes)).float(), camera.fitting_distance
            balls = torch.tensor([[*model.centre, model.radius] for model in models])
            self._balls = balls.expand(self.network.architecture.classes, -1).contiguous()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        pixels = unit_images(image.float())
        if self._resizings:
            pixels = self._resizings[0] @ pixels @ self._resizings[1].T
        if self.normaliser:
            pixels, frames = self.normaliser(pixels)
        output = self.network(pixels)
        if not self.network.architecture.poses:
            return output.lengths, output.capsules
        placement = Placement(nearest_rotation(output.matrix, self._forms), output.offset, output.log_scale.exp())
        rotation, offset, scale = self.normaliser.out_of(placement, frames) if self.normaliser else placement
        rays = F.normalize(F.pad(offset * self._slopes[0] + self._slopes[1], (0, 1), value=1.0))
        centre, radius = self._balls[output.label].split([3, 1], 1)
        translation = rays * radius * self._distance / scale[:, None] - (rotation * centre[:, None]).sum(-1)
        return output.lengths, output.capsules, rotation, translation, scale


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _traced(graph: _Graph, images: np.ndarray) -> Any:
    with _quiet_exporter(), torch.no_grad():
        program = torch.onnx.export(
            graph.eval(),
            (torch.from_numpy(images),),
            input_names=["image"],
            output_names=graph.names,
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # The exporter notes the source files of this machine in every one.
        node.ClearField("metadata_props")
    return model


def _trial_images(shape: tuple[int, ...]) -> np.ndarray:
    """Noise inside a lopsided triangle. In noise alone, rounding would decide how a normalised image is turned."""
    images = np.random.default_rng(0).integers(0, 256, (6, *shape), np.uint8)
    y, x = np.meshgrid(np.linspace(0, 1, shape[0]), np.linspace(0, 1, shape[1]), indexing="ij")
    images[:, (x < 0.15) | (y < 0.3) | (x + 2 * y > 1.5)] = 0
    return images


def _largest_difference(model: bytes, graph: _Graph, trained: TrainedCapsNet, images: np.ndarray) -> float:
    import onnxruntime

    runtime = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    differences = []
    for batch in (images[:1], images[1:]):
        got = dict(zip(graph.names, runtime.run(None, {"image": batch}), strict=True))
        wanted = trained.read(batch) if "rotation" in got else trained.encode(batch)
        differences.append(got["capsules"] - wanted.capsules)
        if isinstance(wanted, PoseEncoding):
            with torch.no_grad():
                matrix = trained.network(wanted.inputs).matrix
            if wanted.frames:
                matrix = wanted.frames.turn @ matrix
            # Several rotations may be equally near the head's matrix. All fit it equally well.
            differences.append(((got["rotation"] - wanted.poses.rotation) * matrix.numpy()).sum((1, 2)))
            differences.append(np.log(got["scale"] * wanted.poses.distance / trained.camera.fitting_distance))
    return float(np.max([np.abs(each).max() for each in differences]))


def _is_export(path: Path) -> bool:
    import onnx

    with suppress(Exception):  # The error for other files is protobuf's, which is no dependency of ours.
        outputs = onnx.load_model_from_string(path.read_bytes()).graph.output
        return {"lengths", "capsules"} <= {output.name for output in outputs}
    return False


@explained_os_errors()
def export_onnx(config: ExportConfig) -> Json:
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]
    require(not missing, f"This needs {' and '.join(missing)}. Run: pip install {' '.join(missing)}")
    assert config.run is not None
    trained, name = TrainedCapsNet(config.run, "cpu"), f"{Path(config.run).resolve().name}.onnx"
    out = Path(config.out or Path("exports", name))
    out = out / name if out.is_dir() else out
    if out.exists():
        require(_is_export(out), f"{out} already exists, and is not an export. Choose another --out.")
        require(config.overwrite, f"{out} already exists. Choose another --out, or add --overwrite.")

    graph = _Graph(trained)
    images = _trial_images(graph.shape)
    model = _traced(graph, images[:3])
    if trained.network.architecture.poses:
        facts = {"camera": asdict(trained.camera), "models": [each.name for each in trained.manifest.models]}
        for key, value in facts.items():
            model.metadata_props.add(key=key, value=json.dumps(value))
    content = model.SerializeToString()
    difference = _largest_difference(content, graph, trained, images)
    require(difference < TOLERANCE, f"onnxruntime differs from PyTorch by {difference:.2g}, so nothing was written.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        file.write(content)
    return {"out": str(out), "format": "onnx", "outputs": graph.names, "largest_difference": difference}
