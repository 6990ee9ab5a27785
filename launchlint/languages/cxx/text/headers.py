"""Find a file's project headers without a build, by the tails of their paths."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from launchlint.core.patterns import lazy
from launchlint.core.records import mutable
from launchlint.core.spans import Span
from launchlint.languages.cxx.text.computed import header_names, macros_of_flags
from launchlint.languages.cxx.text.lexer import Include, Macro, Source
from launchlint.languages.cxx.text.vendors import is_hip
from launchlint.languages.suffixes import is_part

_VENDORED = lazy(r"(third|3rd)[-_]?party|extern|externals?(_libs)?|vendor|_?deps|cutlass|submodules", re.IGNORECASE)
_LARGE_HEADER = 200_000
_NEVER_SEARCHED = frozenset({"site-packages", "node_modules", "__pycache__"})
_MOST_FOLDERS_SEARCHED = 50_000

# The prelude and the models stand in for these. A real copy costs seconds a file, or is a namesake.
_PLATFORM = lazy(
    r"""[^.]*
    | (cub|thrust|cuda|nv|sys|linux|ATen|c10|torch|pybind11|gtest|gmock|boost|Eigen|cooperative_groups|crt|hip)/.*
    | (hipcub|rocprim)/.*
    | (cuda|cuda_(runtime|runtime_api|device_runtime_api|fp16|bf16|fp8|pipeline)|cooperative_groups|mma|cublas\w*
      |device_launch_parameters|device_functions|vector_types|driver_types)\.h""",
    re.VERBOSE,
)
_C_LIBRARY = lazy(r"(assert|ctype|errno|float|inttypes|limits|math|memory|signal|std\w+|string|time|unistd)\.h")


@mutable
class Closure:
    """A file and every project header that it may include, whichever way the `#if`s go."""

    main: Source
    sources: dict[str, Source] = field(default_factory=dict)
    forced: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    absent: dict[str, list[Include]] = field(default_factory=dict)
    """By file, the includes that are not to be entered."""
    emptied: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    """By header, the function bodies that `pruning.py` has blanked."""
    respelled: dict[str, dict[Include, str]] = field(default_factory=dict)
    """By file, the names on the disk of includes that only Windows would find as they are written."""
    hidden: list[str] = field(default_factory=list)
    """Files that a computed include may lead clang to, and that are to read as empty."""
    probed: list[str] = field(default_factory=list)
    """The files that a `__has_include` may find."""
    includers: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    """By header, the places that include it."""
    fragments: list[str] = field(default_factory=list)
    """The included files, such as `.inc` files, that are checked as part of this one."""
    is_hip: bool = False

    @property
    def own(self) -> list[Source]:
        return [self.main, *map(self.sources.__getitem__, self.fragments)]

    @property
    def offloads(self) -> bool:
        return any(each.offloads for each in self.sources.values())

    @property
    def layout(self) -> tuple[object, ...]:
        """With the sources' text, all that clang can learn from the disk."""
        return self.forced, self.folders, list(self.sources), self.hidden, self.probed

    @property
    def digest(self) -> bytes:
        """Changes when any of its text would, or an include would find another file."""
        texts = b"".join(each.digest for each in self.sources.values())
        return hashlib.sha256(ascii(self.layout).encode() + texts).digest()

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        return _by_name(macro for source in self.sources.values() for macro in source.macros)

    def missing(self) -> Iterator[tuple[str, Include]]:
        """The includes that were not entered and that we have no stand-in for, each with its file."""
        for path, includes in self.absent.items():
            yield from ((path, each) for each in includes if each.is_computed or not is_stood_in_for(each.name))


def _by_name(macros: Iterable[Macro]) -> dict[str, list[Macro]]:
    found: dict[str, list[Macro]] = {}
    for macro in macros:
        found.setdefault(macro.name, []).append(macro)
    return found


@cache
def is_stood_in_for(name: str) -> bool:
    return bool(_PLATFORM.fullmatch(name) or _C_LIBRARY.fullmatch(name))


def _is_worth_entering(header: Source, main: Source) -> bool:
    """Other people's libraries cost seconds a file, and matter only where they use the GPU themselves."""
    is_vendored = any(map(_VENDORED.fullmatch, set(header.path.split(os.sep)).difference(main.path.split(os.sep))))
    return not (is_vendored or len(header.text) > _LARGE_HEADER) or header.does_gpu_work


def may_be_in_a_link_loop(path: str) -> bool:
    """Through a link to its own folder, a header includes itself under ever longer names."""
    parts = path.split(os.sep)
    return len(parts) - len(set(parts)) > 1 and os.path.realpath(path) != path


