"""A context that belongs to a hidden window."""

import warnings
from dataclasses import dataclass
from typing import Any

from render.gl.backend import UnavailableError


@dataclass
class GlfwBackend:
    glfw: Any
    window: Any
    name = "glfw"

    def bind(self, current: bool) -> None:
        self.glfw.make_context_current(self.window if current else None)

    def address(self, function: str) -> int:
        return int(self.glfw.get_proc_address(function))


def create() -> GlfwBackend:
    try:
        import glfw
    except ImportError as error:
        raise UnavailableError(error) from error
    with warnings.catch_warnings(record=True) as complaints:  # This is how the library reports errors.
        warnings.simplefilter("always")
        window = None
        if glfw.init():
            glfw.window_hint(glfw.VISIBLE, glfw.FALSE)
            glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
            glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
            glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, glfw.TRUE)  # macOS offers 3.3 only so.
            window = glfw.create_window(16, 16, "Posewright", None, None)
    if not window:
        raise UnavailableError(complaints[-1].message if complaints else "no window could be made")
    return GlfwBackend(glfw, window)
