"""One offscreen OpenGL 3.3 context per process, from EGL or from a hidden GLFW window."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from posecore.errors import PosewrightError, require
from render.gl import egl_backend, glfw_backend
from render.gl.backend import Backend, UnavailableError, is_software, local_rank

BACKEND_VARIABLE = "POSEWRIGHT_GL"
INSTALL_MESA = "sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"


class Context:
    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu
        self._backend, self.software = _best_backend(gpu)
        self.name = self._backend.name
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._depth = 0
        self._garbage: list[Callable[[], object]] = []
        if self.name == "egl":
            os.environ["PYOPENGL_PLATFORM"] = "egl"  # Read when PyOpenGL is first imported.
        try:
            self.gl: Any = importlib.import_module("OpenGL.GL")
        except ImportError as error:
            raise _unavailable(f"PyOpenGL: {error}") from error
        with self.current() as gl:
            self.renderer: str = gl.glGetString(gl.GL_RENDERER).decode()
            self.version: str = gl.glGetString(gl.GL_VERSION).decode()
            self.max_side = int(gl.glGetIntegerv(gl.GL_MAX_TEXTURE_SIZE))
            gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 1)
            gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)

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
    """The process's context. `gpu` is a CUDA index; None takes the launcher's local rank, the first GPU, or the CPU."""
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
    forced = os.environ.get(BACKEND_VARIABLE)
    if forced:
        require(forced in ("egl", "glfw"), f"{BACKEND_VARIABLE} is {forced!r}. Set it to egl or glfw, or unset it.")
        require(gpu is None or forced == "egl", f"Only EGL can choose a GPU. Unset {BACKEND_VARIABLE}.")
        return [forced]
    if sys.platform != "linux":
        require(gpu is None, "--gpu needs EGL, which only Linux has. Leave it out.")
        return ["glfw"]
    if gpu is not None or not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return ["egl"]
    # A window cannot choose its card, so all the jobs of a launcher would share the display's.
    return ["glfw", "egl"] if local_rank() is None else ["egl", "glfw"]


def _best_backend(gpu: int | None) -> tuple[Backend, bool]:
    """The first that draws on a card, or else the first that works, and whether it draws on the CPU.

    A display may have no card although the machine has one, as under Xvfb or VNC.
    """
    on_cpu: Backend | None = None
    reasons = []
    for name in backend_order(gpu):
        try:
            offered = egl_backend.backends(gpu, on_cpu is not None) if name == "egl" else [glfw_backend.create()]
            for backend in offered:
                if not is_software(backend):
                    return backend, False
                if on_cpu is None:
                    on_cpu = backend
                    break
        except UnavailableError as error:
            reasons.append(f"{name.upper()}: {error}")
    if on_cpu is not None:
        return on_cpu, True
    raise _unavailable("; ".join(reasons))


def _unavailable(reason: str) -> PosewrightError:
    remedy = f"On Debian or Ubuntu, run: {INSTALL_MESA}" if sys.platform == "linux" else "Update the graphics driver."
    return PosewrightError(f"OpenGL 3.3 is not available ({reason}). {remedy}")
