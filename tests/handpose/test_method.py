"""The fast pieces against naive ones, and the paper's steps against their inverses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handpose.config import PRESETS, Architecture, Voting
from handpose.detection.hourglass import Hourglass, read_maps, target_maps
from handpose.networks import moments
from handpose.networks.fields import divergence, proposals, target_fields, vote
from handpose.networks.mlp import use_integers
from handpose.networks.model import HandNetwork, PoseSpace, Stacks
from handpose.networks.quantised import has_integer_kernels
from handpose.points import grouping
from handpose.points.clouds import Box, axes_without_waiting, ball_groups, build_hierarchy, draw_changes, shorten_arms
from handpose.points.neighbours import farthest_points, nearest_points
from handpose.points.segmentation import normals_at, points_near, sample, shrink
from handpose.skeletons import SKELETONS
from posecore import Camera
from support import rotations

seeds = st.integers(0, 10_000)
CPU = torch.device("cpu")
SMALL = Architecture(
    points=64,
    centres=(24, 8),
    neighbours=(6, 5),
    radii=(0.25, 0.5),
    abstractions=((8, 12), (12, 16), (16, 20)),
    propagations=((16,), (16, 12), (12, 10)),
    regressor=(16, 16),
    target_points=16,
)


def clouds(seed, count=2, size=200):
    random = np.random.default_rng(seed)
    return (random.gamma(2, size=(count, size, 3)) * (0.2, 0.1, 0.03)).astype(np.float32)


def tensors(*arguments):
    return torch.from_numpy(clouds(*arguments))


def squared_distances(a, b):
    return np.square(a[:, :, None] - b[:, None]).sum(-1)


@given(seeds, st.integers(1, 80), st.sampled_from(["plain", "grid", "repeats", "one point", "huge"]))
def test_the_nearest_points_are_those_of_a_sort(seed, count, kind):
    points = clouds(seed, size=80)
    points = {
        "plain": points,
        "grid": np.round(points * 10),
        "repeats": np.tile(points[:, :7], (1, 12, 1))[:, :80],
        "one point": points * 0 + 1,
        "huge": points * 1e6,
    }[kind].copy()
    queries = np.concatenate([points[:, :10], clouds(seed + 1, size=5)], 1)
    index, squared = nearest_points(points, queries, count)
    every = squared_distances(queries, points)
    assert np.allclose(np.sort(squared), np.sort(every)[..., :count], rtol=1e-5)
    assert np.allclose(np.take_along_axis(every, index, 2), squared, rtol=1e-5)
    assert (np.diff(np.sort(index)) > 0).all()


@given(seeds)
def test_sampling_and_grouping_equal_the_naive_ones(seed):
    points = clouds(seed)
    for cloud, chosen, groups in zip(
        points, farthest_points(points, 30), ball_groups(tensors(seed), 30, 16, 0.1).numpy(), strict=True
    ):
        every, naive = squared_distances(cloud[None], cloud[None])[0], [0]
        while len(naive) < 30:
            naive.append(every[naive].min(0).argmax())
        assert chosen.tolist() == naive
        for centre, group in enumerate(groups):
            nearest = every[centre].argsort()[:16]
            assert sorted(group) == sorted(np.where(every[centre, nearest] <= 0.1**2, nearest, centre))


@given(seeds)
def test_normals_are_those_of_an_eigendecomposition_and_face_the_camera(seed):
    x, y = np.random.default_rng(seed).uniform(-50, 50, (2, 400))
    cloud = np.column_stack([x, y, 600 + 8 * np.sin(x / 15) + 0.4 * y]).astype(np.float32)
    normals = normals_at(cloud[:50].copy(), cloud)
    for point, normal in zip(cloud, normals, strict=False):
        near = cloud[np.linalg.norm(cloud - point, axis=1).argsort()[:30]]
        assert abs(np.linalg.eigh(np.cov(near.T))[1][:, 0] @ normal) > 0.9999
        assert normal @ point < 0


@given(seeds)
def test_normalisation_inverts_and_ignores_pose_and_size(seed):
    points = 100 * tensors(seed).double() + torch.tensor([0, 0, 700])
    box = Box.around(points)
    inside = box.into(points)
    assert np.allclose(box.out_of(inside), points)
    assert np.allclose(inside.mean(1), 0)
    assert np.allclose(np.ptp(inside.numpy(), axis=1).max(1), 1)
    assert np.allclose(np.linalg.det(box.axes), 1)
    moved = 1.3 * points @ torch.tensor(rotations(1, seed)[0].T)  # About the camera, so that it shows the same side.
    assert np.allclose(Box.around(moved).into(moved), inside)


@given(seeds, st.sampled_from(["unit-vectors", "offsets"]), st.booleans())
def test_true_targets_vote_back_to_the_true_joints(seed, method, weighted):
    points = clouds(seed, size=1024)
    joints, radius = (
        points[:, :21] * 0 + points.mean(1, keepdims=True) + 0.1 * clouds(seed + 1, size=21),
        np.full((2, 1, 1), 0.4, "f4"),
    )
    fields = target_fields(*map(torch.from_numpy, (points, joints, radius)), Architecture(method=method)).numpy()
    distance = np.sqrt(squared_distances(points, joints))
    among = (distance <= np.sort(distance, 1)[:, 63:64]) & (distance < 0.4)
    assert np.allclose(fields[..., 0], among * (1 - distance / 0.4), atol=1e-5)
    assert not fields[~among].any()
    places, heat = proposals(*map(torch.from_numpy, (fields, points, radius)), 25, method)
    assert np.allclose(vote(places, heat, weighted), joints, atol=1e-5)
    assert divergence(places).max() < 1e-4


def plain_mlp(mlp, rows):
    for linear, norm in zip(mlp.linears, mlp.norms, strict=True):
        rows = norm(linear(rows).flatten(0, -2)).unflatten(0, rows.shape[:-1]).relu()
    return rows


def plain_stack(stack, points, features, a):
    def take(values, index):
        return torch.stack([each[rows] for each, rows in zip(values, index, strict=True)])

    places, levels = [points], [features]
    for mlp, count, neighbours, radius in zip(stack.down, a.centres, a.neighbours, a.radii, strict=False):
        centres = places[-1][:, :count]
        distance, index = (centres[:, :, None] - places[-1][:, None]).norm(dim=-1).topk(neighbours, largest=False)
        index = torch.where(distance <= radius, index, index[..., :1])
        grouped = torch.cat([take(places[-1], index) - centres[:, :, None], take(levels[-1], index)], -1)
        levels.append(plain_mlp(mlp, grouped).amax(2))
        places.append(centres)
    whole = plain_mlp(stack.down[2], torch.cat([places[2], levels[2]], -1)).amax(1, keepdim=True)
    features = plain_mlp(stack.up[0], torch.cat([levels[2], whole.expand(-1, a.centres[1], -1)], -1))
    for mlp, level in zip(stack.up[1:], (1, 0), strict=True):
        distance, index = (places[level][:, :, None] - places[level + 1][:, None]).norm(dim=-1).topk(3, largest=False)
        weight = torch.nn.functional.normalize(1 / (distance**2 + 1e-8), 1, -1)
        features = plain_mlp(mlp, torch.cat([levels[level], (take(features, index) * weight[..., None]).sum(2)], -1))
    return features, stack.head(features)


@pytest.mark.parametrize(("training", "lean_rows"), [(True, 1), (True, 10**6), (False, 1)])
def test_the_stacks_equal_the_plain_network(training, lean_rows, monkeypatch):
    monkeypatch.setattr("handpose.networks.mlp.LEAN_ROWS", lean_rows)
    monkeypatch.setattr(moments, "CHUNK_VALUES", 500)
    torch.manual_seed(0)
    stacks, points = Stacks(5, SMALL).double(), tensors(0, 3, 64)
    cloud = build_hierarchy(points, tensors(1, 3, 64), SMALL, CPU, torch.float64)
    for module in stacks.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            torch.nn.init.normal_(module.weight)  # Some scales are negative, and turn a maximum into a minimum.
    stacks(cloud)  # Moves the running statistics off their start.
    fast, _ = stacks.train(training)(cloud)
    features, first = plain_stack(stacks.stacks[0], cloud.points, cloud.normals, SMALL)
    _, second = plain_stack(stacks.stacks[1], cloud.points, torch.cat([cloud.normals, features, first], -1), SMALL)
    torch.testing.assert_close([each.flatten(2) for each in fast], [first, second], rtol=1e-4, atol=1e-6)
    if training:
        got, wanted = (torch.autograd.grad(out.square().sum(), list(stacks.parameters())) for out in (fast[1], second))
        torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-5)


def test_the_lean_maximum_keeps_the_statistics_and_gradients_in_bfloat16():
    torch.manual_seed(0)
    rows, weight = torch.randn(2**14, 16).relu().bfloat16(), torch.randn(32, 16).bfloat16()
    lean, plain, push = torch.nn.BatchNorm1d(32), torch.nn.BatchNorm1d(32), torch.randn(2**8, 32)
    inputs, exact = (
        [each.to(dtype, copy=True).requires_grad_() for each in (rows, weight)]
        for dtype in (torch.bfloat16, torch.float32)
    )
    results = moments.normalised_maximum(*inputs, lean, 64), plain(exact[0] @ exact[1].T).view(-1, 64, 32).amax(1)
    for result in results:
        result.backward(push)
    torch.testing.assert_close(results[0].float(), results[1], atol=0.05, rtol=0.01)
    torch.testing.assert_close(lean.state_dict(), plain.state_dict(), atol=1e-3, rtol=2e-3)
    for got, wanted in zip(inputs, exact, strict=True):  # Rounding makes a few ties, which another row wins.
        assert torch.cosine_similarity(got.grad.flatten().float(), wanted.grad.flatten(), 0) > 0.97


@given(seeds)
def test_what_a_gpu_does_in_place_of_the_compiled_loops_gives_the_same(seed):
    points = tensors(seed)
    assert torch.equal(grouping.farthest_in_tensors(points, 40), grouping.farthest(points, 40))
    got, wanted = (find(points, points[:, :9], 16) for find in (grouping.nearest_in_tensors, grouping.nearest))
    torch.testing.assert_close([each.sort().values for each in got], [each.sort().values for each in wanted])
    offsets, axes = points - points.mean(1, keepdim=True), Box.around(points).axes
    for axis, wanted in zip(axes_without_waiting(offsets.mT @ offsets), (axes[:, 0], axes[:, 2]), strict=True):
        assert (axis * wanted).sum(1).abs().min() > 0.9999


@torch.no_grad()
def test_bfloat16_inference_stays_close():
    torch.manual_seed(0)
    architecture, points = PRESETS["paper"].architecture, tensors(0, 1, 1024)
    stacks = Stacks(5, architecture).eval()
    exact, rounded = (
        stacks(build_hierarchy(points, points, architecture, CPU, dtype))[0][1]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert (rounded - exact).norm() < 0.03 * exact.norm()


@pytest.mark.skipif(not has_integer_kernels(), reason="needs an x86 CPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_integer_inference_stays_close_and_ends_with_training(dtype):
    torch.manual_seed(0)
    architecture, points = PRESETS["paper"].architecture, tensors(0, 1, 1024)
    stacks = Stacks(5, architecture).eval()

    def fields(dtype):
        return stacks(build_hierarchy(points, points, architecture, CPU, dtype))[0][1]

    exact, floats = fields(torch.float32), fields(dtype)
    use_integers(stacks)
    rounded = fields(dtype)
    assert not rounded.equal(floats)
    assert (rounded - exact).norm() < 0.03 * exact.norm()
    stacks.train().eval()
    assert fields(dtype).equal(floats)


def test_the_paper_preset_has_the_papers_size():
    network = HandNetwork(14, PRESETS["paper"].architecture, detector=False, regressor=True)
    stacks, regressor = (
        4 * sum(p.numel() for p in part.parameters()) / 2**20 for part in (network.stacks, network.regressor)
    )
    assert (stacks, regressor) == pytest.approx((11.1, 6.1), rel=0.05)  # The paper does not give the widths.


def test_the_regressor_answers_where_the_votes_disagree():
    torch.manual_seed(0)
    network, points = HandNetwork(5, SMALL, detector=False, regressor=True).eval(), tensors(0, 2, 64)
    cloud = build_hierarchy(points, points, SMALL, CPU, torch.float32)
    edge = torch.full((2, 1, 1), 150.0)
    never, always = (network(cloud, cloud.points, edge, Voting(8, True, limit, 0)) for limit in (np.inf, 0))
    assert torch.equal(always.joints, network.regressor(network.stacks(cloud)[1]))
    spread = 150 * divergence(proposals(never.fields, cloud.points, 80 / edge, 8, "unit-vectors")[0])
    mixed = network(cloud, cloud.points, edge, Voting(8, True, spread.median().item(), 0))
    assert torch.equal(mixed.joints, torch.where(spread > spread.median(), always.joints, never.joints))
    assert not network(cloud, cloud.points, edge, replace(Voting(), components=3)).joints.equal(always.joints)


def test_the_constraint_keeps_what_poses_vary_in_and_removes_the_rest():
    torch.manual_seed(0)
    basis = torch.linalg.qr(torch.randn(15, 15)).Q
    poses = (torch.randn(200, 4) @ basis[:4] + 1).view(-1, 5, 3)
    space = PoseSpace(5)
    space.fit(poses)
    torch.testing.assert_close(space(poses + basis[9].view(5, 3), 4), poses, atol=1e-4, rtol=0)


def test_the_arm_is_cut_at_random_lengths_and_the_hand_is_kept():
    points = np.zeros((200, 1024, 3), np.float32)
    points[..., 1] = np.linspace(-130, 180, 1024)
    joints = np.zeros((200, 21, 3), np.float32)
    joints[:, 1:, 1] = 100
    changes = {name: torch.tensor(each) for name, each in draw_changes(np.random.default_rng(0), 200, "arm").items()}
    kept = points[0, shorten_arms(torch.tensor(points), torch.tensor(joints), SKELETONS["rendered"], changes), 1]
    assert (kept.max(1) == 180).all()
    assert (kept.min(1).min(), kept.min(1).max()) == pytest.approx((-110, 5), abs=3)


@pytest.mark.parametrize(("size", "focal"), [((640, 480), 588), ((240, 424), 200)])
def test_segmentation_and_shrinking_keep_points_where_they_are(size, focal):
    camera = Camera(*size, focal, focal * 1.02, size[0] / 2 + 7, size[1] / 2 - 4)
    centre = np.array([90.0, -60, 500])
    rays = camera.rays(np.stack(np.meshgrid(*map(np.arange, size)), -1).astype(float))
    along = rays @ centre
    inside = along**2 - centre @ centre + 60**2
    depth = np.where(inside > 0, (along - np.sqrt(inside.clip(0))) * rays[..., 2], 900)  # A ball before a wall.
    points, area = points_near(depth, camera, centre)
    assert np.allclose(np.linalg.norm(points - centre, axis=1), 60)
    assert len(points) * area == pytest.approx(np.pi * 60**2, rel=0.1)
    assert len(np.unique(sample(points), axis=0)) == 1024
    assert np.abs(np.linalg.norm(points_near(*shrink(depth, camera), centre)[0] - centre, axis=1) - 60).max() < 2


def test_the_detectors_targets_read_back_and_folding_changes_nothing():
    torch.manual_seed(0)
    joints = 30 + 20 * torch.rand(3, 21, 2)
    joints[2] = torch.nan
    found, confidence = read_maps(target_maps(joints, 24).logit(1e-6))
    assert (found - joints)[:2].abs().max() < 1
    assert confidence[2] < 0.01 < 0.7 < confidence[0]

    detector, scenes = Hourglass(4), 400 + 900 * torch.rand(24, 96, 96)
    for module in detector.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    trained = detector(scenes)
    assert (detector.eval()(scenes) - trained).abs().max() < 0.1 * trained.std()
