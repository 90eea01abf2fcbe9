"""What a 3MF file builds: its items and their components, which may be in several parts of the archive."""

from functools import cache

import numpy as np

from render.meshes.formats.archive import Archive
from render.meshes.formats.text import numbers
from render.meshes.formats.threemf.model import Model
from render.meshes.formats.threemf.properties import Properties
from render.meshes.formats.threemf.slicers import SlicerVolumes, holds_only_settings
from render.meshes.polygons import Parts, Polygons, check_placement_count
from render.meshes.resources import Resources

UNITS_MM = {"micron": 1e-3, "millimeter": 1.0, "centimeter": 10.0, "inch": 25.4, "foot": 304.8, "meter": 1e3}


def read_3mf(data: bytes, resources: Resources) -> list[Polygons]:
    archive = Archive(data)
    root = Model(archive, "_rels/.rels").start_part
    root_volumes = SlicerVolumes.read(archive)

    @cache
    def model(name: str) -> Model:
        return Model(archive, name)

    def volumes(name: str) -> SlicerVolumes:
        return root_volumes if name == root else SlicerVolumes()

    @cache
    def shape(name: str, object_id: str) -> Polygons:
        thing = model(name).resources[object_id]
        vertices = numbers(" ".join(thing.vertices)).reshape(-1, 3)
        part = Polygons.of_triangles(vertices, numbers(" ".join(thing.corners), np.int64).reshape(-1, 3))
        Properties(model(name), archive, resources).paint(part, thing)
        return part.only(volumes(name).printed_triangles(object_id, len(part.sizes)))

    resources.unit_mm = UNITS_MM[model(root).unit]
    parts = Parts()
    pending = [(root, item, np.eye(4)) for item in model(root).items]
    for part_name, reference, parent in pending:  # The list grows as components are found.
        check_placement_count(len(pending))
        name = next((value for key, value in reference.items() if key.endswith(":path")), part_name)
        transform = np.eye(4)
        if "transform" in reference:
            transform[:3] = numbers(reference["transform"]).reshape(4, 3).T
        transform = parent @ transform
        object_id = reference["objectid"]
        thing = model(name).resources[object_id]
        if holds_only_settings(thing):
            continue
        pending += [(name, component, transform) for component in volumes(name).printed_components(object_id, thing)]
        if thing.vertices and thing.attributes.get("type", "model") in ("model", "surface"):
            parts.add(shape(name, object_id).placed(transform))
    return parts
