"""glTF by its specification."""

import base64
import json

import DracoPy
import meshopt
import numpy as np
import pytest

from mesh_files import (
    BLUE,
    CLEAR_ABOVE_GREEN,
    GREEN,
    RED,
    RED_ABOVE_BLUE,
    above_and_below,
    bounds,
    colour_near,
    load,
    opacity_near,
    png,
    volume,
)
from posecore import PosewrightError
from render.meshes.mesh import area_vectors
from support import BOX_CORNERS, BOX_FACES

SQUARE_CORNERS = np.float32([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)])
SQUARE_UV = np.float32([(0, 1), (1, 1), (1, 0), (0, 0)])  # glTF's v points down.
COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
TEXTURED = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}


def inline(data):
    return "data:;base64," + base64.b64encode(data).decode()


class Gltf(dict):
    """A document with one node that shows one mesh."""

    def __init__(self, *pictures):
        super().__init__(asset={"version": "2.0"}, scenes=[{"nodes": [0]}], nodes=[{"mesh": 0}])
        self["meshes"] = [{"primitives": []}]
        self["images"] = [{"uri": inline(picture)} for picture in pictures]
        self["textures"] = [{"source": index} for index in range(len(pictures))]

    def add(self, kind, entry):
        self.setdefault(kind, []).append(entry)
        return len(self[kind]) - 1

    def view(self, data, **fields):
        buffer = self.add("buffers", {"uri": inline(data), "byteLength": len(data)})
        return self.add("bufferViews", {"buffer": buffer, "byteLength": len(data), **fields})

    def accessor(self, values, **fields):
        kind = {"componentType": COMPONENT_TYPES[values.dtype.name], "type": TYPES[values[0].size]}
        return self.add("accessors", {"bufferView": self.view(values.tobytes()), "count": len(values)} | kind | fields)

    def primitive(self, vertices, indices, material=None, **attributes):
        primitive = {"attributes": {"POSITION": self.accessor(vertices), **attributes}}
        primitive["indices"] = self.accessor(np.uint16(indices).ravel())
        if material is not None:
            primitive["material"] = self.add("materials", material)
        self["meshes"][0]["primitives"].append(primitive)
        return primitive

    def square(self, material=None, z=0, **attributes):
        attributes = {"TEXCOORD_0": self.accessor(SQUARE_UV)} | attributes
        return self.primitive(SQUARE_CORNERS + np.float32([0, 0, z]), [0, 1, 2, 0, 2, 3], material, **attributes)

    def box(self, **attributes):
        return self.primitive(np.float32(BOX_CORNERS), BOX_FACES, **attributes)

    def read(self, folder):
        return load(folder, "a.gltf", json.dumps(self))


def plain(*colour, **fields):
    return {"pbrMetallicRoughness": {"baseColorFactor": colour}, **fields}


@pytest.mark.parametrize(
    "reference",
    [
        {},
        {"texCoord": 1, "extensions": {"KHR_texture_transform": {"scale": [1, -1], "offset": [0, 1]}}},
        {"extensions": {"KHR_texture_transform": {"rotation": np.pi, "texCoord": 1}}},
    ],
)
def test_textures_follow_their_uv_set_and_transform(tmp_path, reference):
    file = Gltf(b"")
    file["images"] = [{"uri": "my%20skin.png"}]
    material = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0} | reference}}
    file.square(material, TEXCOORD_1=file.accessor(1 - SQUARE_UV))
    assert file.read(tmp_path).missing == ["my skin.png"]
    (tmp_path / "my skin.png").write_bytes(RED_ABOVE_BLUE)
    assert above_and_below(file.read(tmp_path)) == (RED, BLUE)


