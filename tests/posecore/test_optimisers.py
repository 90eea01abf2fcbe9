import pytest
import torch

from posecore.compute import devices
from posecore.training.optimisers import Muon


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(True, 1e-6), (False, 0.05)])
def test_muon_agrees_with_pytorchs_and_continues_its_state(shape, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr(devices, "has_cpu_bfloat16", lambda: bfloat16)
    torch.manual_seed(0)
    theirs, ours = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    reference = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
    theirs.grad = torch.randn(shape)
    reference.step()
    muon = Muon([{"params": [ours], "lr": 0.1}], 0.3)
    ours.data.copy_(theirs)
    muon.state[ours] = {name: values.clone() for name, values in reference.state[theirs].items()}
    for _ in range(4):
        theirs.grad = ours.grad = torch.randn(shape)
        reference.step()
        muon.step()
    assert (ours - theirs).norm() < tolerance * theirs.norm()


def test_muon_multiplies_in_single_precision_where_bfloat16_is_emulated(monkeypatch):
    monkeypatch.setattr(devices, "has_cpu_bfloat16", lambda: False)
    weight = torch.zeros(8, 8, requires_grad=True)
    weight.grad = torch.eye(8)
    with torch.profiler.profile(record_shapes=True) as profile:
        Muon([{"params": [weight], "lr": 1.0}], 0.0).step()
    assert {event.input_dtypes[0] for event in profile.events() if event.name == "aten::addmm"} == {"float"}
