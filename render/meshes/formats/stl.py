"""STL, text or binary."""

import re

import numpy as np

from render.meshes.formats.text import decode, table
from render.meshes.polygons import Polygons, UnreadableError, check_face_count
from render.meshes.resources import Resources

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(data: bytes, resources: Resources) -> list[Polygons]:
    # Binary files may start with "solid" too. What tells them apart is a count that fits the length.
    count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if count and _HEADER_BYTES + count * _FACET.itemsize <= len(data) and b"\0" in data[:4096]:
        check_face_count(count)
        vertices = np.frombuffer(data, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif count and b"\0" in data[:4096]:
        raise UnreadableError(f"it is cut short or is not STL: its header announces {count:,} faces")
    else:
        text = decode(data)
        vertices, _ = table(re.findall(r"(?im)^[ \t]*vertex[ \t]+(.*)", text), 3, 3, "vertex")
        if len(vertices) % 3 or (len(vertices) and not re.search(r"(?i)end ?solid", text[-1000:])):
            raise UnreadableError("it is cut short: it does not end with a whole facet and `endsolid`")
    return [Polygons.of_triangles(vertices, np.arange(len(vertices)).reshape(-1, 3))]
