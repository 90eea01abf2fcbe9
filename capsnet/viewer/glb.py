"""A model as binary glTF, the form in which the browser takes colours and textures."""

from functools import lru_cache

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial import KDTree

from posecore.io.files import Json
from render.meshes.materials import to_linear
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Mesh, Wrap
from render.meshes.polygons import compact
from render.meshes.simplification import simplify
from render.meshes.surface import Sides, Surface, surface_of
from render.models.object_model import ObjectModel

MOST_FACES = 200_000
LARGEST_TEXTURE = 2048
GLTF_WRAPS = {Wrap.REPEAT: 10497, Wrap.CLAMP: 33071, Wrap.MIRROR: 33648}


def _lighter(mesh: Mesh) -> Mesh:
    """With fewer faces. Each vertex has the colour of the nearest face of the full mesh."""
    unit_vertices = mesh.unit_vertices
    vertices, faces = simplify(unit_vertices, mesh.faces, MOST_FACES)
    if mesh.colours is None:
        return Mesh(vertices, faces)
    _, nearest = KDTree(unit_vertices[mesh.faces].mean(1)).query(vertices)
    colours = mesh.colours_at(nearest, np.full((len(vertices), 3), 1 / 3))
    return Mesh(vertices, faces, np.rint(255 * colours).astype(np.uint8)[faces])


def _part(surface: Surface, faces: np.ndarray, texture: int, sides: Sides) -> trimesh.Trimesh:
    used, faces = compact(np.arange(len(surface.positions)), faces)
    material = trimesh.visual.material.PBRMaterial(
        name=str(texture), metallicFactor=0.0, roughnessFactor=0.8, doubleSided=sides != Sides.FRONT
    )
    visual = trimesh.visual.TextureVisuals(material=material)
    if texture != NO_TEXTURE and surface.uv is not None:
        picture = Image.fromarray(surface.textures[texture])
        picture.thumbnail((LARGEST_TEXTURE, LARGEST_TEXTURE))
        material.baseColorTexture = picture
        material.alphaMode = "MASK" if picture.mode == "RGBA" else "OPAQUE"
        visual.uv = surface.uv[used]
    colours = np.full((len(used), 3), PLAIN_GREY / 255) if surface.colours is None else surface.colours[used]
    visual.vertex_attributes["color"] = np.rint(255 * to_linear(colours)).astype(np.uint8)
    normals = surface.normals[used]
    return trimesh.Trimesh(surface.positions[used], faces, vertex_normals=normals, visual=visual, process=False)


@lru_cache(maxsize=8)
def model_glb(model: ObjectModel) -> bytes:
    """Of the unit model."""
    mesh = model.mesh
    if len(mesh.faces) > MOST_FACES:
        mesh = _lighter(mesh)
    surface = surface_of(mesh)
    parts = [
        _part(surface, surface.faces[first : first + count], texture, Sides(sides))
        for first, count, texture, sides in surface.batches.tolist()
    ]

    def add_wraps(tree: Json) -> None:
        """trimesh writes none. Each material is named by its texture's index in the mesh."""
        for material in tree["materials"]:
            if texture := material["pbrMetallicRoughness"].get("baseColorTexture"):
                along_u, along_v = mesh.wraps(int(material["name"]))
                samplers = tree.setdefault("samplers", [])
                tree["textures"][texture["index"]]["sampler"] = len(samplers)
                samplers.append({"wrapS": GLTF_WRAPS[along_u], "wrapT": GLTF_WRAPS[along_v]})

    return trimesh.Scene(parts).export(file_type="glb", include_normals=True, tree_postprocessor=add_wraps)
