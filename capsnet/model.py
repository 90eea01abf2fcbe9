"""The network: convolution, primary capsules, routed class capsules, a decoder and a pose head."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet.routing import length, route, squash
from capsnet.spectral import KERNEL, direct_convolutions, spectral_convolutions

PRIMARY_WIDTH, CAPSULE_WIDTH = 8, 16
HEAD_WIDTH = 512
# On a CPU, transforming the kernel pays from about this batch. The dense bases grow with the size's fourth power.
SPECTRAL_MIN_BATCH, SPECTRAL_MAX_SIZE = 16, 48


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's: 8,215,568 parameters without the pose head."""

    image_size: int = 28
    colours: int = 1
    classes: int = 10
    channels: int = 256
    routing_passes: int = 3

    @property
    def primary_capsules(self) -> int:
        grid = (self.image_size - 2 * KERNEL + 1) // 2 + 1
        return grid * grid * self.channels // PRIMARY_WIDTH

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


def _uniform(*shape: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5))


class CapsNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        # Kernels are (9, 9, inputs, outputs), which the frequency-domain path reads without transposing.
        self.first = _uniform(KERNEL, KERNEL, a.colours, a.channels, inputs=KERNEL**2 * a.colours)
        self.first_bias = nn.Parameter(torch.zeros(a.channels))
        self.second = _uniform(KERNEL, KERNEL, a.channels, a.channels, inputs=KERNEL**2 * a.channels)
        self.second_bias = nn.Parameter(torch.zeros(a.channels))
        spread = a.classes / 10 * a.primary_capsules**-0.5
        self.transforms = nn.Parameter(
            spread * torch.randn(a.classes, PRIMARY_WIDTH, a.primary_capsules, CAPSULE_WIDTH)
        )
        values = a.classes * CAPSULE_WIDTH
        self.decoder = nn.Sequential(
            nn.Linear(values, 512),
            nn.ReLU(),
            nn.Linear(512, 1024),
            nn.ReLU(),
            nn.Linear(1024, a.colours * a.image_size**2),
        )
        self.head = nn.Sequential(
            nn.Linear(values, HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(HEAD_WIDTH, HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(HEAD_WIDTH, 12),
        )
        # Pixels and capsule values are far below the unit variance that the usual starting weights suppose. Starting
        # larger in the layers that read them halves the error after one epoch.
        with torch.no_grad():
            for name, gain in (("first", 8), ("decoder.0.weight", 24), ("head.0.weight", 32)):
                self.get_parameter(name).mul_(gain)

    @torch.no_grad()
    def start_decoder_at(self, image: Tensor) -> None:
        """Begin by drawing `image` (colours, size, size) for every input; the mean image is a good start."""
        self.get_parameter("decoder.4.bias").copy_(image.flatten().logit(eps=2e-3))

    def capsules(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        """Images (batch, colours, size, size) to class capsules (batch, classes, 16), with products in `dtype`."""
        batch, _, size, _ = images.shape
        spectral = images.is_cpu and batch >= SPECTRAL_MIN_BATCH and size <= SPECTRAL_MAX_SIZE
        convolutions = spectral_convolutions if spectral else direct_convolutions
        features = convolutions(images, self.first.to(dtype), self.first_bias.to(dtype), self.second.to(dtype))
        # A capsule is 8 channels at one position: value d of capsule type k is channel d * types + k.
        features = features.mT.unflatten(1, (PRIMARY_WIDTH, -1)).transpose(0, 1).contiguous()
        primary = squash(features + self.second_bias.view(PRIMARY_WIDTH, 1, -1, 1), 0).flatten(1, 2)
        return route(primary.to(dtype), self.transforms.to(dtype), self.architecture.routing_passes).permute(2, 0, 1)

    def forward(self, images: Tensor) -> Output:
        device = images.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else images.dtype
        # Types are set by hand from here: half precision would limit the head to about a quarter of a degree.
        with torch.autocast(device, enabled=False):
            capsules = self.capsules(images, dtype)
            matrix, log_scale, offset = self.head(capsules.flatten(1)).split([9, 1, 2], -1)
        return Output(capsules, matrix.unflatten(-1, (3, 3)), log_scale[:, 0], offset)

    def decode(self, capsules: Tensor, label: Tensor) -> Tensor:
        """Draw images from the capsule of class `label` alone."""
        a = self.architecture
        masked = capsules * F.one_hot(label, a.classes)[..., None]
        pixels = self.decoder(masked.flatten(1)).to(capsules.dtype).sigmoid()
        return pixels.view(-1, a.colours, a.image_size, a.image_size)
