"""OpenGL objects that free themselves. The caller holds the context."""

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from typing import Any

import numpy as np

from render.gl.context import Context
from render.meshes.mesh import Wrap

FLOAT_BYTES = 4
FIRST_INSTANCE_ATTRIBUTE = 5


def create(owner: object, context: Context, kind: str) -> int:
    name = int(getattr(context.gl, f"glGen{kind}")(1))
    weakref.finalize(owner, context.delete_later, partial(getattr(context.gl, f"glDelete{kind}"), 1, [name]))
    return name


class Program:
    def __init__(self, context: Context, name: str, defines: tuple[str, ...]) -> None:
        self._gl = gl = context.gl
        self._name = gl.glCreateProgram()
        self._locations: dict[str, int] = {}
        source = files("render.gl").joinpath(f"{name}.glsl").read_text()
        for stage in ("VERTEX", "FRAGMENT"):
            shader = gl.glCreateShader(getattr(gl, f"GL_{stage}_SHADER"))
            header = "".join(f"#define {define}\n" for define in (stage, *defines))
            gl.glShaderSource(shader, f"#version 330 core\n{header}{source}")
            gl.glCompileShader(shader)
            if not gl.glGetShaderiv(shader, gl.GL_COMPILE_STATUS):
                raise RuntimeError(f"{name}.glsl: {gl.glGetShaderInfoLog(shader).decode()}")
            gl.glAttachShader(self._name, shader)
            gl.glDeleteShader(shader)
        gl.glLinkProgram(self._name)
        if not gl.glGetProgramiv(self._name, gl.GL_LINK_STATUS):
            raise RuntimeError(f"{name}.glsl: {gl.glGetProgramInfoLog(self._name).decode()}")

    def use(self, **uniforms: int | Sequence[float]) -> None:
        """Integers are texture units; sequences are vectors."""
        gl = self._gl
        gl.glUseProgram(self._name)
        for name, value in uniforms.items():
            if name not in self._locations:
                self._locations[name] = gl.glGetUniformLocation(self._name, name)
            if isinstance(value, int):
                gl.glUniform1i(self._locations[name], value)
            else:
                getattr(gl, f"glUniform{len(value)}f")(self._locations[name], *value)


@cache
def program(context: Context, name: str, *defines: str) -> Program:
    return Program(context, name, defines)


class Texture:
    """Bytes (height, width, 3 or 4), or a stack of such images, with mipmaps."""

    def __init__(
        self, context: Context, pixels: np.ndarray, wraps: tuple[Wrap, Wrap] = (Wrap.REPEAT, Wrap.REPEAT)
    ) -> None:
        self._gl = gl = context.gl
        self._name = create(self, context, "Textures")
        stacked = pixels.ndim == 4
        self._kind = gl.GL_TEXTURE_2D_ARRAY if stacked else gl.GL_TEXTURE_2D
        self.bind(0)
        upload = gl.glTexImage3D if stacked else gl.glTexImage2D
        extent = pixels.shape[-2::-1]
        layout = gl.GL_RGBA if pixels.shape[-1] == 4 else gl.GL_RGB
        upload(self._kind, 0, gl.GL_RGBA8, *extent, 0, layout, gl.GL_UNSIGNED_BYTE, np.ascontiguousarray(pixels))
        gl.glGenerateMipmap(self._kind)
        gl.glTexParameteri(self._kind, gl.GL_TEXTURE_MIN_FILTER, gl.GL_LINEAR_MIPMAP_NEAREST)
        modes = {Wrap.REPEAT: gl.GL_REPEAT, Wrap.CLAMP: gl.GL_CLAMP_TO_EDGE, Wrap.MIRROR: gl.GL_MIRRORED_REPEAT}
        for axis, wrap in zip((gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T), wraps, strict=True):
            gl.glTexParameteri(self._kind, axis, modes[wrap])

    def bind(self, unit: int) -> None:
        self._gl.glActiveTexture(self._gl.GL_TEXTURE0 + unit)
        self._gl.glBindTexture(self._kind, self._name)


@dataclass(frozen=True)
class PixelFormat:
    storage: str
    """OpenGL's name for it."""
    channels: int
    dtype: str


