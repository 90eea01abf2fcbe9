"""The colours of 3MF's triangles: base materials, colours, textures, mixtures and layers of those."""

from dataclasses import dataclass

import numpy as np

from render.meshes.formats.archive import Archive
from render.meshes.formats.text import numbers
from render.meshes.formats.threemf.model import Model, Resource
from render.meshes.materials import LINEAR_OF_BYTE, srgb_bytes, to_linear, to_srgb
from render.meshes.mesh import NO_TEXTURE, PLAIN_GREY, Wrap
from render.meshes.polygons import Polygons, take
from render.meshes.resources import Picture, Resources, Wraps

_TILE_STYLES = {"wrap": Wrap.REPEAT, "mirror": Wrap.MIRROR, "clamp": Wrap.CLAMP, "none": Wrap.CLAMP}


@dataclass
class _Layer:
    """What a group of properties gives some triangles."""

    colours: np.ndarray
    """(triangles, 3 corners, 4): sRGB and alpha, from 0 to 1."""
    uv: np.ndarray | None = None
    picture: Picture | None = None
    wraps: Wraps = (Wrap.REPEAT, Wrap.REPEAT)
    backing: tuple[float, ...] | None = None
    """The sRGB colour that shows where the picture is clear. Without one its alpha does not count."""


class Properties:
    def __init__(self, model: Model, archive: Archive, resources: Resources) -> None:
        self.groups = model.resources
        self.archive = archive
        self.resources = resources

    def paint(self, part: Polygons, thing: Resource) -> None:
        if not thing.painted and "pid" not in thing.attributes:
            return
        count = len(part.sizes)
        group_of = np.full(count, int(thing.attributes.get("pid", -1)))
        entry_of = np.full((count, 3), int(thing.attributes.get("pindex", 0)))
        for face, own in thing.painted.items():
            group_of[face] = own.get("pid", group_of[face])
            entry_of[face] = [int(own.get(key, own["p1"])) for key in ("p1", "p2", "p3")]

        colours = np.full((count, 3, 3), PLAIN_GREY / 255)
        uv = np.full((count, 3, 2), PLAIN_GREY / 255)  # Unused without a texture, but part of the digest.
        part.texture_of = np.full(count, NO_TEXTURE)
        for group_id in np.unique(group_of):
            group, chosen = self.groups.get(str(group_id)), group_of == group_id
            if group and group.entries:
                layer = self._layer(group, entry_of[chosen])
                colours[chosen] = layer.colours[..., :3]
                uv[chosen] = 0 if layer.uv is None else layer.uv
                part.texture_of[chosen] = self._texture(layer)
        part.colours, part.uv = colours.reshape(-1, 3), uv.reshape(-1, 2)

    def _layer(self, group: Resource, entries: np.ndarray) -> _Layer:
        if group.kind == "multiproperties":
            return self._stacked(group, entries)
        if group.kind == "compositematerials":
            return _Layer(take(self._mixtures(group), entries, "colour"))
        if group.kind != "texture2dgroup":
            return _Layer(take(_colours(group), entries, "colour"))
        uv = numbers(" ".join(f"{entry['u']} {entry['v']}" for entry in group.entries)).reshape(-1, 2)
        texture = self.groups[group.attributes["texid"]].attributes
        along_u, along_v = (_TILE_STYLES[texture.get(key, "wrap")] for key in ("tilestyleu", "tilestylev"))
        picture = self.archive.picture(texture["path"])
        return _Layer(
            np.ones((*entries.shape, 4)), take(uv, entries, "texture coordinate"), picture, (along_u, along_v)
        )

    def _mixtures(self, group: Resource) -> np.ndarray:
        """The colours of composite materials: those of their base materials, in proportion."""
        indices = numbers(group.attributes["matindices"], np.int64)
        bases = take(_colours(self.groups[group.attributes["matid"]]), indices, "material")
        shares = np.array([_padded(entry["values"], len(bases)) for entry in group.entries])
        shares[shares.sum(1) == 0] = 1
        return shares / shares.sum(1, keepdims=True) @ bases

    def _stacked(self, group: Resource, entries: np.ndarray) -> _Layer:
        """Layers of properties, each blended over those before it."""
        members = [self.groups[key] for key in group.attributes["pids"].split()]
        members = [member for member in members if member.kind != "multiproperties"]
        methods = group.attributes.get("blendmethods", "").split() + ["mix"] * len(members)
        table = np.array([_padded(entry["pindices"], len(members)) for entry in group.entries], np.int64)
        indices = take(table, entries, "property")
        below = self._layer(members[0], indices[..., 0])
        for position, member in enumerate(members[1:], 1):
            multiplies = methods[position - 1] == "multiply"
            if position == 1 and multiplies and members[0].kind in ("basematerials", "compositematerials"):
                below = self._layer(member, indices[..., position])  # The specification skips the material here.
            else:
                below = self._blended(below, self._layer(member, indices[..., position]), multiplies)
        return below

    def _blended(self, below: _Layer, above: _Layer, multiplies: bool) -> _Layer:
        """A face has one texture under one colour, so what needs more is approximated."""
        if below.picture and (above.picture or not multiplies):
            self.resources.notes.append("blends layers over a texture. Only the last texture of each face is drawn.")
            return above if above.picture else below
        under, over = to_linear(below.colours[..., :3]), to_linear(above.colours[..., :3])
        if above.picture and not multiplies:
            if np.ptp(under, axis=(0, 1)).any():
                self.resources.notes.append("lays a texture over several colours. Their mean shows through it.")
            above.backing = tuple(to_srgb(under.mean((0, 1))))
            return above
        alpha = above.colours[..., 3:]
        result = above if above.picture else below
        result.colours[..., :3] = to_srgb(under * over if multiplies else over * alpha + under * (1 - alpha))
        return result

    def _texture(self, layer: _Layer) -> int:
        picture, backing = layer.picture, layer.backing
        if picture is None:
            return NO_TEXTURE
        colours = self.resources.colours(picture)
        alpha = None if backing is None else self.resources.alpha(picture)
        if colours is None or alpha is None:
            return self.resources.texture(picture, layer.wraps)
        cover = alpha[..., None] / np.float32(255)
        backed = srgb_bytes(LINEAR_OF_BYTE[colours] * cover + to_linear(np.array(backing, np.float32)) * (1 - cover))
        return self.resources.made_texture((picture, backing), lambda: backed, layer.wraps)


def _colours(group: Resource) -> np.ndarray:
    """(entries, 4), from `#RRGGBB` or `#RRGGBBAA`."""
    texts = [(entry.get("displaycolor") or entry["color"]).strip()[1:] for entry in group.entries]
    return np.frombuffer(bytes.fromhex("".join((text + "ff")[:8] for text in texts)), np.uint8).reshape(-1, 4) / 255


def _padded(text: str, length: int) -> np.ndarray:
    """A list that is too short ends in zeros."""
    return np.append(numbers(text), np.zeros(length))[:length]