def test_nested_instances_linear_colours_and_metres(tmp_path):
    file = Gltf()
    file.square(plain(0.216, 0, 1, 1))
    hidden = {"mesh": 0, "translation": [9, 9, 9], "extensions": {"KHR_node_visibility": {"visible": False}}}
    file["nodes"] = [{"children": [1, 2, 3], "scale": [2, 2, 2]}, {"mesh": 0}, {"mesh": 0, "translation": [0, 0, 5]}]
    file["nodes"].append(hidden)
    mesh = file.read(tmp_path)
    assert bounds(mesh) == [[0, 0, 0], [2, 2, 10]]
    assert colour_near(mesh, (0, 0, 0)) == (128, 0, 255)
    assert mesh.unit_mm == 1000


def test_the_digest_of_an_opaque_model_is_that_of_release_0_2(tmp_path):
    """Data sets and runs know their models by it."""
    file = Gltf(CLEAR_ABOVE_GREEN)
    file.square(TEXTURED)
    file.box(material=plain(0.2, 0.4, 0.6, 1, alphaMode="BLEND"))
    file["nodes"] = [{"children": [1, 2], "scale": [2, 2, 2]}, {"mesh": 0}, {"mesh": 0, "translation": [0, 0, 5]}]
    assert file.read(tmp_path).digest() == "2b9da8e33f2ae4f3"


def test_joints_place_a_skin_and_its_node_does_not(tmp_path):
    file = Gltf()
    is_top = BOX_CORNERS[:, 2:] > 0
    joints = file.accessor(np.uint8(is_top * [1, 0, 0, 0]))
    file.box(JOINTS_0=joints, WEIGHTS_0=file.accessor(np.uint8([(255, 0, 0, 0)] * 8), normalized=True))
    armature = {"scale": [0.01] * 3, "children": [1, 2, 3]}
    file["nodes"] = [armature, {"mesh": 0, "skin": 0}, {}, {"translation": [0, 0, 100]}]
    inverse_binds = np.float32([np.diag([100, 100, 100, 1])] * 2)
    file["skins"] = [{"joints": [2, 3], "inverseBindMatrices": file.accessor(inverse_binds)}]
    assert bounds(file.read(tmp_path)) == [[0, 0, 0], [1, 2, 4]]


@pytest.mark.parametrize(("node", "height"), [({}, 4), ({"weights": [1]}, 5), ({"weights": [0]}, 3)])
def test_morph_weights_apply_to_sparse_targets(tmp_path, node, height):
    file = Gltf()
    sparse = {
        "count": 4,
        "indices": {"bufferView": file.view(bytes([1, 3, 5, 7])), "componentType": 5121},
        "values": {"bufferView": file.view(np.float32([(0, 0, 2)] * 4).tobytes())},
    }
    target = file.add("accessors", {"componentType": 5126, "type": "VEC3", "count": 8, "sparse": sparse})
    file.box()["targets"] = [{"POSITION": target}]
    file["meshes"][0]["weights"] = [0.5]
    file["nodes"][0] |= node
    assert bounds(file.read(tmp_path)) == [[0, 0, 0], [1, 2, height]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int8, np.int16])
def test_quantised_and_interleaved_attributes(tmp_path, dtype):
    file = Gltf(RED_ABOVE_BLUE)
    rows = (np.hstack([SQUARE_CORNERS, np.zeros((4, 1)), SQUARE_UV, np.zeros((4, 2))]) * np.iinfo(dtype).max).astype(
        dtype
    )
    view = file.view(rows.tobytes(), byteStride=rows[0].nbytes)
    uv = file.accessor(rows[:, 4:6], bufferView=view, byteOffset=4 * rows.itemsize, normalized=True)
    file.square(TEXTURED, TEXCOORD_0=uv, POSITION=file.accessor(rows[:, :3], bufferView=view, normalized=True))
    file["extensionsRequired"] = ["KHR_mesh_quantization"]
    mesh = file.read(tmp_path)
    assert bounds(mesh) == [[0, 0, 0], [1, 1, 0]]
    assert above_and_below(mesh) == (RED, BLUE)