GREY_BYTES, COLOUR_BYTES = PixelFormat("GL_R8", 1, "u1"), PixelFormat("GL_RGBA8", 4, "u1")
ONE_FLOAT, FOUR_FLOATS = PixelFormat("GL_R32F", 1, "f4"), PixelFormat("GL_RGBA32F", 4, "f4")
FOUR_HALVES = PixelFormat("GL_RGBA16F", 4, "f2")


class Attachment:
    """One texture of a target. Reading it needs the target to be bound."""

    def __init__(self, context: Context, index: int, width: int, height: int, pixels: PixelFormat) -> None:
        self._gl = gl = context.gl
        self._width = width
        self._pixels = pixels
        self.place = gl.GL_COLOR_ATTACHMENT0 + index
        self._layout = gl.GL_RED if pixels.channels == 1 else gl.GL_RGBA
        self._type = {"u1": gl.GL_UNSIGNED_BYTE, "f2": gl.GL_HALF_FLOAT, "f4": gl.GL_FLOAT}[pixels.dtype]
        self._texture = create(self, context, "Textures")
        self._buffers = [create(self, context, "Buffers") for _ in range(2)]
        self.bind_as_source(0)
        storage = getattr(gl, pixels.storage)
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, storage, width, height, 0, self._layout, gl.GL_UNSIGNED_BYTE, None)
        for direction in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, direction, gl.GL_LINEAR)
        for axis in (gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, axis, gl.GL_CLAMP_TO_EDGE)
        gl.glFramebufferTexture2D(gl.GL_FRAMEBUFFER, self.place, gl.GL_TEXTURE_2D, self._texture, 0)

    def bind_as_source(self, unit: int) -> None:
        self._gl.glActiveTexture(self._gl.GL_TEXTURE0 + unit)
        self._gl.glBindTexture(self._gl.GL_TEXTURE_2D, self._texture)

    def _empty(self, rows: int) -> np.ndarray:
        return np.empty((rows, self._width, self._pixels.channels), self._pixels.dtype)

    def _read_to(self, rows: int, address: int) -> None:
        from OpenGL.raw.GL.VERSION.GL_1_0 import glReadPixels

        self._gl.glReadBuffer(self.place)
        glReadPixels(0, 0, self._width, rows, self._layout, self._type, ctypes.c_void_p(address))

    def read(self, rows: int) -> np.ndarray:
        """The first rows: (rows, width, channels)."""
        pixels = self._empty(rows)
        self._read_to(rows, pixels.ctypes.data)
        return pixels

    def start_reading(self, rows: int) -> int:
        """Have the driver copy the first rows into one of two buffers, without waiting for it. Returns the buffer."""
        gl = self._gl
        self._buffers.reverse()
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, self._buffers[0])
        gl.glBufferData(gl.GL_PIXEL_PACK_BUFFER, rows * self._empty(1).nbytes, None, gl.GL_STREAM_READ)
        self._read_to(rows, 0)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        gl.glFlush()
        return self._buffers[0]

    def finish_reading(self, buffer: int, rows: int) -> np.ndarray:
        from OpenGL.raw.GL.VERSION.GL_1_5 import glGetBufferSubData

        gl, pixels = self._gl, self._empty(rows)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, buffer)
        glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, pixels.nbytes, ctypes.c_void_p(pixels.ctypes.data))
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        return pixels


class Target:
    """Textures to draw into, one for each output of a shader."""

    def __init__(self, context: Context, width: int, height: int, formats: Sequence[PixelFormat], depth: bool) -> None:
        self._gl = gl = context.gl
        self.width, self.height = width, height
        self._name = create(self, context, "Framebuffers")
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, self._name)
        self.attachments = [Attachment(context, index, width, height, each) for index, each in enumerate(formats)]
        gl.glDrawBuffers(len(formats), [attachment.place for attachment in self.attachments])
        if depth:
            buffer = create(self, context, "Renderbuffers")
            gl.glBindRenderbuffer(gl.GL_RENDERBUFFER, buffer)
            gl.glRenderbufferStorage(gl.GL_RENDERBUFFER, gl.GL_DEPTH_COMPONENT32F, width, height)
            gl.glFramebufferRenderbuffer(gl.GL_FRAMEBUFFER, gl.GL_DEPTH_ATTACHMENT, gl.GL_RENDERBUFFER, buffer)
        if gl.glCheckFramebufferStatus(gl.GL_FRAMEBUFFER) != gl.GL_FRAMEBUFFER_COMPLETE:
            raise RuntimeError(f"The driver refused a {width} x {height} framebuffer")

    def bind(self) -> None:
        self._gl.glBindFramebuffer(self._gl.GL_FRAMEBUFFER, self._name)
        self._gl.glViewport(0, 0, self.width, self.height)


