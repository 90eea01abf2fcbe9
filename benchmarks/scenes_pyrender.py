"""Draws the scenes that benchmarks/scenes.py saved, with shadows and visible masks, and prints what that took.

It runs in pyrender's own environment: python scenes_pyrender.py SCENES.npz
"""

import importlib
import json
import os
import sys
import time
from typing import Any

import numpy as np
import trimesh

TO_OPENGL = np.diag([1.0, -1, -1, 1])


def main() -> None:
    os.environ.update(PYOPENGL_PLATFORM="egl", EGL_PLATFORM="surfaceless")
    vars(np)["infty"] = np.inf  # pyrender predates NumPy 2.
    pyrender: Any = importlib.import_module("pyrender")
    saved = dict(np.load(sys.argv[1]))
    width, height, *intrinsics = saved["camera"]
    renderer = pyrender.OffscreenRenderer(int(width), int(height))
    scene = pyrender.Scene(ambient_light=[0.3] * 3)
    camera = pyrender.IntrinsicsCamera(*intrinsics)
    scene.add(camera, pose=TO_OPENGL)
    light = scene.add(pyrender.DirectionalLight(intensity=3))
    meshes = {}
    for shape in np.unique(saved["shape"]):
        surface = trimesh.Trimesh(saved[f"vertices_{shape}"], saved[f"faces_{shape}"], process=False)
        meshes[shape] = pyrender.Mesh.from_trimesh(surface)
        # pyrender uploads a mesh again after a frame that lacks it, so a hidden node keeps each in the scene.
        scene.add(meshes[shape], pose=np.diag([1e-6, 1e-6, 1e-6, 1]))
    keepers = list(scene.mesh_nodes)

    def draw(frame: int) -> None:
        rows = np.flatnonzero(saved["frame"] == frame)
        nodes = [scene.add(meshes[saved["shape"][row]], pose=saved["matrix"][row]) for row in rows]
        for keeper in keepers:
            keeper.mesh.is_visible = any(node.mesh is keeper.mesh for node in nodes)
        # A keeper whose mesh is in use would be drawn too.
        idle = [keeper for keeper in keepers if keeper.mesh.is_visible]
        for keeper in idle:
            scene.remove_node(keeper)
        camera.znear, camera.zfar = saved["depth_range"][frame]
        scene.set_pose(light, saved["light"][frame])
        image, _ = renderer.render(scene, pyrender.RenderFlags.SHADOWS_DIRECTIONAL)
        numbers = {node: (number, 0, 0) for number, node in enumerate(nodes, 1)}
        masks, _ = renderer.render(scene, pyrender.RenderFlags.SEG, numbers)
        assert image.std() > 0 and masks.any(), "pyrender drew nothing"
        for node in nodes:
            scene.remove_node(node)
        for keeper in idle:
            scene.add_node(keeper)

    draw(0)
    frames, started, cpu_started = len(saved["light"]), time.perf_counter(), time.process_time()
    for frame in range(frames):
        draw(frame)
    print(json.dumps([(time.perf_counter() - started) / frames, (time.process_time() - cpu_started) / frames]))


if __name__ == "__main__":
    main()
