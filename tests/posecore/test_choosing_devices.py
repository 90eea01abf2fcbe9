"""Cards that this machine lacks are stood in for by what PyTorch would say of them."""

import pytest
import torch

from capsnet import PoseEstimator, TrainConfig, TrainedCapsNet
from handpose import HandEstimator
from posecore import PosewrightError
from posecore.compute.devices import choose_device
from posecore.compute.gpus import runs_on
from posecore.training.launch import chosen_devices
from support import refusal, run_json

PYPI_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
PASCAL, VOLTA, ADA = (6, 1), (7, 0), (8, 9)


@pytest.fixture
def cards(monkeypatch):
    present = []
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: len(present),
        "current_device": lambda: 0,
        "get_device_name": lambda index: f"Card {index}",
        "get_device_capability": lambda device: present[device if isinstance(device, int) else device.index],
        "get_arch_list": lambda: PYPI_BUILD,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return present


@pytest.mark.parametrize(
    ("architecture", "card", "runs"),
    [
        ("sm_75", VOLTA, False),
        ("sm_60", PASCAL, True),
        ("sm_86", ADA, True),
        ("sm_86", (9, 0), False),
        ("sm_100", (10, 3), True),
        ("sm_100a", (10, 3), False),
        ("compute_90", (12, 0), True),
        ("compute_90a", (12, 0), False),
        ("gfx942", (9, 4), True),
    ],
)
def test_which_code_runs_on_which_card(architecture, card, runs):
    assert runs_on(architecture, card) == runs


@pytest.mark.parametrize("card", [PASCAL, VOLTA])
def test_a_card_without_kernels_gives_way_to_the_cpu_and_the_wheel_is_named(card, cards, capsys):
    cards.append(card)
    assert chosen_devices(TrainConfig()) == [torch.device("cpu")]
    assert "cu126" in capsys.readouterr().err
    assert TrainedCapsNet("bracket").device.type == "cpu"
    assert "cu126" in refusal(capsys, "train-capsnet", "--gpus", 0)
    assert "cu126" in refusal(capsys, "evaluate", "--run", "bracket", "--device", "cuda")
    report = run_json(capsys, "doctor")
    assert report["training_device"] == "cpu"
    assert any("cu126" in advice for advice in report["advice"])


def test_the_first_card_that_works_is_taken(cards, monkeypatch):
    cards += [PASCAL, ADA, ADA]
    assert choose_device(None) == choose_device("1") == torch.device("cuda:1")
    assert chosen_devices(TrainConfig(device="cpu")) == [torch.device("cpu")]
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": ""}.items():
        monkeypatch.setenv(name, str(value))
    assert [device.index for device in chosen_devices(TrainConfig())] == [1, 2]


@pytest.mark.parametrize(
    "line",
    [
        "demo",
        "train-capsnet",
        "train-handpose",
        "evaluate --run bracket",
        "reconstruct --run bracket",
        "predict a.png --run bracket",
        "evaluate-hand --data hands",
        "predict-hand a.png",
    ],
)
def test_every_command_that_runs_a_network_takes_a_device(line, capsys, tmp_path):
    (tmp_path / "a.png").touch()
    assert "There is no GPU 77" in refusal(capsys, *line.split(), "--device", "cuda:77")
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


@pytest.mark.parametrize("device", ["gpu", "cuda:77", "meta", "cuda:-1", 1.5])
def test_estimators_check_their_device(device):
    for make in (TrainedCapsNet, PoseEstimator):
        with pytest.raises(PosewrightError, match=r"--device|GPU"):
            make("bracket", device)
    with pytest.raises(PosewrightError, match=r"--device|GPU"):
        HandEstimator(device=device)
