"""`launchlint.toml`, or `[tool.launchlint]` in `pyproject.toml`. `docs/settings.md` describes the format."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, fields
from pathlib import Path
from typing import Any, TypeVar

import tomli

from launchlint import catalog
from launchlint.core.errors import UsageError, cause, suggestion
from launchlint.core.findings import Severity
from launchlint.core.patterns import lazy
from launchlint.core.records import record
from launchlint.core.thresholds import Thresholds
from launchlint.languages.cxx.flags import Command, combined
from launchlint.workspace.paths import Patterns, shown

VERSION = 1

_T = TypeVar("_T")
_SEVERAL_WORDS = lazy(r"-[DIU] |-[DIU].* -[A-Za-z]|-(?![DILU])[\w-]+ ")


@record
class Settings:
    """Each field is the key of that name. Paths are absolute."""

    path: str | None = None
    select: frozenset[str] | None = None
    extend_select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    severity: Mapping[str, Severity] = field(default_factory=dict)
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    exclude: Patterns = field(default_factory=Patterns)
    skip_vendored: bool = True
    fail_on: Severity = Severity.WARNING
    fail_on_gaps: bool = False
    baseline: str | None = None
    compile_commands: str | bool = True
    flags: Command = Command(())
    default_stream: str | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    call: tuple[Mapping[str, Any], ...] = ()
    """Rows that model the project's wrappers."""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path or "")


class Finder:
    """The settings that hold in each folder: those of the nearest file, unless `fixed` ones hold everywhere."""

    def __init__(self, fixed: Settings | None) -> None:
        self._fixed = fixed
        self._found: dict[str, Settings] = {}

    def __call__(self, folder: str) -> Settings:
        if self._fixed:
            return self._fixed
        if folder not in self._found:
            files = (os.path.join(folder, name) for name in ("launchlint.toml", "pyproject.toml"))
            own = next(filter(None, map(_load, filter(os.path.isfile, files))), None)
            parent = os.path.dirname(folder)
            self._found[folder] = own or (Settings() if parent == folder else self(parent))
        return self._found[folder]


def load(path: str) -> Settings:
    if settings := _load(os.path.abspath(path)):
        return settings
    raise UsageError(f"{path} has no [tool.launchlint] table")


def _load(path: str) -> Settings | None:
    try:
        is_shared = os.path.basename(path) == "pyproject.toml"
        raw = Path(path).read_bytes()
        if is_shared and b"launchlint" not in raw:
            return None
        table = tomli.loads(raw.decode("utf-8-sig"))
        if is_shared:
            table = _table(table.get("tool", {})).get("launchlint")  # type: ignore[assignment]
        return None if table is None else _settings(_table(table), path)
    except UnicodeDecodeError:
        raise UsageError(f"{shown(path)}: it is not UTF-8 text, as TOML must be") from None
    except (OSError, tomli.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{shown(path)}: {cause(error)}") from None


def _settings(table: Mapping[str, object], path: str) -> Settings:
    folder = os.path.dirname(path)

    def located(value: object) -> str:
        return os.path.abspath(os.path.join(folder, _of_type(value, str, "a path")))

    readers: Mapping[str, Callable[[object], object]] = {
        "select": _rules,
        "extend-select": _rules,
        "ignore": _rules,
        "severity": lambda value: {
            catalog.rule(name).name: _under(name, _severity, level) for name, level in _table(value).items()
        },
        "per-file-ignores": lambda value: tuple(
            (_patterns([pattern], folder), _under(pattern, _rules, names)) for pattern, names in _table(value).items()
        ),
        "exclude": lambda value: _patterns(value, folder),
        "skip-vendored": lambda value: _of_type(value, bool, "true or false"),
        "fail-on": _severity,
        "fail-on-gaps": lambda value: _of_type(value, bool, "true or false"),
        "baseline": located,
        "compile-commands": lambda value: value if isinstance(value, bool) else located(value),
        "flags": lambda value: _command(value, folder),
        "default-stream": lambda value: _one_of(value, ("legacy", "per-thread"), "value"),
        "thresholds": _thresholds,
        "call": _rows,
    }
    if (version := table.get("version", VERSION)) != VERSION:
        raise UsageError(f"it has version {version!r}, and this release reads version {VERSION}")
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key == "tool":
            raise UsageError("write its keys at the top level; [tool.launchlint] is for pyproject.toml")
        if _one_of(key, ("version", *readers), "key") != "version":
            values[key.replace("-", "_")] = _under(key, readers[key], value)
    return Settings(path, **values)


def _under(key: str, read: Callable[[object], _T], value: object) -> _T:
    try:
        return read(value)
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from None


def _of_type(value: object, kind: type[_T], description: str) -> _T:
    if type(value) is not kind:
        raise UsageError(f"expected {description}, not {value!r}")
    return value


def _table(value: object) -> dict[str, object]:
    return _of_type(value, dict, "a table")


def _strings(value: object) -> list[str]:
    return [_of_type(each, str, "a string") for each in _of_type(value, list, "a list of strings")]


def _one_of(value: object, choices: Collection[str], noun: str) -> str:
    word = _of_type(value, str, "a string")
    if word not in choices:
        raise UsageError(f"unknown {noun} {word!r}; " + suggestion(word, choices, f"there are {', '.join(choices)}"))
    return word


def _rules(value: object) -> frozenset[str]:
    return catalog.expand(_strings(value))


def _severity(value: object) -> Severity:
    return Severity(_one_of(value, [each.value for each in Severity], "level"))


def _patterns(value: object, folder: str) -> Patterns:
    try:
        return Patterns(_strings(value), folder)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _command(value: object, folder: str) -> Command:
    command = Command(tuple(_strings(value)), folder)
    if joined := next(filter(_SEVERAL_WORDS.match, command.arguments), None):
        raise UsageError(f"write each word of {joined!r} as a string of its own")
    combined([command])
    return command


def _thresholds(value: object) -> Thresholds:
    def count(number: object) -> int:
        if type(number) is not int or number < 0:
            raise UsageError(f"expected a whole number, not {number!r}")
        return number

    names = {each.name.replace("_", "-"): each.name for each in fields(Thresholds)}
    return Thresholds(
        **{names[_one_of(key, names, "key")]: _under(key, count, it) for key, it in _table(value).items()}
    )


def _rows(value: object) -> tuple[Mapping[str, Any], ...]:
    from launchlint import models

    rows = _of_type(value, list, "[[call]] tables")
    for row in rows:
        models.validate(row)
    return tuple(rows)
