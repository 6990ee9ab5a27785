"""A project's sources and headers, as the index sees them. Nothing is read until a question needs it."""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from launchlint.core.patterns import lazy
from launchlint.core.symbols import Declared, Step, Symbol
from launchlint.languages.cxx.text.headers import Headers, is_stood_in_for
from launchlint.languages.cxx.text.lexer import Source, all_words, included_names
from launchlint.languages.cxx.text.steps import Steps
from launchlint.languages.cxx.text.symbols import may_define, may_launch, symbols
from launchlint.languages.suffixes import CUDA_SUFFIXES, HEADER_SUFFIXES, HIP_SUFFIXES, SUFFIXES, suffix
from launchlint.workspace.digests import Digests, digest

if TYPE_CHECKING:
    from launchlint.workspace.cache import Cache

_SEARCHES_WORTH_A_VOCABULARY = 24
"""Listing each file's distinct words takes as long as about this many searches of its text."""
_MOST_FILES_OUTSIDE_THE_VOCABULARY = 20
"""Until more have been edited, to list their words on each run is quicker than to store all files' again."""
_FEW_FILES = 32
"""To search so many is quicker than to load a stored vocabulary."""
_LAUNCH, _PASTED = "<<<", "##"
"""These stand among the words that were searched for. A pasted prefix is written before the second."""
_PASTE = lazy(rb"##")
_LAST_WORD = lazy(rb"\b(\w++)\s*+\Z")
_LONGEST_PREFIX = 32


class Library:
    """An implementation of `program.index.Files`, which notes what it is asked. It caches by content."""

    QUESTIONS = ("outline", "includes", "may_define", "mentions")

    def __init__(self, headers: Headers, root: str, cache: Cache | None) -> None:
        self._headers = headers
        self.root = root
        self._cache = cache
        self.digests = Digests(headers, root, cache)
        self.digest_of, self._text = self.digests.of, self.digests.text
        self._symbols: dict[str, list[Symbol]] = {}
        self._steps: dict[str, Steps] = {}
        self._includes: dict[str, list[str]] = {}
        self._lacking: set[tuple[str, Declared]] = set()
        self._mentions: dict[tuple[str, str], bool] = {}
        self.found: dict[str, list[str]] = {}
        """By each word that was searched for, the files that have it."""
        self.namesakes: dict[str, list[str]] = {}
        """By name, the files other than sources that an include was matched against."""
        self._vocabulary: _Vocabulary | None = None

    @cached_property
    def paths(self) -> list[str]:
        """A link to another of the files would define all that it does a second time."""
        by_name, top = self._headers.listing(self.root), os.path.realpath(self.root)
        listed = {path for name, paths in by_name.items() if suffix(name) in SUFFIXES for path in paths}
        if links := listed & self._headers.links:
            real = {top + each[len(self.root) :] for each in listed}
            listed -= {each for each in links if os.path.realpath(each) in real}
        return sorted(listed)

    def named(self, name: str) -> list[str]:
        return sorted(self._headers.listing(self.root).get(name, ()))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return _grouped(self.paths, _stem)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        return _grouped(self.paths, os.path.dirname)

    def named_like(self, path: str) -> Sequence[str]:
        return self._by_stem.get(_stem(path), ())

    def in_folder(self, folder: str) -> Sequence[str]:
        return self._by_folder.get(folder, ())

    def rank(self, path: str) -> int:
        """A C++ file that defines what a CUDA file does is the fallback for builds without a GPU."""
        return (suffix(path) in CUDA_SUFFIXES | HIP_SUFFIXES) + 2 * (suffix(path) not in HEADER_SUFFIXES)

    def _source(self, path: str) -> Source:
        text = self._text(path)
        return self._headers.read(path) or Source(path, text)

    @cached_property
    def digest(self) -> str:
        """While this stays the same, so do the index's answers."""
        return digest(os.fsencode("\0".join([*self.paths, *map(self.digest_of, self.paths)])))

    def includes(self, path: str) -> Sequence[str]:
        """With no flags to choose between the headers of one name, it may be any of the nearest."""
        if path not in self._includes:
            found = self._includes[path] = []
            for name in included_names(self._text(path)):
                beside = os.path.normpath(os.path.join(os.path.dirname(path), name))
                namesakes = self.named(last := os.path.basename(name))
                if suffix(last) not in SUFFIXES or not self._headers.links.isdisjoint(namesakes):
                    self.namesakes[last] = namesakes
                if beside in namesakes:
                    found.append(beside)
                elif namesakes and not is_stood_in_for(name):
                    tail = os.sep + os.path.normpath(name).replace(os.pardir + os.sep, "")
                    fitting = _grouped((it for it in namesakes if it.endswith(tail)), partial(_shared_folder, path))
                    found += sorted(fitting[max(fitting, key=len)]) if fitting else ()
        return self._includes[path]

    def symbols(self, path: str) -> Sequence[Symbol]:
        if path not in self._symbols:
            key = self._cache and ("symbols", self.digest_of(path))
            if self._cache and (stored := self._cache.recall(key)) is not None:
                self._symbols[path] = list(map(Symbol._make, json.loads(stored)))
            else:
                self._symbols[path] = symbols(self._source(path))
                if self._cache and not self.digests.is_torn:
                    self._cache.remember(key, json.dumps(self._symbols[path]))
        return self._symbols[path]

    def outline(self, path: str) -> list[Symbol]:
        """Its symbols, without what the functions' bodies say."""
        return [each.without_body() for each in self.symbols(path)]

    def may_define(self, path: str, declared: Declared) -> bool:
        if path in self._symbols or may_define(self._text(path), declared):
            return True
        self._lacking.add((path, declared))
        return False

    def launching(self) -> Sequence[str]:
        if _LAUNCH not in self.found:
            self.found[_LAUNCH] = [each for each in self.paths if may_launch(self._text(each))]
        return self.found[_LAUNCH]

    def pasted_prefixes(self) -> Iterable[str]:
        if _PASTED not in self.found:
            self.found[_PASTED] = []
            for path in self.paths:
                for word in _pasted(self._text(path)):
                    self.found.setdefault(word, []).append(path)
        return [word.removesuffix(_PASTED) for word in self.found if word.endswith(_PASTED)]

    def steps(self, path: str, function: Symbol) -> Sequence[Step]:
        if path not in self._steps:
            self._steps[path] = Steps(self._source(path))
        return self._steps[path].of(function)

    def mentioning(self, word: str, among: Iterable[str] | None = None) -> Sequence[str]:
        if among is not None:
            paths = sorted(among)
            is_indexed = self._vocabulary or word in self.found or (self._cache and len(paths) > _FEW_FILES)
            if is_indexed:
                return sorted(set(paths).intersection(self.mentioning(word)))
            for path in (each for each in paths if (each, word) not in self._mentions):
                self._mentions[path, word] = bool(self._search(word, [path]))
            return [each for each in paths if self._mentions[each, word]]
        if word not in self.found:
            if self._vocabulary is None and (self._cache or len(self.found) >= _SEARCHES_WORTH_A_VOCABULARY):
                self._vocabulary = _Vocabulary(self.paths, self._words())
            self.found[word] = self._vocabulary.search(word) if self._vocabulary else self._search(word, self.paths)
        return self.found[word]

    def _search(self, word: str, paths: Iterable[str]) -> list[str]:
        literal = max(os.fsencode(word).split(b"*"), key=len)
        return [each for each in paths if literal in (text := self._text(each)) and _pattern(word).search(text)]

    def _words(self) -> list[str]:
        """One entry holds every file's words, since a run that needs one needs them all."""
        if self._cache is None:
            return [all_words(self._text(path)) for path in self.paths]
        stored = self._cache.recall(key := ("vocabulary", self.root))
        before = dict(line.split(":") for line in (stored or "").splitlines())
        digests = {self.digest_of(path): path for path in self.paths}
        now = {it: before[it] if it in before else all_words(self._text(path)) for it, path in digests.items()}
        is_worth_storing = not before or len(now.keys() - before.keys()) > _MOST_FILES_OUTSIDE_THE_VOCABULARY
        if is_worth_storing and not self.digests.is_torn:
            self._cache.remember(key, "\n".join(f"{digest}:{words}" for digest, words in now.items()))
        return [now[self.digest_of(path)] for path in self.paths]

    # What it was asked

    def replies(self) -> Iterator[tuple[str, list[Any], object]]:
        """Each file with one of the `QUESTIONS`, as JSON can hold it, and its reply."""
        yield from ((path, ["outline"], self.outline(path)) for path in self._symbols)
        yield from ((path, ["includes"], found) for path, found in self._includes.items())
        yield from ((path, ["may_define", declared], False) for path, declared in self._lacking)
        yield from ((path, ["mentions", word], reply) for (path, word), reply in self._mentions.items())

    def repeat(self, path: str, question: Sequence[Any]) -> object:
        match question:
            case ["may_define", declared]:
                return may_define(self._text(path), Declared(*declared))
            case ["mentions", word]:
                return bool(self._search(word, [path]))
            case ["includes"]:
                return self.includes(path)
        return self.outline(path)

    def found_in(self, path: str, searched: Collection[str]) -> set[str]:
        """What these searches would find in one file."""
        text = self._text(path)
        one = _Vocabulary([path], [all_words(text)])
        words = {word for word in searched if word != _LAUNCH and not word.endswith(_PASTED) and one.search(word)}
        words.update([_LAUNCH] if _LAUNCH in searched and may_launch(text) else ())
        return words | _pasted(text) if _PASTED in searched else words


