"""A command's options from a TOML file, as the words that the command line would have."""

import os
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from posecore.errors import PosewrightError, explained_os_errors, require


def flag_of(key: str) -> str:
    return f"--{key.removeprefix('--').replace('_', '-')}"


def read_settings(path: Path, flags: Collection[str]) -> dict[str, Any]:
    """The file's values by their flags. A key is one of `flags` without its dashes, and may have _ for -."""
    try:
        with explained_os_errors():
            stored = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise PosewrightError(f"{path} is not a TOML file in UTF-8 ({error}).") from error
    settings: dict[str, Any] = {}
    unknown = []
    for key, value in stored.items():
        flag = flag_of(key)
        require(flag not in settings, f"{path} gives {key} twice.")
        require(not isinstance(value, dict), f"{path} has a table [{key}]. Put the options at the top of the file.")
        if flag not in flags:
            close = get_close_matches(flag, flags, 1, 0.75)
            unknown.append(f"{key} (perhaps {close[0].removeprefix('--')})" if close else key)
        settings[flag] = value
    require(not unknown, f"{path} has keys that are not options of this command: {', '.join(unknown)}.")
    return settings


def as_words(value: Any) -> list[str]:
    """A value, or a list of them. A file has no shell to turn ~ into the home folder."""
    values = value if isinstance(value, list) else [value]
    return [os.path.expanduser(each) if isinstance(each, str) else str(each) for each in values]  # noqa: PTH111
