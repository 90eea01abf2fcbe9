"""3MF."""

import pytest

from mesh_files import (
    BLUE,
    CLEAR_ABOVE_GREEN,
    GREEN,
    above_and_below,
    bounds,
    colour_near,
    load,
    object_xml,
    three_mf,
    volume,
)
from posecore import PosewrightError
from support import BOX_CORNERS, BOX_FACES


def test_3mf_components_in_other_parts_are_placed(tmp_path):
    parts = "".join(
        f'<component p:path="/3D/b.model" objectid="1" transform="1 0 0 0 1 0 0 0 1 {x} 0 0"/>' for x in (0, 4)
    )
    content = three_mf(
        f'<object id="7"><components>{parts}</components></object>',
        '<item objectid="7" transform="0 1 0 -1 0 0 0 0 1 10 0 0"/>',
        'unit="inch"',
        **{"3D/b.model": f"<model><resources>{object_xml()}</resources></model>"},
    )
    mesh = load(tmp_path, "a.3mf", content)
    assert (mesh.vertices.min(0).tolist(), mesh.vertices.max(0).tolist()) == ([8, 0, 0], [10, 5, 3])
    assert mesh.unit_mm == 25.4


BASES = '<basematerials id="2"><base displaycolor="#FF0000"/><base displaycolor="#0000FF"/></basematerials>'


def test_a_mirrored_item_keeps_its_outside(tmp_path):
    content = three_mf(object_xml(), '<item objectid="1" transform="-1 0 0 0 1 0 0 0 1 0 0 0"/>')
    assert volume(load(tmp_path, "a.3mf", content)) == pytest.approx(6)


@pytest.mark.parametrize(("values", "expected"), [("0.6 0.2", (64, 0, 191)), ("0 0", (128, 0, 128)), ("1", BLUE)])
def test_composite_materials_mix_their_bases(tmp_path, values, expected):
    mixture = f'<m:compositematerials id="3" matid="2" matindices="1 0"><m:composite values="{values}"/>'
    content = three_mf(f"{BASES}{mixture}</m:compositematerials>" + object_xml(attributes='pid="3" pindex="0"'))
    assert colour_near(load(tmp_path, "a.3mf", content), (0, 0, 0)) == expected


def test_a_translucent_colour_is_blended_over_its_material(tmp_path):
    colour = '<m:colorgroup id="3"><m:color color="#00FF0080"/></m:colorgroup>'
    layers = '<m:multiproperties id="4" pids="2 3"><m:multi pindices="1"/></m:multiproperties>'
    content = three_mf(BASES + colour + layers + object_xml(attributes='pid="4" pindex="0"'))
    assert colour_near(load(tmp_path, "a.3mf", content), (0, 0, 0)) == (0, 188, 187)


def test_the_material_shows_through_a_clear_texture(tmp_path):
    corners = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
    uv = "".join(f'<m:tex2coord u="{x}" v="{y + 1}"/>' for x, y, _ in corners)
    texture = f'<m:texture2d id="5" path="/T.png" tilestylev="mirror"/><m:texture2dgroup id="3" texid="5">{uv}'
    layers = "".join(f'<m:multi pindices="1 {corner}"/>' for corner in range(4))
    shape = object_xml(
        corners, [(0, 1, 2), (0, 2, 3)], paint=lambda face: 'pid="4" p1="{}" p2="{}" p3="{}"'.format(*face)
    )
    groups = f'{BASES}{texture}</m:texture2dgroup><m:multiproperties id="4" pids="2 3">{layers}</m:multiproperties>'
    mesh = load(tmp_path, "a.3mf", three_mf(groups + shape, **{"t.png": CLEAR_ABOVE_GREEN}))
    assert above_and_below(mesh) == (GREEN, BLUE)
    assert mesh.alpha_cutoff is None


def prusa_project(kind):
    volumes = "".join(
        f'<volume firstid="{first}" lastid="{first + 11}"><metadata type="volume" key="volume_type" value="{each}"/>'
        "</volume>"
        for first, each in ((0, "ModelPart"), (12, kind))
    )
    shape = object_xml([*BOX_CORNERS, *(5 * BOX_CORNERS)], [*BOX_FACES, *(BOX_FACES + 8)])
    return three_mf(shape, **{"Metadata/Slic3r_PE_model.config": f'<config><object id="1">{volumes}</object></config>'})


def bambu_project(kind):
    components = '<component objectid="2"/><component objectid="3"/>'
    objects = object_xml(key=2) + object_xml(5 * BOX_CORNERS, key=3)
    parts = f'<part id="2" subtype="normal_part"/><part id="3" subtype="{kind}"/>'
    return three_mf(
        f'{objects}<object id="1"><components>{components}</components></object>',
        **{"Metadata/model_settings.config": f'<config><object id="1">{parts}</object></config>'},
    )


def cura_project():
    mark = '<metadatagroup><metadata name="cura:anti_overhang_mesh">True</metadata></metadatagroup><mesh>'
    blocker = object_xml(5 * BOX_CORNERS, key=2).replace("<mesh>", mark)
    return three_mf(object_xml() + blocker, '<item objectid="1"/><item objectid="2"/>')


@pytest.mark.parametrize(
    "content",
    [prusa_project("SupportBlocker"), bambu_project("modifier_part"), cura_project()],
    ids=["prusa", "bambu", "cura"],
)
def test_a_slicers_modifiers_are_no_part_of_the_model(tmp_path, content):
    assert bounds(load(tmp_path, "a.3mf", content)) == [[0, 0, 0], [1, 2, 3]]


REFUSED = {
    "prusa": (prusa_project("NegativeVolume"), "negative volume"),
    "bambu": (bambu_project("negative_part"), "negative volume"),
    "required": (three_mf(object_xml(), attributes='xmlns:s="x/slice/2015/07" requiredextensions="s"'), "x/slice"),
    "beams": (three_mf(object_xml().replace("</mesh>", "<b:beamlattice/></mesh>")), "beamlattice"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_would_change_the_shape_is_refused_not_dropped(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(PosewrightError, match=cause):
        load(tmp_path, "a.3mf", content)
