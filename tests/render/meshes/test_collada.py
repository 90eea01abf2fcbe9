"""COLLADA."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh_files import (
    BLUE,
    CLEAR_ABOVE_GREEN,
    RED,
    RED_ABOVE_BLUE,
    above_and_below,
    bounds,
    colour_near,
    load,
    opacity_near,
    volume,
    zipped,
)
from posecore import PosewrightError
from render.meshes.mesh import Wrap
from support import BOX_CORNERS, BOX_QUADS


def source(name, values, parameters, kind="float"):
    stride = 16 if parameters == ["TRANSFORM"] else len(parameters)
    text = " ".join(map(str, np.ravel(values)))
    types = {"float": "float4x4" if stride == 16 else "float", "Name": "name", "IDREF": "IDREF"}
    declared = "".join(f'<param name="{each}" type="{types[kind]}"/>' for each in parameters)
    return (
        f'<source id="{name}"><{kind}_array id="{name}-a" count="{np.size(values)}">{text}</{kind}_array>'
        f'<technique_common><accessor source="#{name}-a" count="{np.size(values) // stride}" stride="{stride}">'
        f"{declared}</accessor></technique_common></source>"
    )


def geometry(vertices, faces, name="g", colours=None):
    """Its first UV set is upside down, and its second is x and y."""
    uv = np.asarray(vertices)[:, :2]
    sources = source(f"{name}p", vertices, "XYZ") + source(f"{name}0", 1 - uv, "ST") + source(f"{name}1", uv, "ST")
    inputs = f'<input semantic="VERTEX" source="#{name}v" offset="0"/>'
    inputs += "".join(f'<input semantic="TEXCOORD" source="#{name}{n}" offset="0" set="{n}"/>' for n in (0, 1))
    if colours is not None:
        sources += source(f"{name}c", colours, "RGB")
        inputs += f'<input semantic="COLOR" source="#{name}c" offset="0"/>'
    counts, corners = " ".join(str(len(face)) for face in faces), " ".join(map(str, np.ravel(faces)))
    return (
        f'<geometry id="{name}"><mesh>{sources}<vertices id="{name}v"><input semantic="POSITION" source="#{name}p"/>'
        f'</vertices><polylist material="s">{inputs}<vcount>{counts}</vcount><p>{corners}</p></polylist>'
        "</mesh></geometry>"
    )


SQUARE_CORNERS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
SQUARE_GEOMETRY = geometry(SQUARE_CORNERS, [(0, 1, 2, 3)])
BOX_GEOMETRY = geometry(BOX_CORNERS, BOX_QUADS)
INSTANCE = (
    '<instance_geometry url="#g"><bind_material><technique_common><instance_material symbol="s" target="#m">'
    '<bind_vertex_input semantic="uv" input_semantic="TEXCOORD" input_set="1"/></instance_material>'
    "</technique_common></bind_material></instance_geometry>"
)
TEXTURE = '<texture texture="sampler" texcoord="uv"/>'
SAMPLER_1_4 = (
    '<newparam sid="surface"><surface type="2D"><init_from>i</init_from></surface></newparam>'
    '<newparam sid="sampler"><sampler2D><source>surface</source><wrap_t>MIRROR</wrap_t></sampler2D></newparam>'
)
SAMPLER_1_5 = '<newparam sid="sampler"><sampler2D><instance_image url="#i"/></sampler2D></newparam>'


def dae(shapes=SQUARE_GEOMETRY, nodes=f"<node>{INSTANCE}</node>", shader="", asset="", more="", newer=False):
    image = "<ref>my%20t.png</ref>" if newer else "my%20t.png"
    namespace = "2008/03" if newer else "2005/11"
    effect = f"{SAMPLER_1_5 if newer else SAMPLER_1_4}<technique><phong>{shader}</phong></technique>"
    return (
        f'<COLLADA xmlns="http://www.collada.org/{namespace}/COLLADASchema"><asset>{asset}</asset>'
        f'<library_images><image id="i"><init_from>{image}</init_from></image></library_images>'
        f'<library_effects><effect id="e"><profile_COMMON>{effect}</profile_COMMON></effect></library_effects>'
        '<library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>'
        f"<library_geometries>{shapes}</library_geometries>{more}"
        f'<library_visual_scenes><visual_scene id="v">{nodes}</visual_scene></library_visual_scenes>'
        '<scene><instance_visual_scene url="#v"/></scene></COLLADA>'
    )


def test_instances_unit_and_up_axis(tmp_path):
    library = f'<library_nodes><node id="n"><scale>-1 1 1</scale>{INSTANCE}</node></library_nodes>'
    nodes = (
        '<node><instance_node url="#n"/><instance_light url="#gone"/></node>'
        '<node><translate>10,5 0 0</translate><rotate>0 0 1 90</rotate><instance_node url="#n"/></node>'
    )
    asset = '<unit meter="0.0254"/><up_axis>Z_UP</up_axis>'
    mesh = load(tmp_path, "a.dae", dae(BOX_GEOMETRY, nodes, asset=asset, more=library))
    assert bounds(mesh) == [[-1, -1, 0], [10.5, 2, 3]]
    assert volume(mesh) == pytest.approx(12)
    assert (mesh.unit_mm, mesh.up_axis) == (25.4, "z")


def test_a_model_far_from_the_origin_keeps_its_shape(tmp_path):
    mesh = load(tmp_path, "a.dae", dae(geometry(BOX_CORNERS / 10 + (5e5, 6e6, 100), BOX_QUADS)))
    assert mesh.face_areas.sum() == pytest.approx(0.22)


@pytest.mark.parametrize("newer", [False, True])
def test_a_texture_is_found_beside_the_file_or_in_the_archive(tmp_path, newer):
    text = dae(shader=f"<diffuse>{TEXTURE}</diffuse>", newer=newer)
    assert load(tmp_path, "a.dae", text).missing == ["my t.png"]
    members = {"manifest.xml": "<dae_root>./x/b.dae</dae_root>", "a.dae": "", "x/b.dae": text}
    mesh = load(tmp_path, "a.zae", zipped(members | {"x/my t.png": RED_ABOVE_BLUE}))
    assert above_and_below(mesh) == (RED, BLUE)
    assert mesh.wraps(0) == (Wrap.REPEAT, Wrap.REPEAT if newer else Wrap.MIRROR)
    (tmp_path / "my t.png").write_bytes(RED_ABOVE_BLUE)
    assert load(tmp_path, "a.dae", text.encode("utf-16")).digest() == mesh.digest()


@pytest.mark.parametrize(("tool", "expected"), [("SketchUp", (55, 0, 255)), ("Blender 4.2", (128, 0, 255))])
def test_colours_are_srgb_unless_blender_wrote_them(tmp_path, tool, expected):
    asset = f"<contributor><authoring_tool>{tool}</authoring_tool></contributor>"
    text = dae(shader="<diffuse><color>0.216 0 1 1</color></diffuse>", asset=asset)
    assert colour_near(load(tmp_path, "a.dae", text), (0, 0, 0)) == expected


def test_vertex_colours_stand_in_for_a_plain_material(tmp_path):
    shape = geometry(SQUARE_CORNERS, [(0, 1, 2, 3)], colours=[(0, 0, 1), (0, 0, 1), (1, 0, 0), (1, 0, 0)])
    mesh = load(tmp_path, "a.dae", dae(shape, shader="<diffuse><color>0 1 0 1</color></diffuse>"))
    assert [tuple(colour) for colour in mesh.colours[0]] == [BLUE, BLUE, RED]


@pytest.mark.parametrize(
    ("mode", "transparent", "transparency", "expected"),
    [
        ("A_ONE", "<color>0 0 0 0.8</color>", 0.5, (0.4, 0.4)),
        ("RGB_ZERO", "<color>0.8 0.8 0.8 1</color>", 0.5, (0.6, 0.6)),
        ("A_ONE", "<color>1 1 1 1</color>", 0, (1, 1)),
        ("A_ONE", TEXTURE, 1, (0, 1)),
    ],
)
def test_transparency(tmp_path, capsys, mode, transparent, transparency, expected):
    (tmp_path / "my t.png").write_bytes(CLEAR_ABOVE_GREEN)
    shader = f'<diffuse>{TEXTURE}</diffuse><transparent opaque="{mode}">{transparent}</transparent>'
    shader += f"<transparency><float>{transparency}</float></transparency>"
    assert above_and_below(load(tmp_path, "a.dae", dae(shader=shader)), opacity_near) == expected
    assert not capsys.readouterr().err


def test_a_skin_over_a_morph_follows_both(tmp_path):
    morph = (
        f'<controller id="morph"><morph source="#g">{source("t", ["wide"], ["MORPH_TARGET"], "IDREF")}'
        f'{source("tw", [0.5], ["MORPH_WEIGHT"])}<targets><input semantic="MORPH_TARGET" source="#t"/>'
        '<input semantic="MORPH_WEIGHT" source="#tw"/></targets></morph></controller>'
    )
    skin = (
        f'<controller id="skin"><skin source="#morph">{source("j", ["bone"], ["JOINT"], "Name")}'
        f"{source('b', np.diag([100, 100, 100, 1]), ['TRANSFORM'])}{source('w', [1], ['WEIGHT'])}"
        '<joints><input semantic="JOINT" source="#j"/><input semantic="INV_BIND_MATRIX" source="#b"/></joints>'
        '<vertex_weights count="8"><input semantic="JOINT" source="#j" offset="0"/>'
        f'<input semantic="WEIGHT" source="#w" offset="1"/><vcount>{"1 " * 8}</vcount><v>{"0 " * 16}</v>'
        "</vertex_weights></skin></controller>"
    )
    nodes = (
        '<node id="rig"><scale>0.01 0.01 0.01</scale><node sid="bone"><translate>0 0 100</translate></node>'
        '<node><instance_controller url="#skin"><skeleton>#rig</skeleton></instance_controller></node></node>'
    )
    shapes = BOX_GEOMETRY + geometry(BOX_CORNERS * (3, 1, 1), BOX_QUADS, "wide")
    text = dae(shapes, nodes, more=f"<library_controllers>{morph}{skin}</library_controllers>")
    assert bounds(load(tmp_path, "a.dae", text)) == [[0, 0, 1], [2, 2, 4]]


DOUBLING = "".join(
    f'<node id="n{level + 1}"><instance_node url="#n{level}"/><instance_node url="#n{level}"/></node>'
    for level in range(40)
)
REFUSED = {
    "cut": (dae()[:-200], "cut short"),
    "other": ("<svg/>", "not a COLLADA"),
    "elsewhere": (dae(nodes='<node><instance_geometry url="b.dae#g"/></node>'), "b.dae"),
    "holes": (dae().replace("</mesh>", "<polygons><ph/></polygons></mesh>"), "holes"),
    "endless": (dae(nodes=f'<node id="n0">{INSTANCE}</node>{DOUBLING}'), "over 200,000 objects"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(PosewrightError, match=cause):
        load(tmp_path, "a.dae", content)


@given(st.integers(0, 2**32))
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, seed):
    words = dae(BOX_GEOMETRY, shader=f"<diffuse>{TEXTURE}</diffuse>").split(" ")
    random = np.random.default_rng(seed)
    words[random.integers(len(words))] = random.choice(["", "9", "-1", "nan", "1e99", 'x="y"'])
    try:
        mesh = load(tmp_path_factory.mktemp("mangled"), "a.dae", " ".join(words))
    except PosewrightError as error:
        assert "a.dae" in str(error)
    else:
        assert np.isfinite(mesh.vertices).all()
