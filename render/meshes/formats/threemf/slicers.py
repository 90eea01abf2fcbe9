"""The volumes that slicers store among a model's meshes, though they are not printed."""

from dataclasses import dataclass, field

import numpy as np

from render.meshes.formats.archive import Archive
from render.meshes.formats.threemf.model import Attributes, Resource, parse
from render.meshes.polygons import UnreadableError

_PRUSA, _BAMBU = "Metadata/Slic3r_PE_model.config", "Metadata/model_settings.config"
_NEGATIVE = ("NegativeVolume", "negative_part")
_SETTINGS_ONLY = (
    *("ParameterModifier", "SupportBlocker", "SupportEnforcer"),
    *("modifier_part", "support_blocker", "support_enforcer"),
)
_CURA_SETTINGS_ONLY = ("cura:anti_overhang_mesh", "cura:cutting_mesh", "cura:infill_mesh", "cura:support_mesh")


@dataclass
class _Volume:
    kind: str = ""
    triangles: slice | None = None
    """PrusaSlicer's volumes are ranges of an object's triangles."""
    component: str | None = None
    """Those of Bambu Studio and OrcaSlicer are its components."""


@dataclass
class SlicerVolumes:
    _by_object: dict[str, list[_Volume]] = field(default_factory=dict)
    _current: list[_Volume] = field(default_factory=list)

    @classmethod
    def read(cls, archive: Archive) -> "SlicerVolumes":
        volumes = cls()
        for name in (_PRUSA, _BAMBU):
            if name in archive:
                parse(archive, name, volumes._element)
        return volumes

    def _element(self, tag: str, attributes: Attributes) -> None:
        if tag == "object":
            self._current = self._by_object.setdefault(attributes["id"], [])
        elif tag == "volume":
            self._current.append(_Volume(triangles=slice(int(attributes["firstid"]), int(attributes["lastid"]) + 1)))
        elif tag == "part":
            self._current.append(_Volume(attributes.get("subtype", ""), component=attributes["id"]))
        elif tag == "metadata" and attributes.get("type") == "volume" and self._current:
            if attributes.get("key") == "volume_type":
                self._current[-1].kind = attributes["value"]
            elif attributes.get("key") == "modifier" and attributes.get("value") == "1":
                self._current[-1].kind = self._current[-1].kind or "ParameterModifier"

    def _unprinted(self, object_id: str) -> list[_Volume]:
        volumes = self._by_object.get(object_id, [])
        if any(volume.kind in _NEGATIVE for volume in volumes):
            raise UnreadableError(
                "it has a slicer's negative volume, which is cut out only when slicing; in the slicer, export the "
                "object as an STL with the negative volume subtracted"
            )
        return [volume for volume in volumes if volume.kind in _SETTINGS_ONLY]

    def printed_components(self, object_id: str, thing: Resource) -> list[Attributes]:
        unprinted = {volume.component for volume in self._unprinted(object_id)}
        return [component for component in thing.components if component["objectid"] not in unprinted]

    def printed_triangles(self, object_id: str, count: int) -> np.ndarray:
        printed = np.ones(count, bool)
        for volume in self._unprinted(object_id):
            if volume.triangles:
                printed[volume.triangles] = False
        return printed


def holds_only_settings(thing: Resource) -> bool:
    """Cura marks such objects in their own metadata."""
    return any(thing.metadata.get(name, "").lower() == "true" for name in _CURA_SETTINGS_ONLY)