def _is_in_a_link_loop(header: Source, closure: Closure) -> bool:
    may_loop = header.path not in closure.sources and may_be_in_a_link_loop(header.path)
    return may_loop and os.path.realpath(header.path) in map(os.path.realpath, closure.sources)


def _fragments(closure: Closure) -> list[str]:
    """One that a header includes is part of that header."""
    parts = list(filter(is_part, closure.includers))
    own = [closure.main.path]
    for owner in own:
        own += [it for it in parts if it not in own and any(path == owner for path, _ in closure.includers[it])]
    return own[1:]


def _spellings(include: Include, macros: Mapping[str, list[Macro]]) -> list[Include]:
    if not include.is_computed:
        return [include]
    return [include._replace(name=name, quoted=quoted) for name, quoted in header_names(include.name, macros)]


def _nearest(paths: Iterable[str], folder: str) -> str:
    return max(sorted(paths), key=lambda path: (len(os.path.commonpath([path, folder])), -len(path)))


def _files_under(root: str) -> Iterator[os.DirEntry[str]]:
    """`os.walk` would take twice as long, and a run over one file waits for this."""
    folders = [root]
    for folder in islice(folders, _MOST_FOLDERS_SEARCHED):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield entry
                elif not (entry.is_symlink() or entry.name[0] == "." or entry.name in _NEVER_SEARCHED):
                    folders.append(entry.path)


