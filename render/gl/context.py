"""One offscreen OpenGL 3.3 context per process: EGL without a display, a hidden GLFW window with one."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from posecore.errors import PosewrightError, require

BACKEND_VARIABLE = "POSEWRIGHT_GL"
INSTALL_MESA = "sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "software")


class UnavailableError(Exception):
    """Why a back end cannot make a context here."""


class Backend(Protocol):
    def bind(self, current: bool) -> None: ...


class Context:
    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu
        self.name, self._backend = _first_working(gpu)
        self._process, self._lock, self._depth = os.getpid(), threading.RLock(), 0
        self._garbage: list[Callable[[], object]] = []
        self.gl: Any = importlib.import_module("OpenGL.GL")
        with self.current() as gl:
            self.renderer: str = gl.glGetString(gl.GL_RENDERER).decode()
            self.version: str = gl.glGetString(gl.GL_VERSION).decode()
            self.max_side = int(gl.glGetIntegerv(gl.GL_MAX_TEXTURE_SIZE))
            gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 1)
            gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        self.software = any(word in self.renderer.lower() for word in _SOFTWARE_RENDERERS)

    @contextmanager
    def current(self) -> Iterator[Any]:
        """Hold the context in this thread, and give the OpenGL module."""
        require(
            os.getpid() == self._process,
            "OpenGL cannot be used in a process forked from one that has used it. Start workers with 'spawn', "
            "for example DataLoader(..., multiprocessing_context='spawn').",
        )
        with self._lock:
            if not self._depth:
                self._backend.bind(True)
            self._depth += 1
            try:
                while self._garbage:
                    self._garbage.pop()()
                yield self.gl
            finally:
                self._depth -= 1
                if not self._depth:
                    self._backend.bind(False)

    def delete_later(self, delete: Callable[[], object]) -> None:
        """Finalisers run in any thread, so they leave the deleting to the next user of the context."""
        self._garbage.append(delete)


_shared: Context | None = None
_creation = threading.Lock()


def shared_context(gpu: int | None = None) -> Context:
    """The process's context. `gpu` is a CUDA index; None takes the first GPU, or else the CPU."""
    global _shared
    with _creation:
        if _shared is None:
            _shared = Context(gpu)
    require(
        gpu in (None, _shared.gpu),
        f"This process already renders with {_shared.renderer}. Use a process of its own for GPU {gpu}.",
    )
    return _shared


def backend_order(gpu: int | None) -> list[str]:
    if forced := os.environ.get(BACKEND_VARIABLE):
        require(forced in ("egl", "glfw"), f"{BACKEND_VARIABLE} is {forced!r}. Set it to egl or glfw, or unset it.")
        require(gpu is None or forced == "egl", f"Only EGL can choose a GPU. Unset {BACKEND_VARIABLE}.")
        return [forced]
    if sys.platform != "linux":
        require(gpu is None, "--gpu needs EGL, which only Linux has. Leave it out.")
        return ["glfw"]
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return ["glfw", "egl"] if display and gpu is None else ["egl"]


def _first_working(gpu: int | None) -> tuple[str, Backend]:
    reasons = []
    for name in backend_order(gpu):
        try:
            return name, importlib.import_module(f"render.gl.{name}_backend").create(gpu)
        except UnavailableError as error:
            reasons.append(f"{name.upper()}: {error}")
    remedy = f"On Debian or Ubuntu, run: {INSTALL_MESA}" if sys.platform == "linux" else "Update the graphics driver."
    raise PosewrightError(f"OpenGL 3.3 is not available ({'; '.join(reasons)}). {remedy}")