@pytest.mark.parametrize(("mode", "indices"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_face_one_way(tmp_path, mode, indices):
    file = Gltf()
    file.primitive(SQUARE_CORNERS, indices)["mode"] = mode
    file.primitive(9 * SQUARE_CORNERS, [0, 1, 2, 3])["mode"] = 1
    mesh = file.read(tmp_path)
    assert area_vectors(mesh.vertices, mesh.faces).tolist() == [[0, 0, 0.5]] * 2


def test_gpu_instances_are_placed_within_their_node(tmp_path):
    file = Gltf()
    file.box()
    attributes = {
        "TRANSLATION": file.accessor(np.float32([(0, 0, 0), (0, 0, 10)])),
        "ROTATION": file.accessor(np.int8([(0, 0, 0, 127), (0, 0, 127, 0)]), normalized=True),
    }
    file["nodes"][0] |= {"scale": [-1, 1, 2], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}
    mesh = file.read(tmp_path)
    assert bounds(mesh) == [[-1, -2, 0], [1, 2, 26]]
    assert volume(mesh) == pytest.approx(24)  # Though the node mirrors them.


@pytest.mark.parametrize(("wrap", "expected"), [(10497, (RED, BLUE)), (33071, (BLUE, BLUE)), (33648, (BLUE, RED))])
def test_wrap_modes(tmp_path, wrap, expected):
    file = Gltf(RED_ABOVE_BLUE)
    file["textures"][0]["sampler"] = file.add("samplers", {"wrapT": wrap})
    file.square(TEXTURED, TEXCOORD_0=file.accessor(SQUARE_UV + np.float32([0, 1])))
    assert above_and_below(file.read(tmp_path)) == expected


GLOW = {"emissiveFactor": [1, 1, 1], "emissiveTexture": {"index": 0}}
STRONG = {"KHR_materials_emissive_strength": {"emissiveStrength": 4}}


@pytest.mark.parametrize(
    ("material", "expected"),
    [
        (plain(0, 0, 0, 1, **GLOW), (RED, BLUE)),
        (plain(0, 1, 0, 1, **GLOW), ((255, 255, 0), (0, 255, 255))),
        (TEXTURED | {"emissiveFactor": [0, 0.216, 0]}, ((255, 128, 0), (0, 128, 255))),
        (plain(0, 0, 0, 1, emissiveFactor=[0, 0.054, 0], extensions=STRONG), ((0, 128, 0),) * 2),
        (plain(0, 1, 0, 1, **GLOW, extensions={"KHR_materials_unlit": {}}), (GREEN, GREEN)),
    ],
)
def test_emission_adds_to_the_colour(tmp_path, material, expected):
    file = Gltf(RED_ABOVE_BLUE)
    file.square(material)
    assert above_and_below(file.read(tmp_path)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (1, 1)),
        ({"alphaMode": "BLEND"}, (0.32, 0.8)),
        ({"alphaMode": "MASK"}, (0, 1)),
        ({"alphaMode": "MASK", "alphaCutoff": 0.3}, (1, 1)),
        ({"alphaMode": "MASK", "alphaCutoff": 0}, (1, 1)),
    ],
)
def test_alpha_modes(tmp_path, fields, expected):
    file = Gltf(png([(*RED, 102)], [(*GREEN, 255)]))
    file.square(TEXTURED | fields, COLOR_0=file.accessor(np.float32([(1, 1, 1, 0.8)] * 4)))
    file.square(TEXTURED, z=-1)
    mesh = file.read(tmp_path)
    assert above_and_below(mesh, opacity_near) == expected
    assert above_and_below(mesh) == (RED, GREEN)
    assert mesh.textures[mesh.texture_of[-1]].shape[2] == 3


def test_what_is_wholly_clear_is_no_part_of_the_model(tmp_path):
    file = Gltf(CLEAR_ABOVE_GREEN)
    file.square(plain(1, 0, 0, 1))
    file.square(plain(1, 1, 1, 0, alphaMode="BLEND"), z=5)
    file.square(plain(1, 1, 1, 0.4, alphaMode="MASK"), z=6)
    upper_half = file.accessor(SQUARE_UV * np.float32([1, 0.5]))
    file.square(TEXTURED | {"alphaMode": "BLEND"}, z=7, TEXCOORD_0=upper_half)
    mesh = file.read(tmp_path)
    assert bounds(mesh) == [[0, 0, 0], [1, 1, 0]]
    assert mesh.alpha_cutoff is None


