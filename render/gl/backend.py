"""What EGL and GLFW have in common."""

import ctypes
import os
import sys
from typing import Protocol

_GL_RENDERER = 0x1F01
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "software")
if sys.platform == "win32":
    _FUNCTION_TYPE = ctypes.WINFUNCTYPE
else:
    _FUNCTION_TYPE = ctypes.CFUNCTYPE


class UnavailableError(Exception):
    """Why a back end cannot make a context here."""


class Backend(Protocol):
    name: str

    def bind(self, current: bool) -> None: ...

    def address(self, function: str) -> int: ...


def is_software(backend: Backend) -> bool:
    """Whether it draws on the CPU. This is asked before PyOpenGL is imported."""
    backend.bind(True)
    renderer = _FUNCTION_TYPE(ctypes.c_char_p, ctypes.c_uint)(backend.address("glGetString"))(_GL_RENDERER) or b""
    backend.bind(False)
    return any(word in renderer.decode().lower() for word in _SOFTWARE_RENDERERS)


def local_rank() -> int | None:
    """This job's number among those that torchrun or srun started on this machine."""
    for name in ("LOCAL_RANK", "SLURM_LOCALID"):
        if os.environ.get(name, "").isdecimal():
            return int(os.environ[name])
    return None
