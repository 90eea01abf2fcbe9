"""A glTF or GLB file: its document, and the arrays and bytes that the document points to."""

import base64
import json
import struct
from urllib.parse import unquote

import msgspec
import numpy as np

from render.meshes.formats.gltf import schema
from render.meshes.polygons import MAX_FACES, UnreadableError, check_face_count
from render.meshes.resources import Resources

DRACO = "KHR_draco_mesh_compression"
MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
IMAGE_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif", "MSFT_texture_dds")
_HONOURED = {
    DRACO,
    *MESHOPT,
    *IMAGE_EXTENSIONS,
    "EXT_mesh_gpu_instancing",
    "KHR_materials_emissive_strength",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_unlit",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}
_WITHOUT_EFFECT = {
    "EXT_lights_ies",
    "EXT_lights_image_based",
    "KHR_animation_pointer",
    "KHR_lights_punctual",
    "KHR_materials_anisotropy",
    "KHR_materials_clearcoat",
    "KHR_materials_ior",
    "KHR_materials_iridescence",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_variants",
}
"""These describe lights, gloss, motion and alternatives. The renderer brings its own lights and gloss."""
_FLOAT = 5126
_COMPONENT_TYPES = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", _FLOAT: "<f4"}
_COLUMNS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MAX_VIEW_BYTES = 64 * 3 * MAX_FACES


class Container:
    def __init__(self, data: bytes, resources: Resources) -> None:
        text, self._embedded = _split(data)
        self.document = _parse(text)
        self.resources = resources
        self._buffers: dict[int, memoryview] = {}
        self._views: dict[int, memoryview] = {}

    def view(self, index: int) -> memoryview:
        if index not in self._views:
            view = self.document.buffer_views[index]
            name = next((name for name in MESHOPT if name in view.extensions), "")
            packed = view.extension(name, schema.MeshoptView)
            self._views[index] = self._unpacked(packed) if packed else self._slice(view)
        return self._views[index]

    def array(self, index: int) -> np.ndarray:
        """An accessor's values (count, columns). Normalised integers become fractions."""
        accessor = self.document.accessors[index]
        check_face_count(accessor.count // 3)
        dtype, columns = np.dtype(_COMPONENT_TYPES[accessor.component_type]), _COLUMNS[accessor.type]
        if accessor.buffer_view is None:
            values = np.zeros((accessor.count, columns), dtype)
        else:
            values = self._rows(accessor.buffer_view, accessor.byte_offset, accessor.count, columns, dtype)
        if sparse := accessor.sparse:
            index_type = np.dtype(_COMPONENT_TYPES[sparse.indices.component_type])
            rows = self._rows(sparse.indices.buffer_view, sparse.indices.byte_offset, sparse.count, 1, index_type)
            new = self._rows(sparse.values.buffer_view, sparse.values.byte_offset, sparse.count, columns, dtype)
            values = values.copy()
            values[rows[:, 0]] = new
        return normalised(values) if accessor.normalized else values

    def draco_arrays(self, primitive: schema.Primitive) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """The attributes and the faces that a primitive holds compressed, if any."""
        draco = primitive.extension(DRACO, schema.Draco)
        if draco is None:
            return {}, None
        import DracoPy

        try:
            decoded = DracoPy.decode(bytes(self.view(draco.buffer_view)))
        except DracoPy.FileTypeException as error:
            raise UnreadableError(f"its Draco data are malformed ({error})") from error
        by_id = {attribute["unique_id"]: attribute["data"] for attribute in decoded.attributes}
        arrays = {name: by_id[key] for name, key in draco.attributes.items() if name in primitive.attributes}
        for name, values in arrays.items():
            accessor = self.document.accessors[primitive.attributes[name]]
            if values.dtype.kind in "iu" and accessor.component_type != _FLOAT:
                values = values.astype(_COMPONENT_TYPES[accessor.component_type])  # DracoPy widens 16 bits to 32.
            arrays[name] = normalised(values) if accessor.normalized else values
        return arrays, getattr(decoded, "faces", None)

    def _rows(self, view: int, offset: int, count: int, columns: int, dtype: np.dtype) -> np.ndarray:
        data = self.view(view)
        row_bytes = columns * dtype.itemsize
        stride = self.document.buffer_views[view].byte_stride or row_bytes
        if count and offset + (count - 1) * stride + row_bytes > len(data):
            raise UnreadableError("it is cut short: an accessor reaches past the end of its buffer")
        return np.ndarray((count, columns), dtype, data, offset, (stride, dtype.itemsize))

    def _slice(self, view: schema.BufferView) -> memoryview:
        if view.buffer not in self._buffers:
            uri = self.document.buffers[view.buffer].uri
            self._buffers[view.buffer] = self._embedded if uri is None else memoryview(self._fetch(uri))
        data = self._buffers[view.buffer][view.byte_offset : view.byte_offset + view.byte_length]
        if len(data) < view.byte_length:
            raise UnreadableError("it is cut short: a buffer holds less than it announces")
        return data

    def _unpacked(self, view: schema.MeshoptView) -> memoryview:
        import meshopt

        if view.count * view.byte_stride > _MAX_VIEW_BYTES:
            raise UnreadableError("a compressed buffer unpacks to about 2 GB or more, which is the limit")
        rows = meshopt.decode_gltf_buffer(
            bytes(self._slice(view)), view.count, view.byte_stride, view.mode, view.filter
        )
        return memoryview(rows.tobytes())

    def _fetch(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return inline_bytes(uri)
        if path := self.resources.find(unquote(uri)) or self.resources.find(uri):
            return path.read_bytes()
        raise UnreadableError(f"its geometry is in {uri}, which is missing")


def inline_bytes(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def normalised(values: np.ndarray) -> np.ndarray:
    """Integers as fractions of their type's largest. The least signed one is -1, like the one after it."""
    return np.maximum(values / np.iinfo(values.dtype).max, -1) if values.dtype.kind in "iu" else values


def _split(data: bytes) -> tuple[bytes, memoryview]:
    """The JSON and the binary chunk."""
    if not data.startswith(b"glTF"):
        return data, memoryview(b"")
    version, length, json_bytes = struct.unpack_from("<III", data, 4)
    _check_version(str(version))
    if length > len(data):
        raise UnreadableError("it is cut short")
    return data[20 : 20 + json_bytes], memoryview(data)[28 + json_bytes :]


def _check_version(version: str) -> None:
    major = version.partition(".")[0]
    if major != "2":
        raise UnreadableError(
            f"it is glTF {major}, and only glTF 2 is read; convert it, with gltf-pipeline for example"
        )


def _parse(text: bytes) -> schema.Document:
    tree = json.loads(text.decode("utf-8-sig", "replace").rstrip("\0"))
    # Version 1 need not state its number. It keeps its meshes by name.
    _check_version(str(tree.get("asset", {}).get("version", 1 if isinstance(tree.get("meshes"), dict) else 2)))
    try:
        document = msgspec.convert(tree, schema.Document, strict=False)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"it does not follow the glTF specification ({error})") from error
    for name in document.extensions_required:
        if name not in _HONOURED | _WITHOUT_EFFECT:
            raise UnreadableError(f"it requires {name}, which is not supported; export it again without that")
    return document
