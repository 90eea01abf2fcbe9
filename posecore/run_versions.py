"""Bringing the run.json of earlier releases up to date, one format version at a time. Files are never rewritten."""

import math

from posecore.io.files import Json

VERSION = 3


def _from_version_1(description: Json) -> None:
    """Add the settings that version 1 had no choice of."""
    settings = description["settings"]
    if description["kind"] == "capsnet":
        settings["architecture"] |= {"body": "paper", "poses": True}
    for recipe in settings.get("stages", {}).values():
        recipe["decay_to"] = None


def _from_version_2(description: Json) -> None:
    """Version 2 had one pose head, and decided how to crop the network's input by this rule, with these numbers."""
    if description["kind"] != "capsnet":
        return
    settings, data = description["settings"], description["data"]["manifest"]["settings"]
    settings["architecture"]["pose_heads"] = 1
    settings["box_crop"] = None
    if settings["architecture"]["body"] != "paper" and data["randomize"]:
        camera = data["camera"]
        middle = (camera["width"] - 1) / 2
        pairs = (
            (camera["width"], camera["height"]),
            (camera["fx"], camera["fy"]),
            (camera["cx"], middle),
            (camera["cy"], middle),
        )
        if all(math.isclose(a, b, rel_tol=1e-5) for a, b in pairs):
            settings["box_crop"] = {"fill": 0.94, "grey": 128}


def migrate(description: Json) -> None:
    for step in (_from_version_1, _from_version_2)[description["version"] - 1 :]:
        step(description)