def _pasted(text: bytes) -> set[str]:
    before = {text[max(0, at.start() - _LONGEST_PREFIX) : at.start()] for at in _PASTE.finditer(text)}
    return {word[1].decode() + _PASTED for word in map(_LAST_WORD.search, before) if word}


class _Vocabulary:
    """All files' distinct words in one string, which is searched many times faster than their texts."""

    def __init__(self, paths: list[str], words: list[str]) -> None:
        self._paths = paths
        self._text = "".join(f" {each} " for each in words).encode()
        self._ends = list(accumulate(len(each) + 2 for each in words))

    def search(self, word: str) -> list[str]:
        if "*" not in word:
            starts = self._starts(word)
        elif max(os.fsencode(word).split(b"*"), key=len) in self._text:
            starts = (each.start() for each in _pattern(word).finditer(self._text) if each[0])
        else:  # Which spares compiling the pattern.
            return []
        return [self._paths[i] for i in sorted({bisect_right(self._ends, each) for each in starts})]

    def _starts(self, word: str) -> Iterator[int]:
        at, whole = -1, os.fsencode(f" {word} ")
        while (at := self._text.find(whole, at + 1)) >= 0:
            yield at


def _pattern(word: str) -> re.Pattern[bytes]:
    """One that starts with a literal is found many times faster than one that starts with a boundary."""
    first, *others = map(re.escape, os.fsencode(word).split(b"*"))
    return re.compile(rb"\w*".join([first + rb"(?<!\w%b)" % first, *others]) + rb"(?!\w)")


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _shared_folder(one: str, other: str) -> str:
    return os.path.commonpath([one, other])


def _grouped(paths: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(key(path), []).append(path)
    return groups
