"""A context with no window and no display server.

EGL is called through ctypes. PyOpenGL commits to one window system when it is imported, and whether that is to be EGL
is known only once its devices have been seen.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from posecore.errors import require
from render.gl.backend import UnavailableError, local_rank

# From EGL/egl.h and EGL/eglext.h.
PLATFORM_DEVICE, PLATFORM_SURFACELESS, CUDA_DEVICE = 0x313F, 0x31DD, 0x323A
NONE, EXTENSIONS, OPENGL_API = 0x3038, 0x3055, 0x30A2
SURFACE_TYPE, PBUFFER_BIT, RENDERABLE_TYPE, OPENGL_BIT = 0x3033, 0x1, 0x3040, 0x8
MAJOR_VERSION, MINOR_VERSION, PROFILE_MASK, CORE_PROFILE_BIT = 0x3098, 0x30FB, 0x30FD, 0x1
_MAX_DEVICES = 64
_POINTER, _INT, _UINT = ctypes.c_void_p, ctypes.c_int32, ctypes.c_uint
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "eglQueryDevicesEXT": (_UINT, _INT, _POINTER, _POINTER),
    "eglQueryDeviceStringEXT": (ctypes.c_char_p, _POINTER, _INT),
    "eglQueryDeviceAttribEXT": (_UINT, _POINTER, _INT, _POINTER),
    "eglGetPlatformDisplayEXT": (_POINTER, _UINT, _POINTER, _POINTER),
    "eglInitialize": (_UINT, _POINTER, _POINTER, _POINTER),
    "eglBindAPI": (_UINT, _UINT),
    "eglChooseConfig": (_UINT, _POINTER, _POINTER, _POINTER, _INT, _POINTER),
    "eglCreateContext": (_POINTER, _POINTER, _POINTER, _POINTER, _POINTER),
    "eglMakeCurrent": (_UINT, _POINTER, _POINTER, _POINTER, _POINTER),
}
"""Each function's result, then its arguments."""


class Egl:
    """The functions of `_SIGNATURES`, as attributes."""

    def __init__(self) -> None:
        try:
            self._look_up = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
        except OSError as failure:
            raise UnavailableError(f"its library did not load: {failure}") from failure
        self._look_up.restype = _POINTER

    def address(self, name: str) -> int:
        address = self._look_up(name.encode())
        if not address:
            raise UnavailableError(f"no installed driver has {name}")
        return int(address)

    def __getattr__(self, name: str) -> Any:
        function = ctypes.CFUNCTYPE(*_SIGNATURES[name])(self.address(name))
        setattr(self, name, function)
        return function


@dataclass(frozen=True)
class Device:
    handle: int | None
    """None stands for Mesa's surfaceless platform, which picks a device itself."""
    software: bool
    cuda_index: int | None


@dataclass
class EglBackend:
    egl: Egl
    display: int
    context: int
    name = "egl"

    def bind(self, current: bool) -> None:
        self.egl.eglBindAPI(OPENGL_API)  # Each thread has its own choice.
        self.egl.eglMakeCurrent(self.display, None, None, self.context if current else None)

    def address(self, function: str) -> int:
        return self.egl.address(function)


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
    other_cards = [device for device in devices if device.cuda_index is None and not device.software]
    return [*_own_first(with_cuda), *_own_first(other_cards), *(device for device in devices if device.software)]


def _own_first(cards: list[Device]) -> list[Device]:
    """The jobs that a launcher starts on one machine take its cards in turn."""
    if not cards:
        return []
    own = (local_rank() or 0) % len(cards)
    return cards[own:] + cards[:own]


def backends(gpu: int | None, cards_only: bool) -> Iterator[EglBackend]:
    """A context on each device that gives one, best first."""
    egl = Egl()
    for device in preferred([*_devices(egl), Device(None, True, None)], gpu):
        if cards_only and device.software:
            return
        backend = _open(egl, device)
        if backend is not None:
            yield backend
    raise UnavailableError("no driver gave a context")


def _devices(egl: Egl) -> list[Device]:
    handles = (_POINTER * _MAX_DEVICES)()
    count = _INT()
    egl.eglQueryDevicesEXT(_MAX_DEVICES, handles, ctypes.byref(count))
    devices = []
    for handle in handles[: count.value]:
        extensions = (egl.eglQueryDeviceStringEXT(handle, EXTENSIONS) or b"").split()
        index = ctypes.c_ssize_t()
        has_cuda = b"EGL_NV_device_cuda" in extensions
        has_cuda = has_cuda and egl.eglQueryDeviceAttribEXT(handle, CUDA_DEVICE, ctypes.byref(index))
        devices.append(Device(handle, b"EGL_MESA_device_software" in extensions, index.value if has_cuda else None))
    return devices


def _attributes(*values: int) -> Any:
    return (_INT * (len(values) + 1))(*values, NONE)


def _open(egl: Egl, device: Device) -> EglBackend | None:
    platform = PLATFORM_SURFACELESS if device.handle is None else PLATFORM_DEVICE
    display = egl.eglGetPlatformDisplayEXT(platform, device.handle, None)
    if not (display and egl.eglInitialize(display, None, None) and egl.eglBindAPI(OPENGL_API)):
        return None
    config = _POINTER()
    count = _INT()
    wanted = _attributes(SURFACE_TYPE, PBUFFER_BIT, RENDERABLE_TYPE, OPENGL_BIT)
    if not (egl.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count)) and count.value):
        return None
    version = _attributes(MAJOR_VERSION, 3, MINOR_VERSION, 3, PROFILE_MASK, CORE_PROFILE_BIT)
    context = egl.eglCreateContext(display, config, None, version)
    return EglBackend(egl, display, context) if context else None
