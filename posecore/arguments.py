"""Putting a command's arguments in a form that the parser reads rightly. This loads no numerical library.

Left to itself, the parser gives a file name to the list of numbers before it, and keeps only the last of an option that
is repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from tyro.conf import Positional, UseAppendAction

from posecore.errors import require
from posecore.io.console import say
from posecore.settings_file import as_words, flag_of, read_settings

SETTINGS_FLAG = "--config"
_DEVICE_FLAGS = {"--device", "--gpus", "--processes"}
"""They answer one question, so any of them on the command line wins over all in a settings file."""
_POSITIONAL, _REPEATABLE = (get_args(marker[int])[1] for marker in (Positional, UseAppendAction))


@dataclass(frozen=True)
class _Option:
    values: int | None
    """How many it takes; None for all up to the next option."""
    repeatable: bool = False
    joins: bool = False
    """Whether it is a list of names, to which a second use adds."""


def _bare(hint: Any) -> tuple[Any, list[object]]:
    """The type without None and without its annotations, and those."""
    if get_origin(hint) is Annotated:
        inner, *marks = get_args(hint)
        kind, more = _bare(inner)
        return kind, marks + more
    if get_origin(hint) in (Union, UnionType):
        return _bare(next(each for each in get_args(hint) if each is not NoneType))
    return hint, []


def _option(kind: Any, marks: list[object]) -> _Option:
    if get_origin(kind) is not tuple:
        return _Option(0 if kind is bool else 1)
    parts = get_args(kind)
    if _REPEATABLE in marks:
        return _Option(_option(*_bare(parts[0])).values, repeatable=True)
    if parts[-1] is Ellipsis:
        return _Option(None, joins=parts[0] not in (int, float))
    return _Option(len(parts))


def _is_option(word: str) -> bool:
    return word.startswith("--") or word == "-h"


def arranged(arguments: Sequence[str], config: type) -> list[str]:
    """The file names first, and then each option once, with the values of all its uses if it is a list of names.

    What they leave out comes from the file that `--config` names.
    """
    hints = {name: _bare(hint) for name, hint in get_type_hints(config, include_extras=True).items()}
    options = {flag_of(name): _option(*hint) for name, hint in hints.items()}
    positional = [flag_of(name) for name, (_, marks) in hints.items() if _POSITIONAL in marks]
    settings_flags = list(options)
    options[SETTINGS_FLAG] = _Option(1)
    files: list[str] = []
    uses: list[tuple[str, list[str]]] = []
    rest = list(arguments)
    while rest:
        word = rest.pop(0)
        if word == "--":  # What follows is file names, even if they look like options.
            files += map(_as_file_name, rest)
            break
        if not _is_option(word):
            files.append(word)
            continue
        flag, equals, attached = word.partition("=")
        flag = flag.replace("_", "-")
        if flag not in options:  # The parser shows the help, or names the mistake.
            return [*files, word, *rest] if SETTINGS_FLAG in dict(uses) else list(arguments)
        values = [attached] if equals else []
        while rest and not _is_option(rest[0]) and len(values) != options[flag].values:
            values.append(rest.pop(0))
        uses.append((flag, values))
    if files and not positional:
        return list(arguments)
    paths = [values for flag, values in uses if flag == SETTINGS_FLAG]
    uses = [(flag, values) for flag, values in uses if flag != SETTINGS_FLAG]
    for values in reversed(paths):  # Of several files, the later wins.
        require(values, f"{SETTINGS_FLAG} takes a TOML file.")
        path, given = Path(values[0]), {flag for flag, _ in uses}
        if given & _DEVICE_FLAGS:
            given |= _DEVICE_FLAGS
        for flag, value in read_settings(path, settings_flags).items():
            if flag in positional:
                files = files or [_as_file_name(name) for name in as_words(value)]
            elif flag not in given:
                uses += _uses_of(flag, options[flag], value, path)
    return files + _once_each(uses, options)


def _as_file_name(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def _uses_of(flag: str, option: _Option, value: Any, path: Path) -> list[tuple[str, list[str]]]:
    """How the command line would give a value of the settings file."""
    key = flag.removeprefix("--")
    if option.values == 0:
        require(isinstance(value, bool), f"In {path}, {key} is true or false.")
        return [(flag, [])] if value else []
    require(not isinstance(value, bool), f"In {path}, {key} takes a value, and not true or false.")
    is_list_of_uses = option.repeatable and isinstance(value, list) and all(isinstance(each, list) for each in value)
    uses = [as_words(each) for each in (value if is_list_of_uses else [value])]
    for words in uses:
        wanted = "one value" if option.values == 1 else f"a list of {option.values} values"
        require(option.values in (None, len(words)), f"In {path}, {key} takes {wanted}.")
        require(not any(map(_is_option, words)), f"In {path}, a value of {key} looks like an option.")
    return [(flag, words) for words in uses]


def _once_each(uses: list[tuple[str, list[str]]], options: dict[str, _Option]) -> list[str]:
    repeated: list[str] = []
    given: dict[str, list[str]] = {}
    for flag, values in uses:
        if options[flag].repeatable:
            repeated += [flag, *values]
        elif options[flag].joins:
            earlier = given.get(flag, [])
            given[flag] = earlier + [value for value in values if value not in earlier]
        else:
            if given.get(flag, values) != values:
                say(f"{flag} is given twice: {' '.join(values)} is used, and not {' '.join(given[flag])}.")
            given[flag] = values
    words = repeated
    for flag, values in given.items():
        # A single value that starts with a dash would be taken for an option.
        words += [f"{flag}={values[0]}"] if options[flag].values == len(values) == 1 else [flag, *values]
    return words
