"""The fast network against the paper's equations, written out the plain way."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from capsnet import Architecture, CapsNet
from capsnet.learning.losses import margin_loss, reconstruction_loss, rotation_loss
from capsnet.network.routing import route, route_passes, squash
from capsnet.network.spectral import direct_convolutions, spectral_convolutions
from posecore.data.loader import Loader
from posecore.geometry.rotations import rotation_about
from posecore.geometry.symmetry import symmetry_of_axes
from support import rotations
from training_support import objective_for


def plain_squash(s):
    squared = s.square().sum(-1, keepdim=True)
    return squared / (1 + squared) * s / squared.sqrt()


def plain_routing(u, weights, passes):
    """One sample: u is (inputs, 8), and the weights are (inputs, parents, 16, 8)."""
    votes = torch.einsum("ijed,id->ije", weights, u)
    logits = torch.zeros(votes.shape[:2], dtype=u.dtype)
    for _ in range(passes):
        coupling = logits.exp() / logits.exp().sum(1, keepdim=True)  # Each input divides itself among the parents.
        v = plain_squash((coupling[..., None] * votes).sum(0))
        logits = logits + (votes * v).sum(-1)
    return v


def plain_capsules(network, images):
    hidden = F.conv2d(images, network.first.permute(3, 2, 0, 1), network.first_bias).relu()
    maps = F.conv2d(hidden, network.second.permute(3, 2, 0, 1), network.second_bias, stride=2)
    types, side = maps.shape[1] // 8, maps.shape[2]
    # A capsule is eight channels of one pixel.
    u = torch.stack([maps[:, k::types, y, x] for y in range(side) for x in range(side) for k in range(types)], 1)
    weights = network.transforms.permute(2, 0, 3, 1)
    return torch.stack([plain_routing(plain_squash(each), weights, network.architecture.routing_passes) for each in u])


def small_network(**settings):
    torch.manual_seed(0)
    network = CapsNet(Architecture(**{"channels": 16} | settings)).double()
    with torch.no_grad():
        network.first_bias.normal_(std=0.1)
        network.second_bias.normal_(std=0.1)
        network.transforms *= 8  # Strong votes, so that the couplings are far from even.
    return network


def test_the_default_is_the_papers_network():
    network = CapsNet(Architecture())
    assert network.architecture.primary_capsules == 6 * 6 * 32
    assert sum(p.numel() for name, p in network.named_parameters() if not name.startswith("head")) == 8_215_568


@pytest.mark.parametrize(
    ("batch", "settings"),
    [
        (40, {}),
        (1, {}),
        (40, {"image_size": 17, "routing_passes": 1, "classes": 1}),
        (40, {"image_size": 21, "colours": 3, "routing_passes": 5, "classes": 3}),
        (2, {"image_size": 50, "channels": 8}),
    ],
)
def test_capsules_and_gradients_equal_the_plain_equations(batch, settings):
    network = small_network(**settings)
    a = network.architecture
    images = torch.rand(batch, a.colours, a.image_size, a.image_size, dtype=torch.float64, requires_grad=True)
    fast, plain = network(images).capsules, plain_capsules(network, images)
    torch.testing.assert_close(fast, plain, rtol=1e-6, atol=1e-8)
    inputs = [images, network.first, network.first_bias, network.second, network.second_bias, network.transforms]
    direction = torch.randn_like(plain)
    for got, wanted in zip(*(torch.autograd.grad(out, inputs, direction) for out in (fast, plain)), strict=True):
        torch.testing.assert_close(got, wanted, rtol=1e-5, atol=1e-7)


@given(st.integers(17, 40), st.sampled_from([1, 3]), st.integers(1, 3))
def test_the_frequency_domain_equals_the_convolution_at_any_size(size, colours, batch):
    torch.manual_seed(size)
    shapes = (batch, colours, size, size), (9, 9, colours, 4), (4,), (9, 9, 4, 5)
    arguments = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    torch.testing.assert_close(spectral_convolutions(*arguments), direct_convolutions(*arguments))


@pytest.mark.parametrize("size", [17, 28, 29, 32])
def test_single_precision_keeps_four_digits(size):
    torch.manual_seed(size)
    exact = [torch.randn(shape).double() for shape in ((3, 1, size, size), (9, 9, 1, 32), (32,), (9, 9, 32, 8))]
    wanted = direct_convolutions(*exact)
    assert (spectral_convolutions(*(each.float() for each in exact)) - wanted).norm() < 1e-4 * wanted.norm()


def test_constant_couplings_give_the_same_capsules_and_the_gradient_of_the_last_pass():
    torch.manual_seed(0)
    u, weights = torch.randn(20, 8, requires_grad=True), torch.randn(20, 4, 16, 8, requires_grad=True)
    routed = route_passes(u.T[..., None].contiguous(), weights.permute(1, 3, 0, 2).contiguous(), 3, False)
    torch.testing.assert_close(routed.capsules[..., 0], plain_routing(u, weights, 3))
    assert not routed.couplings[-1].requires_grad
    last = plain_squash(torch.einsum("ji,ijed,id->je", routed.couplings[-1][:, 0, :, 0], weights, u))
    got, wanted = (torch.autograd.grad(each.sum(), (u, weights)) for each in (routed.capsules, last))
    torch.testing.assert_close(got, wanted)


def test_bfloat16_stays_close_in_values_and_gradients():
    network, images = small_network(channels=32).float(), torch.rand(40, 1, 28, 28)
    results = []
    for half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            output = network(images)
        assert output.matrix.dtype == torch.float32
        results.append((output.capsules, *torch.autograd.grad(output.matrix.square().sum(), network.second)))
    for exact, rounded in zip(*results, strict=True):
        assert (rounded - exact).norm() < 0.06 * exact.norm()


def test_a_sample_is_routed_alone():
    torch.manual_seed(0)
    primary, transforms = torch.randn(8, 20, 5), torch.randn(4, 8, 20, 16)
    torch.testing.assert_close(route(primary, transforms, 3)[..., :1], route(primary[..., :1].clone(), transforms, 3))


def test_zero_gives_no_nan():
    zero = torch.zeros(3, 8, requires_grad=True)
    squash(zero, 1).sum().backward()
    assert squash(zero, 1).eq(0).all()
    assert zero.grad.isfinite().all()

    network = CapsNet(Architecture(channels=8))
    margin_loss(network(torch.zeros(2, 1, 28, 28)).lengths, torch.tensor([0, 1])).sum().backward()
    assert network.second.grad.isfinite().all()


def test_the_losses_are_the_papers():
    lengths = torch.tensor([[0.95, 0.05, 0.1], [0.4, 0.6, 0.0]])
    assert margin_loss(lengths, torch.tensor([0, 0])).tolist() == pytest.approx([0, 0.5**2 + 0.5 * 0.5**2])
    assert reconstruction_loss(torch.zeros(2, 1, 28, 28), torch.full((2, 1, 28, 28), 0.5)).tolist() == [196, 196]


@pytest.mark.parametrize("order", [3, np.inf])
def test_the_rotation_loss_does_not_tell_symmetric_poses_apart(order):
    axis = np.array([0, 0.6, 0.8])
    observable = torch.tensor(symmetry_of_axes(np.zeros(3), [(axis, order)]).observable)[None]
    truth, matrix = rotations(20), torch.tensor(rotations(20, 1))
    losses = [
        rotation_loss(matrix, torch.tensor(truth @ rotation_about(turn, 2 * np.pi / 3)), observable)
        for turn in (np.zeros(3), axis, (1, 0, 0))
    ]
    torch.testing.assert_close(losses[0], losses[1])
    assert not torch.allclose(losses[0], losses[2])


def test_the_decoder_sees_one_capsule():
    network, capsules, label = small_network(), torch.rand(2, 10, 16, dtype=torch.float64), torch.tensor([3, 3])
    others, own = capsules.clone(), capsules.clone()
    others[:, 4:] = own[:, 3] = 0
    assert torch.equal(network.decode(others, label), network.decode(capsules, label))
    assert not torch.equal(network.decode(own, label), network.decode(capsules, label))


def test_the_true_label_masks_the_decoder_only_in_training(bracket_data):
    objective = objective_for(bracket_data, channels=16)
    columns = {name: bracket_data.split("test")[name] for name in objective.fields}
    batch = Loader(columns, torch.device("cpu")).take(np.arange(8))
    relabelled = batch | {"label": (batch["label"] + 1) % 10}
    for training in (True, False):
        objective.train(training)
        same = torch.equal(objective(batch)["reconstruction"], objective(relabelled)["reconstruction"])
        assert same != training
