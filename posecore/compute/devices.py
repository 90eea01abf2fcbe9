"""Choosing a device, and the precision to compute in on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from posecore.compute.gpus import gpu_names, gpu_problems, require_gpus, usable_gpus
from posecore.config import Precision
from posecore.errors import PosewrightError, require
from posecore.io.console import say

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def default_device() -> torch.device:
    """The first GPU that PyTorch can run on, or else the CPU."""
    gpus = usable_gpus()
    return torch.device("cuda", gpus[0]) if gpus else torch.device("cpu")


def choose_device(name: str | int | torch.device | None) -> torch.device:
    """The device that the user named, if it is there and works. None and "auto" take the best."""
    if name is None or name == "auto":
        device = default_device()
        if device.type == "cpu":
            for problem in gpu_problems():
                say(f"{problem} The CPU is used instead.")
        return device
    try:
        device = torch.device(f"cuda:{name}" if str(name).isdecimal() else name)
    except (RuntimeError, TypeError):
        raise PosewrightError(f"--device is auto, cpu, cuda or cuda:N, not {name!r}.") from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type == "cuda":
        index = device.index
        if index is None:
            index = torch.cuda.current_device() if torch.cuda.is_available() else 0
        require_gpus([index], "--device")
        return torch.device("cuda", index)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    require(
        accelerator is not None and accelerator.type == device.type,
        f"PyTorch finds no {device.type} device here. --device is auto, cpu, cuda or cuda:N.",
    )
    return device


def free_memory(device: torch.device) -> int:
    """In bytes. A CPU has none of its own to copy data to."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def has_cpu_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    held_to_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"  # By ATEN_CPU_CAPABILITY.
    return bool(features.get("avx512_bf16") or features.get("amx_bf16")) and not held_to_avx2


@cache
def has_onednn_kernels() -> bool:
    """Whether the fused operators that torch.compile uses on such a CPU are there to be called directly."""
    names = "_linear_pointwise", "_reorder_linear_weight", "_convolution_pointwise", "_reorder_convolution_weight"
    return has_cpu_bfloat16() and all(hasattr(torch.ops.mkldnn, name) for name in names)


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Half precision only where the hardware multiplies it: emulated, it is slower than single."""
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if has_cpu_bfloat16() else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)


@contextmanager
def without_autocast(device: torch.device, otherwise: torch.dtype = torch.float32) -> Iterator[torch.dtype]:
    """Switch autocast off, and give the type that it would have used for products."""
    dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else otherwise
    with torch.autocast(device.type, enabled=False):
        yield dtype


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN convolves float32 with 10 bits of mantissa, too few for a pose. Also works as a decorator."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


@contextmanager
def timed_convolutions() -> Iterator[None]:
    """Let cuDNN time its methods for each new shape, which pays when shapes repeat."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def describe_devices() -> dict[str, object]:
    device = default_device()
    return {
        "torch": torch.__version__,
        "gpus": gpu_names(),
        "training_device": str(device),
        "training_precision": str(compute_dtype("auto", device)).removeprefix("torch."),
    }
