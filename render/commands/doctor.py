"""The `doctor` command."""

import platform
import shutil

import numpy as np

from posecore.compute.workers import usable_cores
from posecore.errors import PosewrightError
from posecore.io.files import Json
from render.config import DoctorConfig
from render.gl.context import shared_context
from render.meshes.loading import bundled_models
from render.renderer import Renderer


def doctor(config: DoctorConfig) -> Json:
    """`problems` lists what stops a command from working, and `advice` what slows one down, each with its fix."""
    result: Json = {"python": platform.python_version(), "cores": usable_cores()}
    problems, advice = [], []
    nvidia = shutil.which("nvidia-smi") is not None
    try:
        context = shared_context()
        result["opengl"] = {"backend": context.name, "renderer": context.renderer, "version": context.version}
        if not Renderer(bundled_models()["bracket"], exact=True).render(np.eye(3))["image"].any():
            problems.append("OpenGL drew an empty test image. Update the graphics driver.")
        if nvidia and context.software:
            advice.append(
                "There is an NVIDIA driver, but OpenGL runs on the CPU. Install the driver's EGL library "
                "(libnvidia-gl or libegl-nvidia0); in a container, set NVIDIA_DRIVER_CAPABILITIES=all."
            )
    except PosewrightError as error:
        result["opengl"] = None
        problems.append(f"{error} Training and evaluation work without it.")
    try:
        from posecore.compute.devices import describe_devices
        from posecore.compute.gpus import gpu_problems
    except (ImportError, OSError) as error:
        problems.append(f"PyTorch does not load ({error}). Install it again: pip install --force-reinstall torch")
    else:
        result |= describe_devices()
        advice += gpu_problems()
        if nvidia and not result["gpus"]:
            advice.append("There is an NVIDIA driver, but PyTorch sees no GPU. Install a CUDA build from pytorch.org.")
    return result | {"problems": problems, "advice": advice}
