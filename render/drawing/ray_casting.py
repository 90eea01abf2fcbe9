"""Labels from a ray through each pixel. Unlike drawing, that costs hardly more for a million faces than for a few."""

from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from posecore.geometry.camera import Camera
from posecore.geometry.rotations import dot
from render.gl.rasteriser import Labels
from render.gl.scene import NEAREST
from render.gl.surfaces import eyes
from render.meshes.surface import Surface

RAYS_AT_ONCE = 2**16
_REACH = 1.001
"""The unit sphere, with room for rounding."""


@cache
def can_cast_rays() -> bool:
    """Embree has no wheel for some processors."""
    return find_spec("embreex") is not None


@cache
def _device() -> Any:
    from embreex.rtcore import EmbreeDevice

    return EmbreeDevice()


class RayCaster:
    """For a surface that is solid all over."""

    def __init__(self, surface: Surface) -> None:
        self._positions = surface.positions
        self._normals = surface.normals
        self._faces = surface.faces

    @cached_property
    def _scene(self) -> Any:
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        scene = EmbreeScene(_device(), robust=True)  # Robust means that no ray slips between two faces.
        TriangleMesh(scene, self._positions, self._faces.astype(np.int32))
        return scene

    def labels(self, camera: Camera, poses: np.ndarray, normals: bool) -> Labels:
        """For poses (n, 3, 4) of the unit model."""
        pixels = camera.width * camera.height
        rows, columns = np.divmod(np.arange(pixels), camera.width)
        # With z = 1, the distance along a ray is the depth.
        rays = np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(pixels)])
        depth = np.zeros((len(poses), pixels), np.float32)
        facing = np.zeros((len(poses), pixels, 3), np.float16) if normals else None
        step = max(1, RAYS_AT_ONCE // pixels)
        for start in range(0, len(poses), step):
            batch = slice(start, start + step)
            self._cast(rays, poses[batch], depth[batch], None if facing is None else facing[batch])
        shape = len(poses), camera.height, camera.width
        return Labels(depth.reshape(shape), None if facing is None else facing.reshape(*shape, 3))

    def _cast(self, rays: np.ndarray, poses: np.ndarray, depth: np.ndarray, normals: np.ndarray | None) -> None:
        """Fill `depth` (n, pixels) and `normals` (n, pixels, 3) from `rays` (3, pixels)."""
        centres = poses[..., 3]
        along = np.einsum("ni,ip->np", centres, rays)
        meets_sphere = along**2 >= np.square(rays).sum(0) * (dot(centres, centres) - _REACH**2)[:, None]
        image, pixel = np.nonzero(meets_sphere)
        if not len(image):
            return
        counts = np.bincount(image, minlength=len(poses))
        # Embree has single precision, so a ray starts as near to the model as it can.
        start = np.maximum(centres[:, 2] - _REACH, NEAREST).repeat(counts)
        x, y = rays[0].take(pixel), rays[1].take(pixel)
        origins, directions = np.empty((2, len(image), 3), np.float32)
        for axis, eye in enumerate(eyes(poses).T):
            right, down, ahead = (poses[:, row, axis].repeat(counts) for row in range(3))
            direction = right * x + down * y + ahead
            directions[:, axis] = direction
            origins[:, axis] = eye.repeat(counts) + start * direction

        hits = self._scene.run(origins, directions, output=1)
        hit = np.flatnonzero(hits["primID"] >= 0)
        depth[image[hit], pixel[hit]] = start[hit] + hits["tfar"][hit]
        if normals is not None:
            u, v = hits["u"][hit], hits["v"][hit]
            corners = self._normals.take(self._faces.take(hits["primID"][hit], 0), 0)
            smooth = np.einsum("nk,nki->ni", np.column_stack([1 - u - v, u, v]), corners)
            side = np.where(dot(hits["Ng"][hit], directions[hit]) > 0, -1, 1)
            smooth *= (side / np.sqrt(np.maximum(dot(smooth, smooth), 1e-12)))[:, None]
            normals[image[hit], pixel[hit]] = np.einsum("nij,nj->ni", poses[image[hit], :, :3], smooth)
