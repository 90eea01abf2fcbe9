"""Stanford PLY, text or binary, with polygons of mixed sizes, colours and textures."""

import re
from dataclasses import dataclass, field

import numpy as np

from render.meshes.formats.text import decode, numbers, unit_colours, whole
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY
from render.meshes.polygons import Polygons, UnreadableError, check_face_count, take
from render.meshes.resources import Picture, Resources
from render.meshes.triangulation import ragged_index

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))


@dataclass
class _Property:
    name: str
    declared: np.dtype
    stored: np.dtype
    """In a text file every number is parsed to a double, and the body is then read like a binary one."""
    length: np.dtype | None


@dataclass
class _Element:
    count: int
    properties: list[_Property] = field(default_factory=list)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    sizes: dict[str, np.ndarray] = field(default_factory=dict)

    def columns(self, *names: str) -> np.ndarray | None:
        if not all(name in self.values and name not in self.sizes for name in names):
            return None
        return np.column_stack([self.values[name] for name in names]).astype(np.float64)

    def colours(self) -> np.ndarray | None:
        for names in (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")):
            if (colours := self.columns(*names)) is not None:
                declared = next(p.declared for p in self.properties if p.name == names[0])
                if declared.kind == "f":
                    return unit_colours(colours)
                return colours / (65535 if colours.max(initial=0) > 255 else 255)
        return None


def read_ply(data: bytes, resources: Resources) -> list[Polygons]:
    elements, texture_names = _read_elements(data)
    vertex, face = elements.get("vertex", _Element(0)), elements.get("face", _Element(0))
    vertices = vertex.columns("x", "y", "z")
    if vertices is None:
        raise UnreadableError("its vertices have no x, y and z")
    key = next((name for name in ("vertex_indices", "vertex_index") if name in face.sizes), None)
    if key is None:
        if "tristrips" in elements:
            raise UnreadableError("it holds triangle strips; save it again with faces, in MeshLab for example")
        return [Polygons.of_triangles(vertices, np.empty((0, 3), np.int64))]
    part = Polygons(vertices, whole(face.values[key]), face.sizes[key])

    if (colours := vertex.colours()) is not None:
        part.colours = part.at_corners(colours)
    # MeshLab writes white vertices beside face colours.
    if (colours := face.colours()) is not None and (part.colours is None or np.ptp(part.colours, axis=0).max() == 0):
        part.colours = np.repeat(colours, part.sizes, 0)

    if "texcoord" in face.sizes and (face.sizes["texcoord"] == 2 * part.sizes).all():
        part.uv = face.values["texcoord"].reshape(-1, 2)
    elif (uv := next((uv for names in _UV_NAMES if (uv := vertex.columns(*names)) is not None), None)) is not None:
        part.uv = part.at_corners(uv)
    if part.uv is not None and texture_names:
        textures = np.array([NO_TEXTURE, *(resources.texture(Picture(name)) for name in texture_names)])
        part.texture_of = take(textures, whole(face.values.get("texnumber", np.zeros(face.count))) + 1, "texture")
        textured = np.repeat(part.texture_of != NO_TEXTURE, part.sizes)[:, None]
        plain = np.full((len(textured), 3), PLAIN_GREY / 255) if part.colours is None else part.colours
        part.colours = np.where(textured, 1.0, plain)
    return [part]


def _read_elements(data: bytes) -> tuple[dict[str, _Element], list[str]]:
    end = re.search(rb"(?<=[\r\n])[ \t]*end_header[ \t]*(\r\n|\n|\r)", data)
    header = decode(data[: end.start() if end else 0])
    style = re.search(r"(?m)^\s*format\s+(\w+)", header)
    if not (end and header.lstrip().lower().startswith("ply") and style and style[1] in _BYTE_ORDERS):
        raise UnreadableError("it has no complete PLY header")
    text = style[1] == "ascii"

    def types(name: str) -> tuple[np.dtype, np.dtype]:
        if name not in _OLD_TYPES and not re.fullmatch(r"u?int(8|16|32|64)|float(32|64)|double", name):
            raise UnreadableError(f"its header has the unknown type {name!r}")
        declared = np.dtype(_BYTE_ORDERS[style[1]] + np.dtype(_OLD_TYPES.get(name, name)).str[1:])
        return declared, np.dtype(np.float64) if text else declared

    elements, element = {}, _Element(0)
    for line in header.split("\n"):
        match line.split():
            case ["element", name, count] if count.isdecimal():
                element = elements[name] = _Element(int(count))
            case ["property", "list", length, kind, name]:
                element.properties.append(_Property(name, *types(kind), types(length)[1]))
            case ["property", kind, name]:
                element.properties.append(_Property(name, *types(kind), None))
            case ["element" | "property", *_]:
                raise UnreadableError(f"its header has the malformed line {line[:60]!r}")
    check_face_count(elements.get("face", _Element(0)).count)

    body = np.frombuffer(data, np.uint8, offset=end.end())
    if text:
        body = numbers(decode(body.tobytes())).view(np.uint8)
    for element in elements.values():
        body = body[_fill(element, body) :]
    return elements, re.findall(r"(?im)^comment\s+TextureFile\s+(.*\S)", header)


def _gather(body: np.ndarray, offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values that start at the given byte offsets."""
    if len(offsets) and offsets.max() + dtype.itemsize > len(body):
        raise UnreadableError("it is cut short: it holds less than its header announces")
    return np.ndarray((max(0, len(body) - dtype.itemsize + 1),), dtype, body.data, strides=(1,))[offsets]


def _row_end(element: _Element, body: np.ndarray, offset: int) -> int:
    for column in element.properties:
        items = 1
        if column.length is not None:
            if offset + column.length.itemsize > len(body):
                return len(body) + 1
            items = np.frombuffer(body, column.length, 1, offset).item()
            if not 0 <= items <= len(body):
                raise UnreadableError(f"a list claims to have {items} entries")
            offset += column.length.itemsize
        offset += int(items) * column.stored.itemsize
    return offset


def _fill(element: _Element, body: np.ndarray) -> int:
    """Read an element's rows from the start of `body`, and return how many bytes they take."""
    if not element.properties:
        return 0
    if element.count * sum((p.length or p.stored).itemsize for p in element.properties) > len(body):
        raise UnreadableError(f"it is cut short: its header announces {element.count:,} rows")
    # Most files have rows of one length. Only the others are walked row by row.
    stride = _row_end(element, body, 0) if element.count else 0
    starts = np.arange(element.count + 1) * stride
    if starts[-1] > len(body) or not _read_rows(element, body, starts):
        for row in range(element.count):
            starts[row + 1] = _row_end(element, body, int(starts[row]))
        if starts[-1] > len(body) or not _read_rows(element, body, starts):
            raise UnreadableError("it is cut short: it holds less than its header announces")
    return int(starts[-1])


def _read_rows(element: _Element, body: np.ndarray, starts: np.ndarray) -> bool:
    """Read the rows if they start at these offsets, and say whether they do."""
    offsets = starts[:-1].copy()
    for column in element.properties:
        sizes = np.ones(element.count, np.int64)
        if column.length is not None:
            lengths = _gather(body, offsets, column.length)
            offsets += column.length.itemsize
            if not ((lengths >= 0) & (lengths <= (starts[1:] - offsets) // column.stored.itemsize)).all():
                return False
            sizes = element.sizes[column.name] = lengths.astype(np.int64)
        within = ragged_index(np.zeros_like(sizes), sizes) * column.stored.itemsize
        element.values[column.name] = _gather(body, np.repeat(offsets, sizes) + within, column.stored)
        offsets += sizes * column.stored.itemsize
    return bool((offsets == starts[1:]).all())
