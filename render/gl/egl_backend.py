"""A context with no window and no display server."""

import ctypes
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from posecore.errors import require
from render.gl.context import UnavailableError

PLATFORM_DEVICE, PLATFORM_SURFACELESS, CUDA_DEVICE = 0x313F, 0x31DD, 0x323A
_MAX_DEVICES = 64


@dataclass(frozen=True)
class Device:
    handle: int | None
    """None stands for Mesa's surfaceless platform, which picks a device itself."""
    software: bool
    cuda_index: int | None


@dataclass
class EglBackend:
    egl: Any
    display: Any
    context: Any

    def bind(self, current: bool) -> None:
        egl = self.egl
        egl.eglBindAPI(egl.EGL_OPENGL_API)  # Each thread has its own choice.
        context = self.context if current else egl.EGL_NO_CONTEXT
        egl.eglMakeCurrent(self.display, egl.EGL_NO_SURFACE, egl.EGL_NO_SURFACE, context)


def preferred(devices: list[Device], gpu: int | None) -> list[Device]:
    """The devices to try, best first. EGL and CUDA number GPUs differently, so EGL's own order says nothing."""
    with_cuda = sorted((d for d in devices if d.cuda_index is not None), key=lambda d: d.cuda_index or 0)
    if gpu is not None:
        present = ", ".join(str(device.cuda_index) for device in with_cuda) or "none"
        matching = [device for device in with_cuda if device.cuda_index == gpu]
        require(
            matching,
            f"There is no GPU {gpu} to render on. EGL has these CUDA devices: {present}. Leave --gpu out; in a "
            "container, also set NVIDIA_DRIVER_CAPABILITIES=all.",
        )
        return matching
    return with_cuda + sorted((d for d in devices if d.cuda_index is None), key=lambda d: d.software)


def create(gpu: int | None) -> EglBackend:
    os.environ["PYOPENGL_PLATFORM"] = "egl"  # Read when PyOpenGL is first imported.
    try:
        from OpenGL import EGL, error

        devices = _devices(EGL)
    except (ImportError, AttributeError, OSError) as failure:
        raise UnavailableError(f"its library did not load: {failure}") from failure
    for device in preferred([*devices, Device(None, True, None)], gpu):
        with suppress(error.Error, UnavailableError):
            return _open(EGL, device)
    raise UnavailableError("no driver gave a context")


def _extension(egl: Any, name: str, result: Any, *arguments: Any) -> Any:
    """PyOpenGL looks for extensions on the current display, and there is none yet."""
    address = ctypes.cast(egl.eglGetProcAddress(name.encode()), ctypes.c_void_p).value
    if not address:
        raise UnavailableError(f"no installed driver has {name}")
    return ctypes.CFUNCTYPE(result, *arguments)(address)


def _devices(egl: Any) -> list[Device]:
    pointer, integer, boolean = ctypes.c_void_p, ctypes.c_int32, ctypes.c_uint
    query = _extension(egl, "eglQueryDevicesEXT", boolean, integer, pointer, pointer)
    string = _extension(egl, "eglQueryDeviceStringEXT", ctypes.c_char_p, pointer, integer)
    attribute = _extension(egl, "eglQueryDeviceAttribEXT", boolean, pointer, integer, pointer)
    handles, count = (pointer * _MAX_DEVICES)(), integer()
    query(_MAX_DEVICES, handles, ctypes.byref(count))
    devices = []
    for handle in handles[: count.value]:
        extensions, index = (string(handle, egl.EGL_EXTENSIONS) or b"").split(), ctypes.c_ssize_t()
        has_cuda = b"EGL_NV_device_cuda" in extensions and attribute(handle, CUDA_DEVICE, ctypes.byref(index))
        devices.append(Device(handle, b"EGL_MESA_device_software" in extensions, index.value if has_cuda else None))
    return devices


def _open(egl: Any, device: Device) -> EglBackend:
    def attributes(*values: int) -> Any:
        return (egl.EGLint * (len(values) + 1))(*values, egl.EGL_NONE)

    pointer = ctypes.c_void_p
    get_display = _extension(egl, "eglGetPlatformDisplayEXT", pointer, ctypes.c_uint, pointer, pointer)
    platform = PLATFORM_SURFACELESS if device.handle is None else PLATFORM_DEVICE
    display = ctypes.cast(get_display(platform, device.handle, None), egl.EGLDisplay)
    config, count = egl.EGLConfig(), egl.EGLint()
    wanted = attributes(egl.EGL_SURFACE_TYPE, egl.EGL_PBUFFER_BIT, egl.EGL_RENDERABLE_TYPE, egl.EGL_OPENGL_BIT)
    version = attributes(
        *(egl.EGL_CONTEXT_MAJOR_VERSION, 3, egl.EGL_CONTEXT_MINOR_VERSION, 3),
        *(egl.EGL_CONTEXT_OPENGL_PROFILE_MASK, egl.EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT),
    )
    if not (
        display
        and egl.eglInitialize(display, None, None)
        and egl.eglBindAPI(egl.EGL_OPENGL_API)
        and egl.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        and count.value
        and (context := egl.eglCreateContext(display, config, egl.EGL_NO_CONTEXT, version))
    ):
        raise UnavailableError
    return EglBackend(egl, display, context)
