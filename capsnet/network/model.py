"""The networks. Each turns an image into a vector for every class, and has the same decoder and pose head."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet.config import Body
from capsnet.network.routing import length, route, squash
from capsnet.network.spectral import KERNEL, convolutions
from capsnet.network.stem import Stem, stage_sides
from posecore.compute.devices import without_autocast

PRIMARY_WIDTH, CAPSULE_WIDTH = 8, 16
HEAD_WIDTH, POSE_VALUES = 512, 12
PIXEL_GAIN = 8
"""The first layer starts this much larger than usual, because pixels vary far less than by 1."""
LARGEST_DRAWN, DEEP_PRIMARY_CHANNELS = 24, 128
ParameterGroups = list[tuple[Iterable[nn.Parameter], float]]


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's: 8,215,568 parameters without the pose head."""

    image_size: int = 28
    colours: int = 1
    classes: int = 10
    channels: int = 256
    routing_passes: int = 3
    body: Body = "paper"
    poses: bool = True
    """Without, it is a classifier and has no pose head."""
    pose_heads: int = 1
    """Where the classes are models, each has a last layer of its own, so that a pose is always in its frame."""
    coupling_gradients: bool = True
    """Whether training differentiates through the routing's couplings. What the network computes is the same."""

    @property
    def primary_channels(self) -> int:
        return self.channels if self.body == "paper" else min(self.channels, DEEP_PRIMARY_CHANNELS)

    @property
    def grid(self) -> int:
        """The side of the map of primary capsules."""
        if self.body == "paper":
            return (self.image_size - 2 * KERNEL + 1) // 2 + 1
        return stage_sides(self.image_size)[-1]

    @property
    def grid_centres(self) -> list[float]:
        """The middle of what each row of primary capsules sees, in pixels from the top edge."""
        if self.body == "paper":
            return [2 * row + KERNEL - 0.5 for row in range(self.grid)]
        return [2 ** len(stage_sides(self.image_size)) * row + 0.5 for row in range(self.grid)]

    @property
    def primary_capsules(self) -> int:
        return self.grid**2 * self.primary_channels // PRIMARY_WIDTH

    @property
    def drawn_size(self) -> int:
        """The side of the decoder's images."""
        return self.image_size if self.body == "paper" else min(self.image_size, LARGEST_DRAWN)

    @property
    def transform_values(self) -> int:
        return self.classes * PRIMARY_WIDTH * self.primary_capsules * CAPSULE_WIDTH


class Output(NamedTuple):
    capsules: Tensor
    """(batch, classes, 16)"""
    matrix: Tensor
    """(batch, 3, 3), the head's estimate of the rotation before it is made orthonormal."""
    log_scale: Tensor
    """(batch,)"""
    offset: Tensor
    """(batch, 2), the object's centre from the middle of the image, in image widths and heights."""

    @property
    def lengths(self) -> Tensor:
        return length(self.capsules, -1)

    @property
    def label(self) -> Tensor:
        return self.lengths.argmax(-1)


def _uniform(*shape: int, inputs: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5))


def _transforms(a: Architecture) -> nn.Parameter:
    spread = a.classes / 10 * a.primary_capsules**-0.5
    return nn.Parameter(spread * torch.randn(a.classes, PRIMARY_WIDTH, a.primary_capsules, CAPSULE_WIDTH))


def _transform_rate(a: Architecture) -> float:
    return a.classes / 5 * min(288 / a.primary_capsules, 1) ** 0.5


class Network(nn.Module):
    """What follows the class capsules. Subclasses say how images become those."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        values = a.classes * CAPSULE_WIDTH
        self.decoder = nn.Sequential(
            nn.Linear(values, 512),
            nn.ReLU(),
            nn.Linear(512, 1024),
            nn.ReLU(),
            nn.Linear(1024, a.colours * a.drawn_size**2),
        )
        self.head = nn.Sequential()
        if a.poses:
            hidden = nn.Linear(values, HEAD_WIDTH), nn.SiLU(), nn.Linear(HEAD_WIDTH, HEAD_WIDTH), nn.SiLU()
            self.head = nn.Sequential(*hidden, nn.Linear(HEAD_WIDTH, a.pose_heads * POSE_VALUES))
            # Capsule values are far below the unit variance that the usual starting weights suppose. Starting larger
            # in the layers that read them halves the error after one epoch.
            with torch.no_grad():
                for name, gain in (("decoder.0.weight", 24), ("head.0.weight", 32)):
                    self.get_parameter(name).mul_(gain)

    def capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        """Images (batch, colours, size, size) to class capsules (batch, classes, 16), with products in `dtype`."""
        raise NotImplementedError

    def parameter_groups(self) -> ParameterGroups:
        """Adam moves every weight by about the rate, so a layer that sums more inputs gets a lower one."""
        return [(self.decoder.parameters(), 2.0), (self.head.parameters(), 1.0)]

    @torch.no_grad()
    def start_decoder_at(self, image: Tensor) -> None:
        """Begin by drawing `image` (colours, size, size) for every input; the mean image is a good start."""
        self.get_parameter("decoder.4.bias").copy_(image.flatten().logit(eps=2e-3))

    def read_poses(self, capsules: Tensor, label: Tensor | None = None) -> Output:
        """With several models, the pose is that of model `label`, or else of the longest capsule's."""
        values = capsules.new_zeros(capsules.shape[0], POSE_VALUES)
        if self.architecture.poses:
            values = self.head(capsules.flatten(1))
        if self.architecture.pose_heads > 1:
            label = length(capsules, -1).argmax(-1) if label is None else label
            values = values.unflatten(1, (-1, POSE_VALUES)).gather(1, label[:, None, None].expand(-1, 1, POSE_VALUES))[
                :, 0
            ]
        matrix, log_scale, offset = values.split([9, 1, 2], -1)
        return Output(capsules, matrix.unflatten(-1, (3, 3)), log_scale[:, 0], offset)

    def forward(self, images: Tensor, label: Tensor | None = None) -> Output:
        # Half precision would limit the head to about a quarter of a degree.
        with without_autocast(images.device, images.dtype) as dtype:
            return self.read_poses(self.capsules(images, dtype), label)

    def decode(self, capsules: Tensor, label: Tensor) -> Tensor:
        """Draw images from the capsule of class `label` alone."""
        a = self.architecture
        masked = capsules * (label[:, None] == torch.arange(a.classes, device=label.device))[..., None]
        pixels = self.decoder(masked.flatten(1)).to(capsules.dtype).sigmoid()
        return pixels.view(-1, a.colours, a.drawn_size, a.drawn_size)


