"""What a whole frame is drawn into, beyond plain targets. The caller holds the context."""

import ctypes

import numpy as np

from render.gl.context import Context
from render.gl.objects import create


class ShadowMap:
    """A square of depths that a shader compares with. Nothing outside of it casts a shadow."""

    def __init__(self, context: Context, side: int) -> None:
        self._gl = gl = context.gl
        self.side = side
        self._texture = create(self, context, "Textures")
        self.bind_as_source(0)
        flat = gl.GL_TEXTURE_2D
        gl.glTexImage2D(flat, 0, gl.GL_DEPTH_COMPONENT32F, side, side, 0, gl.GL_DEPTH_COMPONENT, gl.GL_FLOAT, None)
        for name, value in (
            (gl.GL_TEXTURE_MIN_FILTER, gl.GL_LINEAR),
            (gl.GL_TEXTURE_MAG_FILTER, gl.GL_LINEAR),
            (gl.GL_TEXTURE_WRAP_S, gl.GL_CLAMP_TO_EDGE),
            (gl.GL_TEXTURE_WRAP_T, gl.GL_CLAMP_TO_EDGE),
            (gl.GL_TEXTURE_COMPARE_MODE, gl.GL_COMPARE_REF_TO_TEXTURE),
        ):
            gl.glTexParameteri(flat, name, value)
        self._name = create(self, context, "Framebuffers")
        self.bind()
        gl.glFramebufferTexture2D(gl.GL_FRAMEBUFFER, gl.GL_DEPTH_ATTACHMENT, flat, self._texture, 0)
        gl.glDrawBuffer(gl.GL_NONE)
        gl.glReadBuffer(gl.GL_NONE)

    def bind(self) -> None:
        self._gl.glBindFramebuffer(self._gl.GL_FRAMEBUFFER, self._name)
        self._gl.glViewport(0, 0, self.side, self.side)

    def bind_as_source(self, unit: int) -> None:
        self._gl.glActiveTexture(self._gl.GL_TEXTURE0 + unit)
        self._gl.glBindTexture(self._gl.GL_TEXTURE_2D, self._texture)


def read_corner(context: Context, width: int, height: int, *, depth: bool = False) -> np.ndarray:
    """The first rows and columns of the bound target: its one channel of bytes, or its depth buffer."""
    from OpenGL.raw.GL.VERSION.GL_1_0 import glReadPixels

    gl = context.gl
    values = np.empty((height, width), np.float32 if depth else np.uint8)
    layout = (gl.GL_DEPTH_COMPONENT, gl.GL_FLOAT) if depth else (gl.GL_RED, gl.GL_UNSIGNED_BYTE)
    glReadPixels(0, 0, width, height, *layout, ctypes.c_void_p(values.ctypes.data))
    return values
