"""Train a network of your own on a rendered data set, with Posewright's loader, trainer and scores.

posewright render --model bunny
python examples/own_network.py --data datasets/bunny

It takes the options that all training shares, such as --epochs, --device and --init. Run it again, and it continues.
"""

import json

import torch
import tyro
from torch import Tensor, nn

from capsnet import train_module
from posecore import PoseDataset, TrainingOptions


class SmallCnn(nn.Module):
    """Images (n, colours, height, width) to matrices (n, 3, 3). The nearest rotation to each is the estimate."""

    def __init__(self, colours: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs in ((colours, 16), (16, 32), (32, 64)):
            self.features += nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
        self.pool = nn.AdaptiveAvgPool2d(4)
        self.head = nn.Sequential(nn.Linear(64 * 4 * 4, 256), nn.ReLU(), nn.Linear(256, 9))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.pool(self.features(images)).flatten(1)).view(-1, 3, 3)


def add_noise(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """An augmentation. One that moves the object must change batch["rotation"] to match."""
    return batch | {"image": batch["image"] + 0.02 * torch.randn_like(batch["image"])}


def main(options: TrainingOptions) -> None:
    if options.data is None:
        raise SystemExit("Give --data, the folder that `posewright render` wrote.")
    torch.manual_seed(options.seed)
    network = SmallCnn(colours=len(PoseDataset(options.data)[0]["image"]))
    scores = train_module(network, options, transform=add_noise)
    print(json.dumps(scores, indent=1))


if __name__ == "__main__":
    main(tyro.cli(TrainingOptions, description=__doc__, config=(tyro.conf.FlagCreatePairsOff,)))