class Geometry:
    """Indexed triangles with up to five vertex attributes, drawn once for each row of an instance table."""

    def __init__(self, context: Context, faces: np.ndarray, attributes: Sequence[np.ndarray | None]) -> None:
        self._gl = gl = context.gl
        self._name, self._instances = create(self, context, "VertexArrays"), create(self, context, "Buffers")
        self._vectors = self._count = 0
        gl.glBindVertexArray(self._name)
        self._faces = create(self, context, "Buffers")
        self._upload(gl.GL_ELEMENT_ARRAY_BUFFER, self._faces, faces.astype(np.uint32))
        self._buffers = [create(self, context, "Buffers") for _ in attributes]
        for location, values in enumerate(attributes):
            if values is not None:
                self._upload(gl.GL_ARRAY_BUFFER, self._buffers[location], values.astype(np.float32))
                self._point(location, values.shape[1], 0, 0)

    def _upload(self, kind: int, buffer: int, values: np.ndarray, usage: Any = None) -> None:
        self._gl.glBindBuffer(kind, buffer)
        self._gl.glBufferData(kind, values.nbytes, np.ascontiguousarray(values), usage or self._gl.GL_STATIC_DRAW)

    def _point(self, location: int, size: int, stride: int, offset: int) -> None:
        # The wrapped function asks the window system for the context, which fails when that is not PyOpenGL's own.
        from OpenGL.raw.GL.VERSION.GL_2_0 import glVertexAttribPointer

        self._gl.glEnableVertexAttribArray(location)
        glVertexAttribPointer(location, size, self._gl.GL_FLOAT, False, stride, ctypes.c_void_p(offset))

    def move(self, positions: np.ndarray) -> None:
        """Replace the first attribute."""
        values = np.asarray(positions, np.float32)
        self._upload(self._gl.GL_ARRAY_BUFFER, self._buffers[0], values, self._gl.GL_STREAM_DRAW)

    def replace_faces(self, faces: np.ndarray) -> None:
        gl = self._gl
        gl.glBindVertexArray(self._name)
        self._upload(gl.GL_ELEMENT_ARRAY_BUFFER, self._faces, np.asarray(faces, np.uint32), gl.GL_STREAM_DRAW)

    def place(self, instances: np.ndarray) -> None:
        """Bind, with `instances` (n, vectors, 4) as the attributes from FIRST_INSTANCE_ATTRIBUTE on."""
        gl, (self._count, vectors, _) = self._gl, instances.shape
        gl.glBindVertexArray(self._name)
        self._upload(gl.GL_ARRAY_BUFFER, self._instances, np.asarray(instances, np.float32), gl.GL_STREAM_DRAW)
        if vectors != self._vectors:
            for index in range(vectors):
                self._point(FIRST_INSTANCE_ATTRIBUTE + index, 4, vectors * 4 * FLOAT_BYTES, index * 4 * FLOAT_BYTES)
                gl.glVertexAttribDivisor(FIRST_INSTANCE_ATTRIBUTE + index, 1)
            for index in range(vectors, self._vectors):
                gl.glDisableVertexAttribArray(FIRST_INSTANCE_ATTRIBUTE + index)
            self._vectors = vectors

    def draw(self, first_face: int, faces: int) -> None:
        gl, offset = self._gl, ctypes.c_void_p(first_face * 3 * np.uint32().nbytes)
        gl.glDrawElementsInstanced(gl.GL_TRIANGLES, 3 * faces, gl.GL_UNSIGNED_INT, offset, self._count)