def test_draco_with_16_bit_colours(tmp_path):
    file = Gltf()
    colours = np.uint16([(0, 65535, 0)] * 8)
    packed = DracoPy.encode(BOX_CORNERS, BOX_FACES, generic_attributes={7: colours})
    (positions,) = (each["unique_id"] for each in DracoPy.decode(packed).attributes if each["unique_id"] != 7)
    draco = {"bufferView": file.view(packed), "attributes": {"POSITION": positions, "COLOR_0": 7}}
    file.box(COLOR_0=file.accessor(colours, normalized=True))["extensions"] = {"KHR_draco_mesh_compression": draco}
    for accessor in file["accessors"]:
        del accessor["bufferView"]
    mesh = file.read(tmp_path)
    assert mesh.face_areas.sum() == pytest.approx(22, 1e-3)
    assert colour_near(mesh, (0, 0, 0)) == GREEN


def test_meshopt(tmp_path):
    file = Gltf()
    file.box()
    nothing = file.add("buffers", {"byteLength": 96, "extensions": {"EXT_meshopt_compression": {"fallback": True}}})
    for view, values, mode in [
        (0, np.float32(BOX_CORNERS), "ATTRIBUTES"),
        (1, np.uint16(BOX_FACES).ravel(), "TRIANGLES"),
    ]:
        packed = file["bufferViews"][file.view(meshopt.encode_gltf_buffer(values, mode))]
        packed = packed | {"count": len(values), "byteStride": values[0].nbytes, "mode": mode}
        file["bufferViews"][view] |= {"buffer": nothing, "extensions": {"EXT_meshopt_compression": packed}}
    file["extensionsRequired"] = ["EXT_meshopt_compression"]
    assert volume(file.read(tmp_path)) == pytest.approx(6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"asset": {"version": "1.0"}}, "it is glTF 1"),
        ({"asset": {}, "meshes": {"box": {}}}, "it is glTF 1"),
        ({"extensionsRequired": ["KHR_texture_basisu"]}, "requires KHR_texture_basisu"),
        ({"extensionsRequired": ["KHR_materials_transmission"]}, "requires KHR_materials_transmission"),
        ({"nodes": [{"mesh": 0, "children": [1]}, {"children": [0]}]}, "contains itself"),
        ({"nodes": [{"mesh": -1}]}, r"specification.*nodes\[0\].mesh"),
    ],
)
def test_a_bad_document_is_refused_with_the_cause(tmp_path, changes, cause):
    file = Gltf()
    file.box()
    file.update(changes)
    with pytest.raises(PosewrightError, match=cause):
        file.read(tmp_path)


def test_instances_past_the_limit_are_refused_before_they_are_made(tmp_path):
    file = Gltf()
    file.primitive(SQUARE_CORNERS, [0, 1, 2] * 1000)
    zeros = file.add("accessors", {"componentType": 5126, "type": "VEC3", "count": 10_001})
    file["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": zeros}}}
    with pytest.raises(PosewrightError, match="over 10,000,000 faces"):
        file.read(tmp_path)


def test_a_map_with_other_uvs_than_the_colours_is_named_and_left_out(tmp_path, capsys):
    file = Gltf(RED_ABOVE_BLUE, png([GREEN]))
    glow = {"emissiveFactor": [1, 1, 1], "emissiveTexture": {"index": 1, "texCoord": 1}}
    file.square(TEXTURED | glow, TEXCOORD_1=file.accessor(1 - SQUARE_UV))
    assert above_and_below(file.read(tmp_path)) == (RED, BLUE)
    assert "image 1 other UVs" in " ".join(capsys.readouterr().err.split())
