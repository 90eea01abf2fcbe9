"""What hardware there is, and how to use it well."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from posecore.config import Precision
from posecore.errors import require

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def gpu_names() -> list[str]:
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def require_gpus(indices: list[int]) -> None:
    names = gpu_names()
    present = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
    build = "" if torch.version.cuda else " (this PyTorch is built without CUDA)"
    remedy = (
        f"The GPUs here are {present}." if names else f"PyTorch finds no GPU{build}. Leave --gpus out to use the CPU."
    )
    for index in indices:
        require(0 <= index < len(names), f"There is no GPU {index}. {remedy}")


def default_device() -> torch.device:
    return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def free_memory(device: torch.device) -> int:
    """In bytes. A CPU has none of its own to copy data to."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def has_cpu_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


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


def keep_freed_memory(*, everything: bool = False) -> None:
    """Have glibc reuse large blocks. Otherwise each step faults its temporaries in again, at half the speed.

    This holds for the whole process, so only long jobs keep `everything`; otherwise it is up to 128 MB.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(*((_M_MMAP_MAX, 0) if everything else (_M_MMAP_THRESHOLD, 2**25)))
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1 if everything else 2**27)


def describe_devices() -> dict[str, object]:
    device = default_device()
    return {
        "torch": torch.__version__,
        "gpus": gpu_names(),
        "training_device": str(device),
        "training_precision": str(compute_dtype("auto", device)).removeprefix("torch."),
    }
