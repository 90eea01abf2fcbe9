"""Small mesh files of every format, and ways to look at what was read from them."""

import io
import os
import re
import struct
import zipfile

import numpy as np
import trimesh
from PIL import Image

from render import load_mesh
from support import BOX_CORNERS, BOX_FACES, BOX_QUADS

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
VERTEX_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in BOX_CORNERS)
QUAD_LINES = "".join(f"4 {a} {b} {c} {d}\n" for a, b, c, d in BOX_QUADS)
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl a b\nf 1/1 2/2 3/3 4/4\n"


def load(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_mesh(folder / name)


def png(*rows):
    file = io.BytesIO()
    Image.fromarray(np.array(rows, np.uint8)).save(file, "PNG")
    return file.getvalue()


RED_ABOVE_BLUE = png([RED] * 2, [BLUE] * 2)
CLEAR_ABOVE_GREEN = png([(*RED, 0)] * 2, [(*GREEN, 255)] * 2)


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def _nearest(mesh, point):
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), 400 * len(mesh.faces))
    faces = np.arange(len(weights)) % len(mesh.faces)
    places = np.einsum("nk,nki->ni", weights, mesh.vertices[mesh.faces[faces]])
    nearest = [np.linalg.norm(places - point, axis=1).argmin()]
    return faces[nearest], weights[nearest]


def colour_near(mesh, point):
    return tuple(np.rint(255 * mesh.colours_at(*_nearest(mesh, point))[0]).astype(int).tolist())


def opacity_near(mesh, point):
    return round(float(mesh.opacity_at(*_nearest(mesh, point))[0]), 2)


def above_and_below(mesh, look=colour_near):
    """In the upper and the lower half of the unit square."""
    return look(mesh, (0.5, 0.8, 0)), look(mesh, (0.5, 0.2, 0))


def bounds(mesh):
    return [(corner.round(4) + 0).tolist() for corner in (mesh.vertices.min(0), mesh.vertices.max(0))]


def volume(mesh):
    """Positive if the faces' fronts are outside."""
    return np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6


def ply_header(style, vertices, faces, vertex_extra="", face_extra="", comment=""):
    return (
        f"ply\nformat {style} 1.0\n{comment}element vertex {vertices}\nproperty float x\nproperty float y\n"
        f"property float z\n{vertex_extra}element face {faces}\nproperty list uchar int vertex_indices\n"
        f"{face_extra}end_header\n"
    )


def binary_ply(order, polygons, newline="\n"):
    style = {"<": "binary_little_endian", ">": "binary_big_endian"}[order]
    body = b"".join(struct.pack(f"{order}B{len(p)}i", len(p), *p) for p in polygons)
    header = ply_header(style, 8, len(polygons)).replace("\n", newline)
    return header.encode() + BOX_CORNERS.astype(f"{order}f4").tobytes() + body


def exported(kind):
    content = trimesh.Trimesh(BOX_CORNERS, BOX_FACES).export(file_type=kind)
    return content.encode() if isinstance(content, str) else content


def three_mf(resources, build='<item objectid="1"/>', attributes='unit="millimeter"', **members):
    relation = '<Relationship Target="/3D/a.model" Type="http://schemas.microsoft.com/x/3dmodel"/>'
    model = f"<model {attributes}><resources>{resources}</resources><build>{build}</build></model>"
    return zipped({"_rels/.rels": f"<Relationships>{relation}</Relationships>", "3D/a.model": model, **members})


def object_xml(vertices=BOX_CORNERS, faces=BOX_FACES, attributes="", paint=lambda face: "", key=1):
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}" {paint((a, b, c))}/>' for a, b, c in faces)
    mesh = f"<vertices>{points}</vertices><triangles>{triangles}</triangles>"
    return f'<object id="{key}" {attributes}><mesh>{mesh}</mesh></object>'


def crash(path):
    """A reader for a worker process, which can import it from here."""
    os._exit(139)


def hang(path):
    """A reader that stays in native code."""
    re.fullmatch("(a+)+b", "a" * 100)
