"""STEP."""

import re

import numpy as np
import pytest

from mesh_files import bounds, colour_near, load, volume
from posecore import PosewrightError
from render import load_mesh
from support import BOX_CORNERS, BOX_QUADS, outside


class Step:
    """A file in inches."""

    def __init__(self):
        self.entities = []
        millimetre = self.add("(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))")
        length = self.add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{millimetre})")
        exponents = self.add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
        inch = self.add(f"(CONVERSION_BASED_UNIT('INCH',{length}) LENGTH_UNIT() NAMED_UNIT({exponents}))")
        radian = self.add("(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.))")
        units = f"GLOBAL_UNIT_ASSIGNED_CONTEXT(({inch},{radian}))"
        self.context = self.add(f"(GEOMETRIC_REPRESENTATION_CONTEXT(3) {units} REPRESENTATION_CONTEXT('',''))")
        self.application = self.add("APPLICATION_CONTEXT('automotive design')")
        self.origin = self.frame((0, 0, 0))

    def add(self, entity):
        self.entities.append(entity)
        return f"#{len(self.entities)}"

    def triple(self, kind, values):
        return self.add(f"{kind}('',({','.join(f'{value:f}' for value in values)}))")

    def frame(self, origin, z=(0, 0, 1), x=(1, 0, 0)):
        axes = f"{self.triple('DIRECTION', z)},{self.triple('DIRECTION', x)}"
        return self.add(f"AXIS2_PLACEMENT_3D('',{self.triple('CARTESIAN_POINT', origin)},{axes})")

    def box(self):
        points = [self.triple("CARTESIAN_POINT", corner) for corner in BOX_CORNERS]
        faces = []
        for quad in BOX_QUADS:
            a, b, c, _ = BOX_CORNERS[list(quad)]
            plane = self.add(f"PLANE('',{self.frame(a, np.cross(b - a, c - a), b - a)})")
            loop = self.add(f"POLY_LOOP('',({','.join(points[corner] for corner in quad)}))")
            bound = self.add(f"FACE_OUTER_BOUND('',{loop},.T.)")
            faces.append(self.add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
        shell = self.add(f"CLOSED_SHELL('',({','.join(faces)}))")
        return self.add(f"FACETED_BREP('',{shell})")

    def ball(self, radius):
        pole = self.add(f"VERTEX_POINT('',{self.triple('CARTESIAN_POINT', (0, 0, -radius))})")
        loop = self.add(f"VERTEX_LOOP('',{pole})")
        bound = self.add(f"FACE_BOUND('',{loop},.T.)")
        surface = self.add(f"SPHERICAL_SURFACE('',{self.origin},{radius:f})")
        face = self.add(f"ADVANCED_FACE('',({bound}),{surface},.T.)")
        shell = self.add(f"CLOSED_SHELL('',({face}))")
        return self.add(f"MANIFOLD_SOLID_BREP('',{shell})")

    def paint(self, item, colour):
        entity = self.add(f"COLOUR_RGB('',{','.join(f'{value / 255:f}' for value in colour)})")
        for wrapper in (
            "FILL_AREA_STYLE_COLOUR('',{})",
            "FILL_AREA_STYLE('',({}))",
            "SURFACE_STYLE_FILL_AREA({})",
            "SURFACE_SIDE_STYLE('',({}))",
            "SURFACE_STYLE_USAGE(.BOTH.,{})",
            "PRESENTATION_STYLE_ASSIGNMENT(({}))",
            f"STYLED_ITEM('',({{}}),{item})",
            f"MECHANICAL_DESIGN_GEOMETRIC_PRESENTATION_REPRESENTATION('',({{}}),{self.context})",
        ):
            entity = self.add(wrapper.format(entity))
        return item

    def product(self, *items):
        """Its definition and its representation."""
        field = self.add(f"PRODUCT_CONTEXT('',{self.application},'mechanical')")
        product = self.add(f"PRODUCT('p','p','',({field}))")
        formation = self.add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
        stage = self.add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{self.application},'design')")
        definition = self.add(f"PRODUCT_DEFINITION('design','',{formation},{stage})")
        representation = self.add(f"SHAPE_REPRESENTATION('',({','.join([self.origin, *items])}),{self.context})")
        shape = self.add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
        self.add(f"SHAPE_DEFINITION_REPRESENTATION({shape},{representation})")
        return definition, representation

    def assemble(self, part, frames):
        definition, representation = self.product(*frames)
        for frame in frames:
            use = self.add(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('{frame[1:]}','','',{definition},{part[0]},$)")
            move = self.add(f"ITEM_DEFINED_TRANSFORMATION('','',{self.origin},{frame})")
            relation = self.add(
                f"(REPRESENTATION_RELATIONSHIP('','',{part[1]},{representation}) "
                f"REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION({move}) SHAPE_REPRESENTATION_RELATIONSHIP())"
            )
            shape = self.add(f"PRODUCT_DEFINITION_SHAPE('','',{use})")
            self.add(f"CONTEXT_DEPENDENT_SHAPE_REPRESENTATION({relation},{shape})")

    def text(self):
        header = (
            "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\nFILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
        )
        data = "".join(f"#{number} = {entity};\n" for number, entity in enumerate(self.entities, 1))
        return f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{data}ENDSEC;\nEND-ISO-10303-21;\n"


def box_text():
    file = Step()
    file.product(file.box())
    return file.text()


def test_an_assembly_has_its_instances_and_colours_in_millimetres(tmp_path, capsys):
    file = Step()
    part = file.product(file.paint(file.box(), (200, 120, 40)))
    file.assemble(part, [file.frame((0, 0, 0)), file.frame((10, 0, 0), x=(0, 1, 0))])
    mesh = load(tmp_path, "Gehäuse 1.STP", file.text())
    assert bounds(mesh) == [[0, 0, 0], [254, 50.8, 76.2]]
    assert volume(mesh) == pytest.approx(12 * 25.4**3)
    assert colour_near(mesh, (0, 0, 0)) == (200, 120, 40)
    assert mesh.unit_mm == 1
    assert not capsys.readouterr().err


@pytest.mark.parametrize("radius", [0.01, 100])
def test_curves_are_as_fine_at_any_size(tmp_path, radius):
    file = Step()
    file.product(file.ball(radius))
    mesh = load(tmp_path, "a.step", file.text())
    middles = mesh.vertices[mesh.faces].mean(1)
    assert np.linalg.norm(middles, axis=1).min() > 0.995 * 25.4 * radius
    assert len(mesh.faces) < 20_000


REFUSED = {
    "cut": (box_text()[:2000], "cut short"),
    "other": ("hello", "not STEP"),
    "lost_face": (re.sub(r"#\d+ = FACE_SURFACE.*\n", "", box_text(), count=1), "damaged"),
    "other_file": (box_text().replace("DATA;", "DATA;\n#999 = DOCUMENT_FILE('lid.stp','','',$,'',$);"), "lid.stp"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_is_not_whole_is_refused(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(PosewrightError, match=cause):
        load(tmp_path, "a.step", content)


def test_a_part_matches_its_stl():
    part = load_mesh(outside("ordinary/trimesh/featuretype.STEP"))
    in_inches = load_mesh(outside("meshes/featuretype.STL"))
    assert part.face_areas.sum() == pytest.approx(in_inches.face_areas.sum() * 25.4**2, 1e-3)
    assert part.vertices.max(0) == pytest.approx(in_inches.vertices.max(0) * 25.4, 1e-4)
