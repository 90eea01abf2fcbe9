"""glTF 2 and GLB. trimesh decodes the geometry and the scene graph; materials are read here, because it drops
missing textures, texture transforms and second UV sets without a word."""

import base64
import io
import json
import struct
from typing import Any
from urllib.parse import unquote

import numpy as np

from posecore.io.files import Json
from render.meshes.mesh import NO_TEXTURE
from render.meshes.polygons import Polygons, UnreadableError, check_face_count
from render.meshes.resources import Resources

_UNDERSTOOD = (
    "KHR_draco_mesh_compression",
    "KHR_texture_transform",
    "EXT_texture_webp",
    "KHR_materials_",
    "KHR_lights",
)
_TRIANGLE_FAN = 6


def read_gltf(data: bytes, resources: Resources) -> list[Polygons]:
    import trimesh

    header, embedded = _split_container(data)
    _check_supported(header)
    resources.unit_mm = 1000.0
    buffers = [
        _fetch(buffer["uri"], resources) if "uri" in buffer else embedded for buffer in header.get("buffers", [])
    ]
    materials = [_base_colour(material) for material in header.get("materials", [])]
    try:
        read = trimesh.exchange.gltf.load_gltf(
            io.BytesIO(json.dumps(_geometry_only(header, materials)).encode()),
            resolver={str(index): buffer for index, buffer in enumerate(buffers)},
        )
        graph = trimesh.scene.transforms.SceneGraph(base_frame=read.get("base_frame", "world"))
        for edge in read["graph"]:
            graph.update(**edge)
        placed = [(transform, read["geometry"][name]) for transform, name in map(graph.get, graph.nodes_geometry)]
    except Exception as error:  # trimesh reports malformed files with whatever exception comes up.
        raise UnreadableError(f"its geometry is malformed or cut short ({error!r})") from error
    check_face_count(sum(len(primitive.get("faces", ())) for _, primitive in placed))

    parts = []
    for transform, primitive in placed:
        vertices = primitive["vertices"] @ transform[:3, :3].T + transform[:3, 3]
        part = Polygons.of_triangles(vertices, np.asarray(primitive.get("faces", np.empty((0, 3))), np.int64))
        visual = primitive.get("visual")
        colours = primitive.get("vertex_colors") if visual is None else visual.vertex_attributes.get("color")
        linear = None if colours is None else part.at_corners(_normalised(colours)[:, :3])
        if visual is not None:
            factor, reference = materials[int(visual.material.name)]
            linear = np.broadcast_to(factor if linear is None else factor * linear, (len(part.corners), 3))
            if reference and visual.uv is not None:
                part.uv = part.at_corners(_transformed_uv(np.asarray(visual.uv), reference))
                part.texture_of = np.full(len(part.sizes), _texture(header, reference, buffers, resources))
        part.colours = None if linear is None else _to_srgb(linear)
        parts.append(part)
    return parts


def _split_container(data: bytes) -> tuple[Json, bytes]:
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    version, length, json_bytes = struct.unpack_from("<III", data, 4)
    if version != 2 or length > len(data):
        raise UnreadableError("it is cut short" if version == 2 else f"it is glTF {version}, and only 2 is read")
    return json.loads(data[20 : 20 + json_bytes]), data[28 + json_bytes :]


def _primitives(header: Json) -> list[Json]:
    return [primitive for mesh in header.get("meshes", []) for primitive in mesh["primitives"]]


def _check_supported(header: Json) -> None:
    features = [name for name in header.get("extensionsRequired", []) if not name.startswith(_UNDERSTOOD)]
    features += [name for name in header.get("extensionsUsed", []) if name == "EXT_mesh_gpu_instancing"]
    accessors = header.get("accessors", [])
    check_face_count(max((accessor["count"] for accessor in accessors), default=0) // 3)
    for primitive in _primitives(header):
        if primitive.get("mode") == _TRIANGLE_FAN:
            features.append("triangle fans")
        if any("sparse" in accessors[index] for index in primitive["attributes"].values()):
            features.append("sparse accessors")
    if features:
        raise UnreadableError(f"it uses {features[0]}, which is not supported; export it again without that")


def _fetch(uri: str, resources: Resources) -> bytes:
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    if path := resources.find(unquote(uri)):
        return path.read_bytes()
    raise UnreadableError(f"its geometry is in {uri}, which is missing")


def _base_colour(material: Json) -> tuple[np.ndarray, Json]:
    """The linear colour factor, and the reference to the texture with its transform merged in."""
    if old := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        factor, reference = old.get("diffuseFactor"), old.get("diffuseTexture", {})
    else:
        model = material.get("pbrMetallicRoughness", {})
        factor, reference = model.get("baseColorFactor"), model.get("baseColorTexture", {})
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    return np.array(factor or (1, 1, 1), float)[:3], reference | transform


def _geometry_only(header: Json, materials: list[tuple[np.ndarray, Json]]) -> Json:
    """The header with buffers and materials named by their index, and the colour texture's UV set as the first."""
    for primitive in _primitives(header):
        if "material" in primitive:
            wanted = f"TEXCOORD_{materials[primitive['material']][1].get('texCoord', 0)}"
            for holder in (primitive, primitive.get("extensions", {}).get("KHR_draco_mesh_compression", {})):
                if wanted in holder.get("attributes", {}):
                    holder["attributes"]["TEXCOORD_0"] = holder["attributes"].pop(wanted)
    for node in header.get("nodes", []):
        node.pop("camera", None)
    return {key: value for key, value in header.items() if key not in ("images", "textures")} | {
        "buffers": [{"uri": str(index)} for index in range(len(header.get("buffers", [])))],
        "materials": [{"name": str(index)} for index in range(len(materials))],
    }


def _texture(header: Json, reference: Json, buffers: list[bytes], resources: Resources) -> int:
    texture = header["textures"][reference["index"]]
    source = texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")
    if source is None:
        resources.note_missing(f"texture {reference['index']} (in an unsupported format)")
        return NO_TEXTURE
    image = header["images"][source]
    if "bufferView" in image:
        view = header["bufferViews"][image["bufferView"]]
        start = view.get("byteOffset", 0)
        return resources.texture(f"image {source}", buffers[view["buffer"]][start : start + view["byteLength"]])
    if image["uri"].startswith("data:"):
        return resources.texture(f"image {source}", _fetch(image["uri"], resources))
    return resources.texture(unquote(image["uri"]))


def _transformed_uv(uv: np.ndarray, transform: Json) -> np.ndarray:
    """Apply KHR_texture_transform, which is defined with v pointing down; trimesh has turned it up."""
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    down = (uv * (1, -1) + (0, 1)) * transform.get("scale", (1, 1))
    return (down @ np.array([[cos, -sin], [sin, cos]]) + transform.get("offset", (0, 0))) * (1, -1) + (0, 1)


def _normalised(values: Any) -> np.ndarray:
    values = np.asarray(values)
    return values / np.iinfo(values.dtype).max if values.dtype.kind in "iu" else values


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)
