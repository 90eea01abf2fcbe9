"""A rig of the generic hand in npm's @webxr-input-profiles/assets (MIT): a mesh that nothing is trained on."""

import json
import struct
import subprocess
import tarfile
from pathlib import Path

import numpy as np

from render.hands.rig import BONES, PALM, Rig, hand_frame

PACKAGE, MEMBER = "@webxr-input-profiles/assets@1.0.20", "package/dist/profiles/generic-hand/right.glb"
NAMES = [
    "wrist",
    *(f"thumb-{part}" for part in ("metacarpal", "phalanx-proximal", "phalanx-distal", "tip")),
    *(
        f"{finger}-finger-{part}"
        for finger in ("index", "middle", "ring", "pinky")
        for part in ("phalanx-proximal", "phalanx-intermediate", "phalanx-distal", "tip")
    ),
]


def webxr_rig(folder: Path) -> Path:
    """Fetch the package into `folder` unless its rig is there already, and return the rig's path."""
    path = folder / "webxr-hand.npz"
    if not path.exists():
        name = subprocess.check_output(["npm", "pack", "--silent", PACKAGE], cwd=folder, text=True).strip()
        with tarfile.open(folder / name) as archive:
            member = archive.extractfile(MEMBER)
            assert member is not None
            _rig_of(member.read()).save(path)
    return path


def _rig_of(glb: bytes) -> Rig:
    (length,) = struct.unpack_from("<I", glb, 12)
    header, binary = json.loads(glb[20 : 20 + length]), glb[28 + length :]

    def read(index: int) -> np.ndarray:
        accessor = header["accessors"][index]
        start = header["bufferViews"][accessor["bufferView"]].get("byteOffset", 0) + accessor.get("byteOffset", 0)
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor["type"]]
        dtype = {5121: "u1", 5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
        return np.frombuffer(binary, dtype, accessor["count"] * width, start).reshape(-1, width)

    skin, primitive = header["skins"][0], header["meshes"][0]["primitives"][0]
    names = [header["nodes"][node]["name"] for node in skin["joints"]]
    places = np.linalg.inv(read(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT)[:, :3, 3]
    joints = places[[names.index(name) for name in NAMES]]
    vertices, joint_of, weight = (read(primitive["attributes"][key]) for key in ("POSITION", "JOINTS_0", "WEIGHTS_0"))

    # A tip follows the last bone of its digit, and the fingers' metacarpals follow the palm.
    digit, part = np.divmod([NAMES.index(name) - 1 if name in NAMES else -1 for name in names], 4)
    bone = np.where(digit < 0, PALM, PALM + 1 + 3 * digit + np.minimum(part, 2))
    weights = np.einsum("vk,vkb->vb", weight, np.eye(BONES, dtype=np.float32)[bone[joint_of]])
    points = 1000 * (np.vstack([joints, 3 * joints[0] - 2 * joints[9], vertices]) - joints[0]) @ hand_frame(joints).T
    faces = read(primitive["indices"]).reshape(-1, 3)
    return Rig(points.astype(np.float32), faces, weights, np.empty((0, *points.shape), np.float32))