class Headers:
    """Reads each header once, and lists each project's files once and only if it must."""

    def __init__(self, overlay: Mapping[str, bytes | None] | None = None) -> None:
        """`overlay` stands in for what is on the disk, with None for no file."""
        self.overlay = overlay or {}
        self.began_ns = time.time_ns()
        """No file was read before this."""
        self._sources = {path: None if text is None else Source(path, text) for path, text in self.overlay.items()}
        self._listings: dict[str, dict[str, list[str]]] = {}
        self.links: set[str] = set()
        """Those among the listed files."""
        self._caseless: dict[str, dict[str, list[str]]] = {}
        # Files that share headers ask the same questions of the disk.
        self._read_in = cache(lambda folder, name: self.read(os.path.normpath(os.path.join(folder, name))))
        self._spelling_in = cache(self._spelled_as_in)
        self._entries: dict[str, dict[str, str]] = {}

    def closure(
        self,
        main: Source,
        root: str,
        folders: Sequence[str],
        forced: Sequence[str],
        macros: Mapping[str, str | None] | None = None,
    ) -> Closure:
        closure = Closure(main, {main.path: main}, folders=list(folders))
        queue = [main]
        for name in forced:
            if header := self.read(os.path.abspath(name)) or self._find(Include(name, True, 0, 0), main, root, closure):
                closure.forced.append(header.path)
                queue.append(closure.sources.setdefault(header.path, header))
        entered: dict[tuple[str, Include], list[str]] = {}
        deferred: list[tuple[Source, Include]] = []

        def enter(source: Source, include: Include, headers: Iterable[Source | None]) -> None:
            paths = entered.setdefault((source.path, include), [])
            for header in headers:
                if header and header.path in closure.sources:
                    paths.append(header.path)
                elif header and _is_worth_entering(header, main) and not _is_in_a_link_loop(header, closure):
                    paths.append(header.path)
                    queue.append(closure.sources.setdefault(header.path, header))
                elif header and (include.is_computed or include.is_next):
                    closure.hidden.append(header.path)

        while queue:
            for source in queue:
                for include in source.includes:
                    if include.is_computed or include.is_next:
                        deferred.append((source, include))
                    else:
                        enter(source, include, [self._find_as_spelled_anywhere(include, source, root, closure)])
            queue.clear()
            # What these lead to depends on every macro and every folder, which each new header may add to.
            known = self._macros(closure, macros) if deferred else {}
            for source, include in deferred:
                enter(source, include, self._candidates(include, source, root, closure, known))
        for (path, include), headers in entered.items():
            for each in dict.fromkeys(headers):
                closure.includers.setdefault(each, []).append((path, include.start))
            if not headers:
                closure.absent.setdefault(path, []).append(include)
        if probes := [(source, probe) for source in closure.sources.values() for probe in source.probes]:
            known = self._macros(closure, macros)
            asked = ((source, each) for source, probe in probes for each in _spellings(probe, known))
            closure.probed = [it.path for source, each in asked for it in self._everywhere(each, source, closure)]
        closure.fragments = _fragments(closure)
        closure.is_hip = is_hip(main, closure.sources.values(), macros or {})
        return closure

    @staticmethod
    def _macros(closure: Closure, given: Mapping[str, str | None] | None) -> dict[str, list[Macro]]:
        sources = (macros_of_flags(given or {}), *closure.sources.values())
        return _by_name(macro for source in sources for macro in source.macros)

    def _candidates(
        self, include: Include, includer: Source, root: str, closure: Closure, macros: Mapping[str, list[Macro]]
    ) -> Iterator[Source | None]:
        """Each file that a computed include or an `#include_next` may lead to."""
        for each in _spellings(include, macros):
            others = [it for it in self._everywhere(each, includer, closure) if it.path != includer.path]
            if is_stood_in_for(each.name) and not (each.quoted and self._read_in(includer.folder, each.name)):
                closure.hidden += (it.path for it in others)
            elif others or include.is_next:
                yield from others
            else:
                yield self._find(each, includer, root, closure)

    def _everywhere(self, include: Include, includer: Source, closure: Closure) -> Iterator[Source]:
        folders = (includer.folder, *closure.folders) if include.quoted else closure.folders
        return filter(None, (self._read_in(each, include.name) for each in folders))

    def _find(self, include: Include, includer: Source, root: str, closure: Closure) -> Source | None:
        name = include.name
        beside = includer.folder
        if include.quoted and (header := self._read_in(beside, name)):
            return header
        if is_stood_in_for(name):
            return None
        for folder in closure.folders:
            if header := self._read_in(folder, name):
                return header
        tail = os.sep + os.path.normpath(name)
        matches = [path for path in self.listing(root).get(os.path.basename(name), ()) if path.endswith(tail)]
        if not matches:
            return None
        nearest = _nearest(matches, beside)
        closure.folders.append(nearest[: -len(tail)] or os.sep)
        return self.read(nearest)

    def _find_as_spelled_anywhere(
        self, include: Include, includer: Source, root: str, closure: Closure
    ) -> Source | None:
        """Windows takes a backslash for a slash, and ignores case."""
        name, header = include.name, self._find(include, includer, root, closure)
        if header is None and not is_stood_in_for(name) and name.isascii():
            name = self._on_the_disk(include, includer, root, closure)
            header = self._find(include._replace(name=name), includer, root, closure) if name else None
        if header and (name != include.name or b"\\" in includer.text[include.start : include.end]):
            closure.respelled.setdefault(includer.path, {})[include] = name
        return header

    def _on_the_disk(self, include: Include, includer: Source, root: str, closure: Closure) -> str:
        """The name of another file that differs from the include's only in case, if there is one."""
        beside = includer.folder
        for folder in (beside, *closure.folders) if include.quoted else closure.folders:
            name = self._spelling_in(folder, include.name)
            if (header := self._read_in(folder, name)) and header.path != includer.path:
                return name
        if not include.quoted and "/" not in include.name:  # `<Windows.h>` is no project's `windows.h`.
            return ""
        if root not in self._caseless:
            self._caseless[root] = {}
            for name, paths in self.listing(root).items():
                self._caseless[root].setdefault(name.lower(), []).extend(paths)
        tail = os.sep + include.name.lower().replace("/", os.sep)
        paths = self._caseless[root].get(os.path.basename(tail), [])
        matches = [path for path in paths if path.lower().endswith(tail) and path != includer.path]
        return _nearest(matches, beside)[1 - len(tail) :].replace(os.sep, "/") if matches else ""

    def _spelled_as_in(self, folder: str, name: str) -> str:
        parts: list[str] = []
        for part in name.split("/"):
            parts.append(self._entries_of(os.path.normpath(os.path.join(folder, *parts))).get(part.lower(), part))
        return "/".join(parts)

    def _entries_of(self, folder: str) -> dict[str, str]:
        """By their names in lower case."""
        if folder not in self._entries:
            self._entries[folder] = {}
            with suppress(OSError, ValueError):
                self._entries[folder] = {name.lower(): name for name in sorted(os.listdir(folder)) if name.isascii()}
        return self._entries[folder]

    def read(self, path: str) -> Source | None:
        if path not in self._sources:
            try:
                self._sources[path] = Source(path, Path(path).read_bytes()) if os.path.isfile(path) else None
            except OSError:
                self._sources[path] = None
        return self._sources[path]

    def listing(self, root: str) -> dict[str, list[str]]:
        if root not in self._listings:
            listing = self._listings[root] = {}
            for file in _files_under(root):
                listing.setdefault(file.name, []).append(file.path)
                if file.is_symlink():
                    self.links.add(file.path)
            for path, text in self.overlay.items():
                if not path.startswith(os.path.join(root, "")):
                    continue
                name = os.path.basename(path)
                others = [each for each in listing.get(name, ()) if each != path]
                listing[name] = others if text is None else [*others, path]
        return self._listings[root]
