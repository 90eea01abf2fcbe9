"""Geomview's Object File Format, with vertex or face colours."""

import re

import numpy as np

from render.meshes.formats.text import decode, numbers, table, unit_colours, whole, word_counts
from render.meshes.mesh import PLAIN_GREY
from render.meshes.polygons import Polygons, UnreadableError, check_face_count
from render.meshes.resources import Resources
from render.meshes.triangulation import ragged_index

# ModelNet's files have no break between the keyword and the counts.
_HEADER = re.compile(r"\s*(?:(?:ST)?(C?)(N?)OFF)?\s*(\d{1,12})[ \t]+(\d{1,12})\b.*")


def read_off(data: bytes, resources: Resources) -> list[Polygons]:
    text = re.sub(r"#.*", "", decode(data))
    header = _HEADER.match(text)
    if not header:
        raise UnreadableError("it does not start with OFF and the numbers of vertices and faces")
    vertex_count, face_count = int(header[3]), int(header[4])
    check_face_count(face_count)
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    if len(lines) < vertex_count + face_count:
        raise UnreadableError(f"it is cut short: it announces {vertex_count:,} vertices and {face_count:,} faces")

    colour_column = 6 if header[2] else 3
    values, _ = table(lines[:vertex_count], colour_column + 3, colour_column + 3 if header[1] else 3, "vertex")
    face_lines = lines[vertex_count : vertex_count + face_count]
    counts, flat = word_counts(face_lines), numbers(" ".join(face_lines))
    starts = np.cumsum(counts) - counts
    sizes = whole(flat[starts])
    if ((sizes < 0) | (sizes >= counts)).any():
        raise UnreadableError("a face lists fewer corners than it announces")
    part = Polygons(values[:, :3], whole(flat[ragged_index(starts + 1, sizes)]), sizes)

    if header[1]:
        part.colours = part.at_corners(unit_colours(values[:, colour_column:]))
    elif (coloured := counts >= sizes + 4).any():
        colours = np.full((face_count, 3), PLAIN_GREY / 255)
        colours[coloured] = unit_colours(flat[(starts + sizes + 1)[coloured, None] + np.arange(3)])
        part.colours = np.repeat(colours, sizes, 0)
    return [part]
