"""`render --scenes` against pyrender on the same scenes: 640x480, ten instances among other things, shadows and masks.

Both use every core. Posewright is timed over the whole command, with its start and its files. pyrender's start is not
counted, and it writes nothing and draws no patterns, no sensor and no whole masks.

Name cases to run only those: python -m benchmarks.scenes bundled. PYRENDER_PYTHON names an environment that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import outside_data, posewright, print_row
from benchmarks.rendering import pyrender_python
from posecore import Store
from posecore.data.manifest import SceneManifest
from posecore.geometry.rotations import frame_around
from render.meshes.mesh import Mesh
from render.models.object_model import mesh_path
from render.scenes.samples import SceneSampler
from render.scenes.scene import FARTHEST, NEAREST
from render.scenes.solids import solids

CASES = {"bundled": "bunny", "scan": "meshes/bunny.obj"}
FRAMES, COMPARED_FRAMES = int(os.environ.get("SCENE_FRAMES", "840")), 12
TABLE = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]])


def _square(matrix: np.ndarray) -> np.ndarray:
    return np.vstack([matrix, (0, 0, 0, 1)])


def save_scenes(sampler: SceneSampler, store: Store, path: Path) -> None:
    camera = store.manifest_of(SceneManifest).settings.camera
    meshes = [Mesh.load(mesh_path(store.folder / "source", 0)), *solids()]
    geometry = [*((mesh.unit_vertices, mesh.faces) for mesh in meshes), TABLE]
    scenes = [sampler.scene(row) for row in range(COMPARED_FRAMES)]
    things = []
    for frame, scene in enumerate(scenes):
        things += [(frame, body.shape, _square(body.matrix)) for body in (*scene.instances, *scene.clutter)]
        if scene.table:
            things.append((frame, len(meshes), _square(scene.table.matrix)))
    arrays: dict[str, Any] = dict(zip(("frame", "shape", "matrix"), zip(*things, strict=True), strict=True))
    for shape, (vertices, faces) in enumerate(geometry):
        arrays |= {f"vertices_{shape}": vertices, f"faces_{shape}": faces}
    arrays["light"] = [_square(frame_around(scene.lights.to_key).T @ np.eye(3, 4)) for scene in scenes]
    arrays["depth_range"] = [(NEAREST * scene.distance, FARTHEST * scene.distance) for scene in scenes]
    np.savez(path, camera=(camera.width, camera.height, *camera.intrinsics), **arrays)


def cpu_seconds_a_frame(sampler: SceneSampler) -> float:
    """On the frames that pyrender gets, once the shaders are compiled."""
    sampler.samples(range(COMPARED_FRAMES))
    started = time.process_time()
    sampler.samples(range(COMPARED_FRAMES))
    return (time.process_time() - started) / COMPARED_FRAMES


def main() -> None:
    python = os.environ.get("PYRENDER_PYTHON") or pyrender_python()
    figures = "Frames/s", "pyrender", "Ratio", "CPU ms a frame", "pyrender", "Ratio"
    print_row("Mesh", "Faces", *figures, header=True)
    for case in sys.argv[1:] or CASES:
        model = CASES[case] if case == "bundled" else outside_data() / CASES[case]
        with tempfile.TemporaryDirectory() as scratch:
            data, saved = Path(scratch, "data"), Path(scratch, "scenes.npz")
            run = posewright(
                "render", "--model", model, "--scenes", "--instances", 10, "--count", FRAMES, "--out", data
            )
            store = Store(data)
            manifest = store.manifest_of(SceneManifest)
            sampler = SceneSampler(data, manifest)
            save_scenes(sampler, store, saved)
            cpu = cpu_seconds_a_frame(sampler)
            script = Path(__file__).with_name("scenes_pyrender.py")
            environment = {name: value for name, value in os.environ.items() if name != "LP_NUM_THREADS"}
            peer, peer_cpu = json.loads(subprocess.check_output([python, script, saved], env=environment))
        rate = FRAMES / run.seconds
        rates = f"{rate:.1f}", f"{1 / peer:.1f}", f"{rate * peer:.1f}"
        costs = f"{1000 * cpu:.0f}", f"{1000 * peer_cpu:.0f}", f"{peer_cpu / cpu:.1f}"
        print_row(CASES[case], f"{manifest.models[0].faces:,}", *rates, *costs)


if __name__ == "__main__":
    main()
