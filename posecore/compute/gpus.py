"""Which GPUs there are, and whether this build of PyTorch can run on them."""

import re

import torch

from posecore.errors import require

Capability = tuple[int, int]
"""CUDA's compute capability: (7, 0) is Volta."""

OLDEST_OF_CUDA_12, OLDEST_OF_CUDA_13 = (5, 0), (7, 5)


def gpu_names() -> list[str]:
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def runs_on(architecture: str, card: Capability) -> bool:
    """Whether code for an entry of `torch.cuda.get_arch_list()`, such as sm_86 or compute_120, runs on the card."""
    parts = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", architecture)
    if parts is None:  # AMD's cards have other names, and their own rules.
        return True
    form, number, suffix = parts.groups()
    built_for = divmod(int(number), 10)
    if suffix == "a":
        return card == built_for
    if form == "compute" and not suffix:  # The driver compiles this for any later card.
        return card >= built_for
    return card >= built_for and card[0] == built_for[0]


def missing_kernels(index: int) -> str | None:
    """Why PyTorch cannot use a GPU that it sees, and the remedy. `torch.cuda.is_available()` does not ask this."""
    card = torch.cuda.get_device_capability(index)
    architectures = torch.cuda.get_arch_list()
    if not architectures or any(runs_on(architecture, card) for architecture in architectures):
        return None
    problem = (
        f"PyTorch {torch.__version__} has no kernels for GPU {index} "
        f"({torch.cuda.get_device_name(index)}, compute capability {card[0]}.{card[1]})."
    )
    if card < OLDEST_OF_CUDA_12:
        return f"{problem} No current build has."
    wheel = "12.6 (cu126)" if card < OLDEST_OF_CUDA_13 else "13.0 (cu130) or later"
    return f"{problem} Install its wheel for CUDA {wheel} from pytorch.org."


def usable_gpus() -> list[int]:
    if not torch.cuda.is_available():
        return []
    return [index for index in range(torch.cuda.device_count()) if not missing_kernels(index)]


def gpu_problems() -> list[str]:
    """One for each GPU that PyTorch sees and cannot use."""
    if not torch.cuda.is_available():
        return []
    return [problem for problem in map(missing_kernels, range(torch.cuda.device_count())) if problem]


def require_gpus(indices: list[int], option: str) -> None:
    """`option` is the one that asked for them."""
    names = gpu_names() if torch.cuda.is_available() else []
    if names:
        remedy = f"The GPUs here are {', '.join(f'{index} ({name})' for index, name in enumerate(names))}."
    else:
        build = "" if torch.version.cuda else " (this PyTorch is built without CUDA)"
        remedy = f"PyTorch finds no GPU{build}. Leave {option} out to use the CPU."
    for index in indices:
        require(0 <= index < len(names), f"There is no GPU {index}. {remedy}")
        problem = missing_kernels(index)
        require(problem is None, f"{problem} Or leave {option} out.")
