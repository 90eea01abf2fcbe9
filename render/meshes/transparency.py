"""Which faces of a mesh are wholly clear, and which of the others can be seen through."""

from enum import IntEnum

import numpy as np

from render.meshes.mesh import Mesh, Wrap

PER_FACE = ("faces", "colours", "uv", "texture_of", "opacity", "alpha_cutoff")
_HAIR = 1e-3
"""In texels. A face that ends on the border of a texel does not reach into the next."""
FAINTEST = 0.05
"""Where a blended surface is less opaque than this, it is no part of the labels."""


class Coverage(IntEnum):
    SOLID = 0
    CUT_OUT = 1
    BLENDED = 2


def face_coverage(mesh: Mesh) -> np.ndarray:
    """The `Coverage` of each face. One that has only opaque texels is solid, whatever the rest of its texture has."""
    if mesh.alpha_cutoff is None:
        return np.full(len(mesh.faces), Coverage.SOLID)
    see_through = np.zeros(len(mesh.faces), bool)
    if mesh.opacity is not None:
        see_through |= (mesh.opacity < 255).any(1)
    for index, texture in enumerate(mesh.textures):
        if texture.shape[2] == 4:
            faces = np.flatnonzero(mesh.texture_of == index)
            see_through[faces] |= _any_within(texture[::-1, :, 3] < 255, *_texel_ranges(mesh, faces, index))
    return np.where(see_through, np.where(mesh.alpha_cutoff > 0, Coverage.CUT_OUT, Coverage.BLENDED), Coverage.SOLID)


def settle_transparency(mesh: Mesh, notes: list[str]) -> None:
    """Drop the clear faces, and transparency that shows nowhere: exporters often mark opaque materials as blended."""
    assert mesh.opacity is not None and mesh.alpha_cutoff is not None
    # A blended face shows from the least alpha on, and hides what is behind it only at the greatest.
    is_cut_out = mesh.alpha_cutoff > 0
    cutoff = np.ceil(255 * mesh.alpha_cutoff.astype(np.float64) - 1e-3)
    shows_from, solid_from = np.where(is_cut_out, cutoff, 1), np.where(is_cut_out, cutoff, 255)
    clear = mesh.opacity.max(1) < shows_from
    solid = mesh.opacity.min(1) >= solid_from

    for index, texture in enumerate(mesh.textures):
        if texture.shape[2] == 4:
            faces = np.flatnonzero(mesh.texture_of == index)
            rows, columns = _texel_ranges(mesh, faces, index)
            alpha = texture[::-1, :, 3]
            if not _any_within(alpha < 255, rows, columns).any():
                mesh.textures[index] = np.ascontiguousarray(texture[..., :3])
                continue
            solid[faces] = False
            clear[faces] |= ~_any_within(alpha >= shows_from[faces].min(), rows, columns)

    if clear.all():
        notes.append("is clear all over, which would not show. It is drawn opaque.")
        mesh.textures = [np.ascontiguousarray(texture[..., :3]) for texture in mesh.textures]
        mesh.opacity = mesh.alpha_cutoff = None
        return
    mesh.opacity[solid], mesh.alpha_cutoff[solid] = 255, 0
    if (mesh.opacity[~clear] == 255).all():
        mesh.opacity = None
    if solid[~clear].all():
        mesh.alpha_cutoff = None
        mesh.textures = [np.ascontiguousarray(texture[..., :3]) for texture in mesh.textures]
    for name in PER_FACE:
        if (values := getattr(mesh, name)) is not None:
            setattr(mesh, name, values[~clear])


def _texel_ranges(mesh: Mesh, faces: np.ndarray, texture: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row (2, faces), counted from the bottom, and column of a box around each face's texels."""
    assert mesh.uv is not None
    height, width = mesh.textures[texture].shape[:2]
    along_u, along_v = mesh.wraps(texture)
    uv = mesh.uv[faces].astype(np.float64)
    return _texel_range(uv[..., 1], height, along_v), _texel_range(uv[..., 0], width, along_u)


def _texel_range(coordinates: np.ndarray, size: int, wrap: Wrap) -> np.ndarray:
    low, high = coordinates.min(1), coordinates.max(1)
    margin = np.minimum(_HAIR / size, (high - low) / 2)
    ends = np.stack([low + margin, high - margin])
    texels = np.sort(wrap.texels(ends, size), 0)
    if wrap is not Wrap.CLAMP:
        crosses_a_border = np.floor(ends[0]) != np.floor(ends[1])
        texels[:, crosses_a_border] = [[0], [size - 1]]
    return texels


def _any_within(marked: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each box holds a marked texel, from a summed-area table."""
    sums = np.pad(marked, ((1, 0), (1, 0))).cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32)
    bottom, top = rows[0], rows[1] + 1
    left, right = columns[0], columns[1] + 1
    return sums[top, right] - sums[top, left] - sums[bottom, right] + sums[bottom, left] > 0
