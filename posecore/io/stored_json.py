"""Stored JSON to dataclasses and back. Only this module and the migrations see it as dictionaries."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from posecore.errors import PosewrightError, require
from posecore.io.files import Json, damaged, read_json

T = TypeVar("T")


def read_versioned(path: Path, format_name: str, newest: int) -> Json:
    """Read the JSON file that describes a data set or a run, and check that this release understands it."""
    value = read_json(path)
    require(isinstance(value, dict) and value.get("format") == format_name, f"{path} is not a {format_name} file.")
    if not isinstance(value.get("version"), int):
        raise damaged(path, "no version")
    require(
        value["version"] <= newest,
        f"{path} has format version {value['version']}, and this release reads up to {newest}. Upgrade Posewright.",
    )
    return value


def parse(value: object, kind: type[T], path: Path) -> T:
    """`value`, which was read from `path`, as a `kind`. Every key and type is checked."""
    try:
        return msgspec.convert(value, kind, str_keys=True, dec_hook=lambda _, numbers: np.array(numbers, float))
    except (msgspec.ValidationError, PosewrightError) as error:
        raise damaged(path, error) from error


def to_json(value: object) -> Any:
    """Dataclasses and arrays as dictionaries and lists."""
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: to_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def changed_settings(stored: object, wanted: object) -> str:
    """What differs between two sets of settings, in words; empty when nothing does."""
    old, new = to_json(stored), to_json(wanted)
    return "; ".join(
        f"{key} was {old.get(key)} and is now {new.get(key)}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    )
