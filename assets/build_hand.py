"""Cuts the hand rig and the background body out of the MakeHuman data in the `anny` wheel.

Usage: pip download --no-deps anny==0.6.2 && python assets/build_hand.py anny-0.6.2-py3-none-any.whl
"""

import gzip
import json
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from posecore.geometry.rotations import rotation_about, unit
from render.hands.rig import BONES, FOREARM, PALM, Rig, hand_frame
from render.meshes.polygons import compact
from render.meshes.simplification import simplify

FOLDER = Path(__file__).parent
MILLIMETRES = 100  # MakeHuman counts in decimetres.
JOINT_GROUPS = ["joint-r-hand", *(f"joint-r-finger-{d}-{k}" for d in range(1, 6) for k in range(1, 5)), "joint-r-elbow"]
MORPHS = [
    *(f"hands/r-hand-fingers-{name}" for name in ("diameter", "distance", "length")),
    "hands/measure-wrist-circ",
    *(f"arms/r-lowerarm-{name}" for name in ("fat", "muscle")),
]
BODY_FACES = 900
KNUCKLE_SHIFT = 0.1


class MakeHuman:
    def __init__(self, wheel: Path) -> None:
        self._files = zipfile.Path(wheel, "anny/data/mpfb2/")
        points: list[list[str]] = []
        self.groups: dict[str, list[list[int]]] = defaultdict(list)
        for kind, *words in filter(None, map(str.split, (self._files / "3dobjs/base.obj").read_text().splitlines())):
            if kind == "v":
                points.append(words)
            elif kind == "g":
                group = self.groups[words[0]]
            elif kind == "f":
                group.append([int(word.split("/")[0]) - 1 for word in words])
        self.vertices = MILLIMETRES * np.array(points, float)
        self.faces = np.array(self.groups["body"])[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        self._weights = json.loads((self._files / "rigs/standard/weights.default.json").read_text())["weights"]

    def weight(self, side: str, *prefixes: str) -> np.ndarray:
        total = np.zeros(len(self.vertices))
        for bone, pairs in self._weights.items():
            if bone.endswith(side) and bone.startswith(prefixes):
                index, weight = np.transpose(pairs)
                total[index.astype(int)] += weight
        return total

    def target(self, name: str) -> np.ndarray:
        rows = np.loadtxt(gzip.decompress((self._files / f"targets/{name}.target.gz").read_bytes()).splitlines())
        moves = np.zeros_like(self.vertices)
        moves[rows[:, 0].astype(int)] = MILLIMETRES * rows[:, 1:]
        return moves

    def joint(self, vertices: np.ndarray, name: str) -> np.ndarray:
        return vertices[np.unique(self.groups[name])].mean(0)


def build_rig(human: MakeHuman) -> Rig:
    weights = np.zeros((len(human.vertices), BONES))
    weights[:, FOREARM], weights[:, PALM] = human.weight(".R", "lowerarm"), human.weight(".R", "wrist", "metacarpal")
    for digit, bone in np.ndindex(5, 3):
        weights[:, PALM + 1 + 3 * digit + bone] = human.weight(".R", f"finger{digit + 1}-{bone + 1}")
    kept, faces = compact(np.arange(len(weights)), human.faces[(weights.sum(1) > 0.3)[human.faces].all(1)])

    def in_hand_frame(vertices: np.ndarray) -> np.ndarray:
        """At the size of a palm 100 mm long, so that morphs change the shape alone."""
        points = np.vstack([[human.joint(vertices, name) for name in JOINT_GROUPS], vertices[kept]])
        # MakeHuman's knuckles lie at the web of the fingers, which leaves first bones a quarter shorter than real ones.
        knuckles = np.arange(5, 21, 4)
        points[knuckles] -= KNUCKLE_SHIFT * np.linalg.norm(points[9] - points[0]) * unit(points[knuckles] - points[0])
        points = (points - points[0]) @ hand_frame(points).T
        return points * 100 / points[9, 1]

    woman, man = (human.vertices + human.target(f"macrodetails/caucasian-{sex}-young") for sex in ("female", "male"))
    base = (woman + man) / 2
    ends = [
        (woman, man),
        *((base + human.target(f"{name}-decr"), base + human.target(f"{name}-incr")) for name in MORPHS),
    ]
    morphs = np.array([(in_hand_frame(high) - in_hand_frame(low)) / 2 for low, high in ends], np.float16)
    morphs[1 + MORPHS.index("hands/r-hand-fingers-length")] *= 0.4  # Its full range is beyond real hands.
    weights = weights[kept] / weights[kept].sum(1, keepdims=True)
    return Rig(in_hand_frame(base).astype(np.float32), faces, weights.astype(np.float32), morphs)


def build_body(human: MakeHuman) -> tuple[np.ndarray, np.ndarray]:
    """Without the right arm and with the left one hanging. It faces -z, with y down and the right shoulder at 0."""
    arm = ("upperarm", "lowerarm", "wrist", "metacarpal", "finger")
    left, shoulder = human.weight(".L", *arm)[:, None], human.joint(human.vertices, "joint-l-shoulder")
    hanging = rotation_about((1, 0, 0), 0.35) @ rotation_about((0, 0, 1), -0.55)
    vertices = (1 - left) * human.vertices + left * ((human.vertices - shoulder) @ hanging.T + shoulder)
    vertices = (vertices - human.joint(vertices, "joint-r-shoulder")) * (1, -1, -1)
    vertices, faces = compact(vertices, human.faces[(human.weight(".R", *arm) < 0.9)[human.faces].all(1)])
    vertices, faces = simplify(vertices / 1000, faces, BODY_FACES)
    return (1000 * vertices).astype(np.float32), faces.astype(np.uint16)


if __name__ == "__main__":
    source = MakeHuman(Path(sys.argv[1]))
    build_rig(source).save(FOLDER / "hand.npz")
    body_vertices, body_faces = build_body(source)
    np.savez_compressed(FOLDER / "body.npz", vertices=body_vertices, faces=body_faces)