class RoutedNetwork(Network):
    """One whose class capsules come from primary capsules, by routing."""

    transforms: nn.Parameter

    def primary_capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        """(8, primary capsules, batch)"""
        raise NotImplementedError

    def on_grid(self, values: Tensor) -> Tensor:
        """Values (..., primary capsules) as (..., rows, columns, capsule types)."""
        raise NotImplementedError

    def capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        a, primary = self.architecture, self.primary_capsules(images, dtype).to(dtype)
        return route(primary, self.transforms.to(dtype), a.routing_passes, a.coupling_gradients).permute(2, 0, 1)


class CapsNet(RoutedNetwork):
    """The paper's: one convolution, primary capsules, and routing."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(a := architecture)
        # Kernels are (9, 9, inputs, outputs), which the frequency-domain path reads without transposing.
        self.first = _uniform(KERNEL, KERNEL, a.colours, a.channels, inputs=KERNEL**2 * a.colours / PIXEL_GAIN**2)
        self.first_bias = nn.Parameter(torch.zeros(a.channels))
        self.second = _uniform(KERNEL, KERNEL, a.channels, a.channels, inputs=KERNEL**2 * a.channels)
        self.second_bias = nn.Parameter(torch.zeros(a.channels))
        self.transforms = _transforms(a)

    def parameter_groups(self) -> ParameterGroups:
        return [
            ([self.first, self.first_bias, self.second_bias], 10.0),
            ([self.second], 160 / max(self.architecture.channels, 64)),
            ([self.transforms], _transform_rate(self.architecture)),
            *super().parameter_groups(),
        ]

    def primary_capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        features = convolutions(images, self.first.to(dtype), self.first_bias.to(dtype), self.second.to(dtype))
        # A capsule is 8 channels at one position: value d of capsule type k is channel d * types + k.
        features = features.mT.unflatten(1, (PRIMARY_WIDTH, -1)).transpose(0, 1).contiguous()
        return squash(features + self.second_bias.view(PRIMARY_WIDTH, 1, -1, 1), 0).flatten(1, 2)

    def on_grid(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.architecture.grid, self.architecture.grid, -1))


class DeepCapsNet(RoutedNetwork):
    """The same capsules and routing on a residual stem."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(a := architecture)
        self.stem, self.transforms = Stem(a.image_size, a.colours, a.channels, a.primary_channels), _transforms(a)
        nn.init.constant_(self.stem.last.norm.weight, PRIMARY_WIDTH**-0.5)

    def parameter_groups(self) -> ParameterGroups:
        own: ParameterGroups = [(self.stem.parameters(), 2.0), ([self.transforms], _transform_rate(self.architecture))]
        return own + super().parameter_groups()

    def primary_capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        return squash(self.stem(images, dtype).flatten(1).T.contiguous().unflatten(0, (PRIMARY_WIDTH, -1)), 0)

    def on_grid(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (-1, self.architecture.grid, self.architecture.grid)).movedim(-3, -1)


class PlainCNN(Network):
    """The residual stem, then one dense layer in the place of primary capsules and routing."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(a := architecture)
        self.stem = Stem(a.image_size, a.colours, a.channels, a.primary_channels)
        inputs = a.primary_capsules * PRIMARY_WIDTH
        self.dense = _uniform(a.classes * CAPSULE_WIDTH, inputs, inputs=8 * inputs)

    def muon_weights(self) -> list[nn.Parameter]:
        return [self.dense]

    def parameter_groups(self) -> ParameterGroups:
        return [(self.stem.parameters(), 2.0), ([self.dense], 0.25), *super().parameter_groups()]

    def capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        values = F.linear(self.stem(images, dtype).relu().flatten(1), self.dense.to(dtype))
        return squash(values.unflatten(1, (-1, CAPSULE_WIDTH)), -1)


def build_network(architecture: Architecture) -> Network:
    return {"paper": CapsNet, "deep": DeepCapsNet, "cnn": PlainCNN}[architecture.body](architecture)
