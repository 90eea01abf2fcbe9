"""Files that lie. Meshes are fuzzed beside their readers' other tests."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hand_data import msra_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from handpose.data.result_files import read_rows
from objectpose.bop.dataset import BopSet
from posecore import PosewrightError
from posecore.data.idx import read_idx
from posecore.io.depth import read_depth
from posecore.io.photographs import read_photograph
from support import linux_only

IDX = struct.pack(">4B3I", 0, 0, 8, 3, 2, 3, 3) + bytes(range(18))
SCENE = {
    "scene_gt": [{"obj_id": 1, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [0, 0, 500]}],
    "scene_gt_info": [{"bbox_obj": [1, 2, 30, 40], "visib_fract": 0.9}],
    "scene_camera": {"cam_K": [500, 0, 320, 0, 500, 240, 0, 0, 1]},
}
MODELS = {"1": {"diameter": 2} | {f"{key}_{axis}": 1 for key in ("min", "size") for axis in "xyz"}}


def picture_bytes(form):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).save(file, form, exif=exif)
    return file.getvalue()


def read_bop(path):
    root = next(folder for folder in path.parents if folder.name == "bop")
    return BopSet(root).instances([1], 0)


BOP = {f"bop/test/000001/{name}.json": json.dumps({"0": value}).encode() for name, value in SCENE.items()}
BOP["bop/models/models_info.json"] = json.dumps(MODELS).encode()
FILES = {
    "a-idx3-ubyte": (IDX, read_idx),
    "a-idx3-ubyte.gz": (gzip.compress(IDX, mtime=0), read_idx),
    "depth.bin": (msra_bytes(np.arange(12.0).reshape(3, 4)), read_depth),
    "joints.txt": (b"a.png 1 2.5 3e1 4 5 6\nb.png 1 2 3 4 5 6\n", lambda path: read_rows(path, 6)),
    "a.png": (picture_bytes("PNG"), read_photograph),
    "a.jpg": (picture_bytes("JPEG"), read_photograph),
    **{name: (content, read_bop) for name, content in BOP.items()},
}


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated|Metadata|exceeds limit)")
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=120)
@given(data=st.data())
def test_a_mangled_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, data):
    folder, (content, read) = tmp_path_factory.getbasetemp() / "mangled", FILES[name]
    for each, whole in (BOP | {"bop/test/000001/rgb/000000.png": b"", name: content}).items():
        (folder / each).parent.mkdir(parents=True, exist_ok=True)
        (folder / each).write_bytes(whole)
    assert read(folder / name) is not None
    start, length = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 12))
    words = st.sampled_from([b"null", b"[]", b"{}", b'"x"', b"-1", b"1e999", b"NaN", b"\xff" * 4])
    (folder / name).write_bytes(content[:start] + data.draw(words | st.binary(max_size=6)) + content[start + length :])
    with suppress(PosewrightError):
        read(folder / name)


def png_of_size(side):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">2I5B", side, side, 16, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0" * 9)) + chunk(b"IEND", b"")
    )


def huge_headers():
    big, npy, npz = 2**31 - 1, io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(npy, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(npz, "w") as archive:
        archive.writestr("vertices.npy", npy.getvalue())
    ply = (
        "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nelement face {}\n"
    )
    ply += "property list uint int vertex_indices\nend_header\n"
    accessor = {"bufferView": 0, "componentType": 5126, "count": big, "type": "VEC3"}
    gltf = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "bufferViews": [{"buffer": 0, "byteLength": 3}],
        "buffers": [{"byteLength": 3, "uri": "data:application/octet-stream;base64,AAAA"}],
    }
    return {
        "load_mesh": {
            "a.ply": ply.format("binary_little_endian", big, big).encode(),
            "b.ply": ply.format("ascii", big, big).encode() + b"0 0 0\n",
            "c.ply": ply.format("binary_little_endian", 3, 1).encode() + bytes(36) + struct.pack("<I", big),
            "a.off": f"OFF\n{big} {big} 0\n0 0 0\n".encode(),
            "a.stl": bytes(80) + struct.pack("<I", big) + bytes(50),
            "a.obj": f"v 0 0 0\nf 1 2 {big}\n".encode(),
            "a.glb": b"glTF" + struct.pack("<3I", 2, big, big) + b"JSON{}",
            "a.gltf": json.dumps(gltf | {"accessors": [accessor]}).encode(),
            "b.gltf": json.dumps(
                gltf | {"accessors": [{k: v for k, v in accessor.items() if k != "bufferView"}]}
            ).encode(),
        },
        "read_idx": {
            "a-ubyte": struct.pack(">4B3I", 0, 0, 8, 3, big, big, big),
            "b-ubyte": IDX[:4] + struct.pack(">3I", 2**22, 28, 28),
        },
        "read_depth": {
            "a.bin": struct.pack("<6i", big, big, 0, 0, 1, 1) + bytes(4),
            "a.npy": npy.getvalue(),
            "a.png": png_of_size(10**6),
        },
        "read_photograph": {"b.png": png_of_size(10**6)},
        "read_arrays": {"a.npz": npz.getvalue()},
        "load_tensors": {"a.safetensors": struct.pack("<Q", 2**60) + b"{}"},
    }


CAPPED = """
import json, resource, sys, time, trimesh
from pathlib import Path
from posecore.io.depth import read_depth
from posecore import PosewrightError
from posecore.training.checkpoints import load_tensors
from posecore.io.files import read_arrays
from posecore.data.idx import read_idx
from posecore.io.photographs import read_photograph
from render.meshes.loading import load_mesh

cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(Path("files").glob("*/*")):
    try:
        globals()[path.parent.name](path)
    except PosewrightError as error:
        print(json.dumps([path.name, str(error)]))
"""


@linux_only
def test_a_header_that_claims_a_huge_size_is_refused_under_a_memory_cap():
    files = {
        Path("files", reader, name): content
        for reader, each in huge_headers().items()
        for name, content in each.items()
    }
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    messages = dict(map(json.loads, done.stdout.splitlines()))
    assert messages.keys() == {path.name for path in files}
    for name, message in messages.items():
        assert name in message
        assert "allocate" not in message
        assert "MemoryError" not in message
