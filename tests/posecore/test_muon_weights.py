import pytest
from torch import nn

from capsnet.network.model import Architecture, build_network
from handpose.config import PRESETS
from handpose.networks.model import HandNetwork
from posecore.config import Recipe
from posecore.training.optimisers import build_optimisers


def trained_by_muon(network):
    _, muon = build_optimisers(network, [(network.parameters(), 1.0)], Recipe(1, 1, 1.0, orthogonal=True))
    weights = set(muon.param_groups[0]["params"])
    return [name for name, weight in network.named_parameters() if weight in weights]


def test_a_network_says_what_muon_trains_whatever_its_layers_are_called():
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.output = nn.Linear(4, 4), nn.Linear(4, 2)

        def muon_weights(self):
            return [self.head.weight]

    assert trained_by_muon(Network()) == ["head.weight"]


@pytest.mark.parametrize("body", ["deep", "cnn", "hand"])
def test_muon_trains_the_weights_whose_state_it_has_in_checkpoints_of_0_2_0(body):
    if body == "hand":
        network = HandNetwork(21, PRESETS["compact"].architecture, detector=True, regressor=True)
    else:
        network = build_network(Architecture(channels=16, body=body))
    matrices = [name for name, weight in network.named_parameters() if weight.ndim == 2]
    assert trained_by_muon(network) == [name for name in matrices if "head" not in name and "decoder" not in name]
