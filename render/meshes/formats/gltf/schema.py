"""The parts of a glTF 2 document that are read, under the specification's names and with its defaults."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import field

T = TypeVar("T")
Index = Annotated[int, msgspec.Meta(ge=0)]
Vector2 = tuple[float, float]
Vector3 = tuple[float, float, float]
Vector4 = tuple[float, float, float, float]
TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 4, 5, 6
REPEAT, CLAMP_TO_EDGE, MIRRORED_REPEAT = 10497, 33071, 33648


class Object(msgspec.Struct, rename="camel", kw_only=True):
    extensions: dict[str, Any] = {}

    def extension(self, name: str, kind: type[T]) -> T | None:
        return msgspec.convert(self.extensions[name], kind, strict=False) if name in self.extensions else None


class Buffer(Object):
    uri: str | None = None


class BufferView(Object):
    buffer: Index
    byte_length: Index
    byte_offset: Index = 0
    byte_stride: Index = 0


class MeshoptView(BufferView, kw_only=True):
    count: Index
    mode: Literal["ATTRIBUTES", "TRIANGLES", "INDICES"]
    filter: Literal["NONE", "OCTAHEDRAL", "QUATERNION", "EXPONENTIAL", "COLOR"] = "NONE"


class SparseArray(Object):
    buffer_view: Index
    byte_offset: Index = 0
    component_type: int = 0


class Sparse(Object):
    count: Index
    indices: SparseArray
    values: SparseArray


class Accessor(Object):
    component_type: int
    count: Index
    type: str
    buffer_view: Index | None = None
    byte_offset: Index = 0
    normalized: bool = False
    sparse: Sparse | None = None


class Draco(Object):
    buffer_view: Index
    attributes: dict[str, Index]


class Primitive(Object):
    attributes: dict[str, Index]
    indices: Index | None = None
    material: Index | None = None
    mode: int = TRIANGLES
    targets: list[dict[str, Index]] = []


class Mesh(Object):
    primitives: list[Primitive] = []
    weights: list[float] = []


class Instancing(Object):
    attributes: dict[str, Index]


class Visibility(Object):
    visible: bool = True


class Node(Object):
    children: list[Index] = []
    mesh: Index | None = None
    skin: Index | None = None
    weights: list[float] = []
    matrix: list[float] | None = None
    translation: Vector3 | None = None
    rotation: Vector4 | None = None
    scale: Vector3 | None = None


class Scene(Object):
    nodes: list[Index] = []


class Skin(Object):
    joints: list[Index]
    inverse_bind_matrices: Index | None = None


class Image(Object):
    uri: str | None = None
    buffer_view: Index | None = None


class Sampler(Object):
    wrap_s: int = REPEAT
    wrap_t: int = REPEAT


class Texture(Object):
    source: Index | None = None
    sampler: Index | None = None


class TextureTransform(Object):
    offset: Vector2 = (0.0, 0.0)
    rotation: float = 0.0
    scale: Vector2 = (1.0, 1.0)
    tex_coord: Index | None = None


class TextureInfo(Object):
    index: Index
    tex_coord: Index = 0


class MetallicRoughness(Object):
    base_color_factor: list[float] = []
    base_color_texture: TextureInfo | None = None


class SpecularGlossiness(Object):
    diffuse_factor: list[float] = []
    diffuse_texture: TextureInfo | None = None


class EmissiveStrength(Object):
    emissive_strength: float = 1.0


class Material(Object):
    pbr_metallic_roughness: MetallicRoughness = field(default_factory=MetallicRoughness)
    emissive_factor: list[float] = []
    emissive_texture: TextureInfo | None = None
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5


class Document(Object):
    extensions_required: list[str] = []
    buffers: list[Buffer] = []
    buffer_views: list[BufferView] = []
    accessors: list[Accessor] = []
    meshes: list[Mesh] = []
    nodes: list[Node] = []
    scenes: list[Scene] = []
    scene: Index = 0
    skins: list[Skin] = []
    images: list[Image] = []
    samplers: list[Sampler] = []
    textures: list[Texture] = []
    materials: list[Material] = []
