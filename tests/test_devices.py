"""What a GPU needs of the code, checked without one. Tests marked `gpu` check it on one."""

import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from capsnet import TrainConfig
from capsnet.network import spectral
from handpose import RenderHandsConfig, TrainHandConfig, render_hands
from handpose.commands.train import choose_settings, make_objective
from handpose.estimator import build_network
from posecore import Store
from posecore.config import Recipe
from posecore.data import loader
from posecore.data.loader import Loader
from posecore.training.gradients import Gradients, RecordedGradients
from posecore.training.launch import World
from posecore.training.trainer import Trainer
from render import Renderer
from render.gl import rasteriser
from render.gl.context import shared_context
from support import render, rotations
from training_support import objective_for

CPU = torch.device("cpu")
KINDS = ["paper", "spectral", "deep", "cnn", "classifier", "stacks", "regressor", "detector"]
WAITING = ("linalg_eigh", "linalg_svd", "nonzero", "bincount", "unique", "embedding_bag", "_local_scalar", "lift_fresh")


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    render_hands(RenderHandsConfig(folder / "hands", 40))
    return render(folder / "objects", count=70, size=28, color=True, randomize=True), Store(folder / "hands")


def objective_of(kind, stores, monkeypatch):
    """With its training columns."""
    torch.manual_seed(0)
    if kind in ("stacks", "regressor", "detector"):
        settings = choose_settings(TrainHandConfig(), stores[1].manifest)
        return make_objective(kind, build_network(settings), settings), stores[1].split("train")
    monkeypatch.setattr(spectral, "LEAST_BATCH", 1)
    monkeypatch.setattr(spectral, "fastest", lambda *_: "spectral" if kind == "spectral" else "direct")
    preset = {"deep": "deep", "cnn": "cnn", "classifier": "sabour"}.get(kind, "default")
    return objective_for(stores[0], channels=16, preset=preset), stores[0].split("train")


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert not any(name in str(operator) for name in WAITING), operator
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        assert all(each.is_meta or not each.ndim for each in tensors), operator
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_neither_waits_for_the_device_nor_copies_to_it(kind, stores, monkeypatch):
    """The meta device computes nothing, so it fails on whatever needs a value."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    objective, columns = objective_of(kind, stores, monkeypatch)
    arrays = {name: column[:4] for name, column in columns.items()} | objective.draw_augmentation(
        np.random.default_rng(0), 4
    )
    batch = {name: torch.from_numpy(values).to("meta") for name, values in arrays.items()}
    objective.to("meta")(batch)  # What is made once is made here.
    with OnlyOnTheDevice():
        objective(batch)["loss"].sum().backward()
    assert all(parameter.grad.is_meta for parameter in objective.network.parameters())


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: a replay runs the recorded operators on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.calls.append((operator, arguments, options or {}, operator(*arguments, **options or {})))
        return self.calls[-1][-1]

    @torch.no_grad()
    def replay(self):
        for operator, arguments, options, results in self.calls:
            for old, new in zip(tree_leaves(results), tree_leaves(operator(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


def losses_of(objective, columns, device, gradients):
    trainer = Trainer(objective, Recipe(1, 8, 1e-3), TrainConfig(precision="fp32"), World(device))
    trainer._gradients = gradients(trainer._differentiate, trainer._parameters)
    data = Loader(columns, device)
    data.keep_on_device()
    losses = [trainer.step(trainer.next_batch(data), 1e-3)["loss"].mean().item() for _ in range(8)]
    assert gradients is Gradients or trainer._gradients._recording
    return losses


@pytest.fixture
def cuda(monkeypatch):
    """Stand-ins for streams and graphs. `current` is the stream in use."""

    class Stream:
        def wait_stream(self, other):
            pass

    state = SimpleNamespace(current=Stream())

    @contextmanager
    def stream(chosen):
        before, state.current = state.current, chosen
        try:
            yield
        finally:
            state.current = before

    stand_ins = {"Stream": Stream, "current_stream": lambda: state.current, "stream": stream, "CUDAGraph": Tape}
    for name, stand_in in (stand_ins | {"synchronize": lambda: None, "graph": lambda tape, **_: tape}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return state


def after_five_steps():
    weight = torch.nn.Parameter(torch.ones(()))

    def run(batch):
        (loss := weight * batch["x"]).sum().backward()
        return {"loss": loss}

    gradients = RecordedGradients(run, [weight])
    for _ in range(5):
        gradients({"x": torch.full((1,), 2.0)})
    return gradients, weight


def test_forgetting_frees_the_graph_and_its_gradients_at_once(cuda):
    gradients, weight = after_five_steps()
    recording = weakref.ref(gradients._recording)
    gradients.forget()
    assert (recording(), weight.grad) == (None, None)


def test_a_trainer_is_in_no_cycle_that_would_keep_its_graph(stores, monkeypatch):
    objective, _ = objective_of("detector", stores, monkeypatch)
    Trainer(objective, Recipe(1, 8, 1e-3), TrainConfig(), World(CPU))  # The first one's imports keep its frames.
    gradients = weakref.ref(Trainer(objective, Recipe(1, 8, 1e-3), TrainConfig(), World(CPU))._gradients)
    assert gradients() is None


def test_a_failed_capture_names_its_cause_and_leaves_the_stream(cuda, monkeypatch, capsys):
    @contextmanager
    def broken(graph, stream, **_):
        """As in PyTorch, ending the capture raises before the stream is put back."""
        cuda.current = stream
        try:
            raise RuntimeError("operation not permitted when stream is capturing")
            yield
        finally:
            raise RuntimeError("operation failed due to a previous error during capture")

    monkeypatch.setattr(torch.cuda, "graph", broken)
    default = cuda.current
    _, weight = after_five_steps()
    assert (cuda.current, weight.grad) == (default, 2)
    assert "not permitted" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["deep", "detector"])
def test_a_recorded_step_trains_as_a_plain_one(kind, stores, cuda, monkeypatch):
    plain, recorded = (
        losses_of(*objective_of(kind, stores, monkeypatch), CPU, way) for way in (Gradients, RecordedGradients)
    )
    assert recorded == pytest.approx(plain, rel=1e-4)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", KINDS)
def test_a_cuda_graph_trains_as_the_cpu_does(kind, stores, monkeypatch):
    on_cpu = losses_of(*objective_of(kind, stores, monkeypatch), CPU, Gradients)
    on_gpu = losses_of(*objective_of(kind, stores, monkeypatch), torch.device("cuda:0"), RecordedGradients)
    assert on_gpu == pytest.approx(on_cpu, rel=0.05)


@pytest.mark.parametrize("which", [0, 1])
def test_resident_data_give_the_same_batches(stores, which, monkeypatch):
    monkeypatch.setattr(loader, "free_memory", lambda _: 2**40)
    monkeypatch.setattr("posecore.data.store.BLOCK_BYTES", 20_000)
    plain, resident = (Loader(stores[which].split("train"), CPU, np.arange(3, 30)) for _ in range(2))
    resident.keep_on_device()
    assert resident._resident
    torch.testing.assert_close(*(each.take(np.array([5, 0, 26, 5])) for each in (resident, plain)), equal_nan=True)


@pytest.mark.gpu
def test_overlapped_read_back_gives_the_same_pixels(monkeypatch):
    renderer, drawn = Renderer("bracket", (30, 22), color=True), []
    monkeypatch.setattr(rasteriser, "HARDWARE_ATLAS_SIDE", 128)
    for software in (True, False):
        monkeypatch.setattr(shared_context(), "software", software)
        drawn.append(renderer.render(rotations(75), layers="depth"))
    assert np.abs(drawn[0]["image"] - drawn[1]["image"].astype(int)).mean() < 0.05
    assert np.isclose(drawn[0]["depth"], drawn[1]["depth"], rtol=1e-3).mean() > 0.999


def test_the_faster_way_is_chosen_and_remembered(monkeypatch):
    import time

    from posecore.compute import autotune

    slow, quick = lambda: time.sleep(0.02), lambda: None
    assert autotune.fastest("a job", {"slow": slow, "quick": quick}, CPU) == "quick"
    monkeypatch.setattr(autotune, "_chosen", {})
    assert autotune.fastest("a job", {"slow": quick, "quick": slow}, CPU) == "quick"
    assert autotune.fastest("another job", {"slow": quick, "quick": slow}, CPU) == "slow"
