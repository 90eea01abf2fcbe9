"""Small meshes that the tests of drawing build."""

import numpy as np

from render import Mesh

FRONT, BACK = np.diag([1.0, -1, -1]), np.diag([-1.0, -1, 1])
"""Seen from +z and from -z."""
RED, GREEN, BLUE, GREY, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (200, 200, 200), (255, 255, 255)
_CORNERS = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)


def square(colour=WHITE, z=0.0, texture=None, opacity=255, cutoff=0.0, order=(0, 1, 2, 3), side=1.0):
    """A quad from -1 to 1 that faces +z, cut from the first corner in `order`."""
    faces = np.array(order)[[[0, 1, 2], [0, 2, 3]]]
    return Mesh(
        _CORNERS * side + (0, 0, z),
        faces,
        np.full((2, 3, 3), colour, np.uint8),
        ((_CORNERS[faces, :2] + 1) / 2).astype(np.float32),
        np.full(2, -1 if texture is None else 0),
        [] if texture is None else [texture],
        opacity=np.full((2, 3), opacity, np.uint8),
        alpha_cutoff=np.full(2, cutoff, np.float32),
    )


def joined(*meshes):
    """Of meshes that have every array, as `square` makes them."""
    names = "vertices", "colours", "uv", "opacity", "alpha_cutoff"
    arrays = {name: np.concatenate([getattr(mesh, name) for mesh in meshes]) for name in names}
    faces, texture_of, textures, vertices = [], [], [], 0
    for mesh in meshes:
        faces.append(mesh.faces + vertices)
        texture_of.append(np.where(mesh.texture_of < 0, -1, mesh.texture_of + len(textures)))
        textures += mesh.textures
        vertices += len(mesh.vertices)
    return Mesh(faces=np.vstack(faces), texture_of=np.concatenate(texture_of), textures=textures, **arrays)


def alpha_texture(is_there, colour=GREEN, side=64):
    """`is_there` takes x and y from -1 to 1. Clear texels are black, as many programs save them."""
    y, x = np.meshgrid(*2 * [(np.arange(side) + 0.5) / side * 2 - 1], indexing="ij")
    return (is_there(x, -y)[..., None] * np.array([*colour, 255])).astype(np.uint8)


def diamond(x, y):
    return np.abs(x) + np.abs(y) < 1
