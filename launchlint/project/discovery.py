"""Find the files to check."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from launchlint.errors import UsageError
from launchlint.findings import Failure

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

CUDA_SUFFIXES = frozenset({".cu", ".cuh", ".hu"})
_SUFFIXES = CUDA_SUFFIXES.union(
    {".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tpp"}
)
_Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


class Target(NamedTuple):
    path: str
    """Absolute."""
    root: str
    """The folder to look for its headers under."""
    named: bool
    """Whether the user named the file itself."""


def shown(path: str) -> str:
    """A path as reports give it: relative to the working directory when it is under it."""
    file, here = Path(path), Path.cwd()
    return (file.relative_to(here) if file.is_relative_to(here) else file).as_posix()


def _patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec  # Slow to import, and a commit hook never needs it.

    return GitIgnoreSpec.from_lines(lines)


class Exclusions:
    def __init__(self, patterns: Iterable[str]) -> None:
        listed = [shown(each) if os.path.isabs(each) else each.removeprefix("./") for each in patterns]
        try:
            self._spec = _patterns(listed) if listed else None
        except ValueError as error:
            raise UsageError(f"cannot use the pattern given to --exclude: {error}") from None

    def __call__(self, path: str, *, is_folder: bool = False) -> bool:
        return self._spec is not None and self._spec.match_file(shown(path) + ("/" if is_folder else ""))


def discover(paths: Iterable[str], excluded: Exclusions) -> tuple[list[Target], list[Failure]]:
    targets: dict[str, Target] = {}
    failures: list[Failure] = []
    for given in paths:
        path = os.path.abspath(given)
        if os.path.isdir(path):
            root = _project_root(path)
            for file in _walk(path, _ignores_above(path, root), excluded, failures):
                targets.setdefault(os.path.realpath(file), Target(file, root, False))
        elif not os.path.isfile(path):
            failures.append(
                Failure(given, "it is not a regular file" if os.path.exists(path) else "no such file or folder")
            )
        elif not excluded(path):
            targets[os.path.realpath(path)] = Target(path, _project_root(os.path.dirname(path)), True)
    return sorted(targets.values()), failures


def _project_root(folder: str) -> str:
    """The repository's top, or failing that the working directory if it holds the folder."""
    start, here = Path(folder), Path.cwd()
    top = next((each for each in (start, *start.parents) if (each / ".git").exists()), None)
    is_a_project = start.is_relative_to(here) and here not in (Path.home(), Path(here.anchor))
    return str(top or (here if is_a_project else start))


def _with_own(ignores: _Ignores, folder: str) -> _Ignores:
    file = Path(folder, ".gitignore")
    if not file.is_file():
        return ignores
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
    return (*ignores, (folder, _patterns(filter(_is_valid, lines))))


def _is_valid(line: str) -> bool:
    """Git passes over a pattern that makes no sense."""
    try:
        _patterns([line] if "\\" in line or "[" in line or line.strip() == "!" else [])
    except ValueError:
        return False
    return True


def _ignores_above(folder: str, root: str) -> _Ignores:
    ignores: _Ignores = ()
    for parent in reversed(Path(folder).parents):
        if parent.is_relative_to(root):
            ignores = _with_own(ignores, str(parent))
    # A folder that the user names is checked even if it is ignored itself.
    return () if _is_ignored(folder + os.sep, ignores) else ignores


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    for folder, spec in reversed(ignores):
        if (verdict := spec.check_file(path[len(folder) + 1 :]).include) is not None:
            return verdict
    return False


def _walk(folder: str, ignores: _Ignores, excluded: Exclusions, failures: list[Failure]) -> Iterator[str]:
    try:
        ignores = _with_own(ignores, folder)
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        failures.append(Failure(shown(folder), error.strerror or str(error)))
        return
    for entry in entries:
        is_source = os.path.splitext(entry.name)[1].lower() in _SUFFIXES and os.path.isfile(entry.path)
        if entry.is_dir(follow_symlinks=False):
            is_tooling = entry.name == ".git" or os.path.exists(os.path.join(entry.path, "pyvenv.cfg"))
            if not (is_tooling or _is_ignored(entry.path + os.sep, ignores) or excluded(entry.path, is_folder=True)):
                yield from _walk(entry.path, ignores, excluded, failures)
        elif is_source and not (_is_ignored(entry.path, ignores) or excluded(entry.path)):
            yield entry.path
