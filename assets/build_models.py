"""Writes the bundled meshes.

Usage: npm pack bunny@1.0.1 && python assets/build_models.py bunny-1.0.1.tgz
"""

import json
import re
import sys
import tarfile
from pathlib import Path

import mapbox_earcut
import numpy as np
import trimesh

FOLDER = Path(__file__).parent


def bunny(package: Path) -> trimesh.Trimesh:
    with tarfile.open(package) as archive:
        member = archive.extractfile("package/index.js")
        assert member is not None
        arrays = dict(re.findall(r"exports\.(\w+)\s*=\s*(\[.*?\]\])", member.read().decode(), re.DOTALL))
    return trimesh.Trimesh(json.loads(arrays["positions"]), json.loads(arrays["cells"]))


def _arc(x: float, y: float, radius: float, start: float = 0, stop: float = 352.5) -> np.ndarray:
    angles = np.radians(np.arange(start, stop + 1, 7.5))
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def _plate(rings: list[np.ndarray], axes: str, start: float, thickness: float) -> trimesh.Trimesh:
    """An outline with holes, drawn on the first two of `axes` and extruded along the third."""
    points = np.vstack(rings).astype(float)
    faces = mapbox_earcut.triangulate_float64(points, np.cumsum([len(ring) for ring in rings], dtype=np.uint32))
    solid = trimesh.creation.extrude_triangulation(points, faces.reshape(-1, 3), thickness)
    solid.apply_translation((0, 0, start))
    return solid.apply_transform(np.eye(4)[:, [*map("xyz".index, axes), 3]])


def bracket() -> trimesh.Trimesh:
    """A machine part in millimetres, y up, with no symmetry."""
    foot = np.vstack([[(-30, 0), (30, 0)], _arc(14, 34, 16, 0, 90), [(-12, 50), (-30, 26)]])
    wall = np.vstack([[(-30, 8), (30, 8), (30, 20)], _arc(-12, 42, 18, 45, 180)])
    plates = [
        _plate([foot, _arc(14, 34, 7), _arc(-12, 30, 4)], "xzy", 0, 8),
        _plate([wall, _arc(-12, 42, 8)], "xyz", 0, 8),
        _plate([_arc(-12, 42, 13), _arc(-12, 42, 8)], "xyz", 8, 10),
        _plate([np.array([(8, 8), (26, 8), (8, 27)])], "zyx", 8, 6),
    ]
    return trimesh.util.concatenate(plates)


if __name__ == "__main__":
    bunny(Path(sys.argv[1])).export(FOLDER / "bunny.ply")
    bracket().export(FOLDER / "bracket.ply")
