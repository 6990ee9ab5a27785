"""What can be read off a file's bytes without parsing it. This is also the check on what the parse lost."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from launchlint.core.patterns import lazy
from launchlint.core.spans import Span

_COMMENT_OR_LITERAL = lazy(
    rb"""
      //(?:[^\r\n\\]+|\\[ \t]*\r?\n|\\)*+
    | /\*.*?(?:\*/|\Z)
    | "(?<=R")(?:(?<!\w..)|(?<=[uUL8]R"))([^\s()\\"]{0,16})\(.*?(?:\)\1"|\Z)
    | "(?:[^"\\\r\n]+|\\\r\n|\\.)*+"?
    | '(?:(?<![0-9a-fA-F]')|(?<=\bu8')|(?<=case'))(?:[^'\\\n]|\\.){1,10}'
    """,
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = lazy(rb"\#[ \t]*(\w+)((?:[^\r\n\\]+|\\\r?\n|\\)*+)")
_INCLUDES = ("include", "include_next", "import")
_BEFORE_HEADER_NAME = lazy(rb"#\s*\w+(?:\s|\\\r?\n)*")
_PROBE = lazy(rb"__has_include(?:_next)?\s*\(\s*")
_HEADER_NAME = lazy(rb'([<"])([^>"\n]+)[>"]')
_MACRO_HEAD = lazy(rb"#\s*define(?:\s|\\\r?\n)+([\w$]+)(?:\(([^)]*)\))?")
_NAMED_INCLUDE = lazy(rb'#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]')
_OPEN = lazy(rb"<\s*<\s*<+")
_CLOSE_OR_BRACKET = lazy(rb">\s*>\s*>(?!>)|[(){};]")
_AFTER_OPERATOR = lazy(rb"operator\s*\Z")
_WORD = lazy(rb"[A-Za-z_$][\w$]*")
_ONLY_WORDS = re.sub(rb"[^\w$]", b" ", bytes(range(256)))
# These two read the text backwards, since a pattern that starts with a literal is found many times faster.
_CALLED = lazy(rb"\(\s*+(\w*[A-Za-z_])")
_QUALIFIER = lazy(rb"(?:<|::\s*+)([\w$]+)")
_MEMBER = lazy(rb"(?:\.\s*|->(?:\s*\n\s*)?)(?:template\s+)?([A-Za-z_]\w*+)(<[^;(){}]*>\s*\()?")
# `hipJoint` is no sign of HIP.
HIP_NAME = lazy(
    rb"hip(?<!\whip)(?:Launch|Mem|Malloc|Free|Host|Stream|Event|Device|Graph|[GS]et[DL]|Error|Success|Module|Ext[LM]"
    rb"|(?:Thread|Block)Idx|(?:blas|sparse|fft|rand|solver)[A-Z]|cub::|/hip_|\s*##)"
)
# One pattern for each of these lists would start with no literal, and be many times slower to find.
_USES_CUDA = (
    lazy(rb"<<\s*<[^<]"),
    lazy(rb"__(?:global|device)__"),
    lazy(rb"cu(?<!\wcu)(?:(?:da[A-Z]|Launch|Mem|Stream)\w+\s*\(|daStream_t\b)"),
    HIP_NAME,
)
_DOES_GPU_WORK = (
    lazy(rb"<<<"),
    lazy(rb"__global__"),
    lazy(rb"cuda(?:Memcpy|Malloc|HostAlloc|\w+Synchronize)"),
    lazy(rb"hip(?:Launch|Memcpy|Malloc|HostMalloc|\w+Synchronize)"),
)
_OFFLOADS = (
    ("_OPENACC", re.compile(rb'ragma[\s("]+acc\b')),
    ("_OPENACC", re.compile(rb"acc_(?<!\wacc_)(?:wait|update_(?:self|device)|copy(?:in|out))\w*\s*\(")),
    ("_OPENMP", re.compile(rb'ragma[\s("]+omp[\s\\]+(?:target|taskwait|metadirective)')),
    # What a macro makes a string of, for `_Pragma`.
    (
        "_OPENACC",
        re.compile(rb"\(acc (?:parallel|kernels|serial|data|enter|update|wait|__VA_ARGS__|\w+\)+\s*\n)"),
    ),
    ("_OPENMP", re.compile(rb"\(omp target")),
)


class Directive(NamedTuple):
    name: str
    argument: str
    start: int
    end: int


class Include(NamedTuple):
    name: str
    quoted: bool
    start: int
    end: int
    is_next: bool = False
    """Whether it is an `#include_next`."""
    is_computed: bool = False
    """Whether `name` is text to expand, as in `#include CONFIG`."""


class Macro(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None
    """None if it takes no brackets."""
    source: Source
    start: int
    """Of its body."""
    end: int

    @property
    def code(self) -> bytes:
        return self.source.code[self.start : self.end]


class Chevrons(NamedTuple):
    """Where `<<<` and `>>>` stand. `close` is None in a half-typed launch."""

    open: tuple[int, int]
    close: tuple[int, int] | None
    in_macro: bool


def uses_cuda(text: bytes) -> bool:
    """A quick test for C++ files, which may pass a file that only mentions CUDA in a comment."""
    return any(pattern.search(text) for pattern in _USES_CUDA)


def _blank(match: re.Match[bytes]) -> bytes:
    text = match[0]
    return b" " * len(text) if text.startswith(b"/") else b'"'.ljust(len(text) - 1) + b'"'[: len(text) - 1]


class Source:
    def __init__(self, path: str, text: bytes) -> None:
        self.path = path
        self.text = text

    @cached_property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text).digest()

    @cached_property
    def code(self) -> bytes:
        """The text with comments and the insides of literals blanked. Offsets are the same."""
        return _COMMENT_OR_LITERAL.sub(_blank, self.text)

    def blanked(self, ranges: Iterable[tuple[int, int]]) -> Source:
        """The same file with spaces in these ranges, which must not split a comment or a literal."""
        text, code = bytearray(self.text), bytearray(self.code)
        for start, end in ranges:
            text[start:end] = code[start:end] = b" " * (end - start)
        blanked = Source(self.path, bytes(text))
        blanked.code, blanked.does_gpu_work = bytes(code), self.does_gpu_work
        return blanked

    def comments(self) -> list[re.Match[bytes]]:
        return [match for match in _COMMENT_OR_LITERAL.finditer(self.text) if match[0].startswith(b"/")]

    @cached_property
    def directives(self) -> list[Directive]:
        found = []
        for match in _DIRECTIVE.finditer(self.code):
            start = match.start()
            if self.code[max(0, start - 200) : start].rstrip(b" \t\f\xef\xbb\xbf")[-1:] in b"\r\n":
                found.append(Directive(match[1].decode(), match[2].decode(errors="replace").strip(), *match.span()))
        return found

    @cached_property
    def includes(self) -> list[Include]:
        found = []
        for each in self.directives:
            if each.name in _INCLUDES and (head := _BEFORE_HEADER_NAME.match(self.code, each.start, each.end)):
                include = self._header_at(head.end(), each.end)
                found.append(include._replace(start=each.start, is_next=each.name == "include_next"))
        return found

    @cached_property
    def probes(self) -> list[Include]:
        """What each `__has_include` asks for."""
        starts = [each.end() for each in _PROBE.finditer(self.code)]
        return [self._header_at(start, self.code.find(b"\n", start) % (len(self.code) + 1)) for start in starts]

    def _header_at(self, start: int, end: int) -> Include:
        if match := _HEADER_NAME.match(self.text, start, end):
            return Include(os.fsdecode(match[2]).replace("\\", "/"), match[1] == b'"', start, match.end())
        return Include(self.uncommented(start, end), False, start, end, is_computed=True)

    def uncommented(self, start: int, end: int) -> str:
        text = self.text[start:end]
        return os.fsdecode(_COMMENT_OR_LITERAL.sub(lambda it: b" " if it[0][:1] == b"/" else it[0], text)).strip()

    @cached_property
    def macros(self) -> list[Macro]:
        found = []
        for each in self.directives:
            if each.name == "define" and (head := _MACRO_HEAD.match(self.code, each.start, each.end)):
                listed = head[2] if head[2] is None else tuple(words_in(head[2].replace(b"...", b" __VA_ARGS__")))
                found.append(Macro(head[1].decode(), listed, self, head.end(), each.end))
        return found

    @cached_property
    def launches(self) -> list[Chevrons]:
        found = []
        for match in _OPEN.finditer(self.code):
            start = match.start()
            if match[0].count(b"<") > 3 or _AFTER_OPERATOR.search(self.code, max(0, start - 20), start):
                continue  # A merge conflict's marker, or `operator<< <T>`.
            directive = next((d for d in self.directives if d.start <= start < d.end), None)
            if directive is None or directive.name == "define":
                found.append(Chevrons(match.span(), self._closing(match.end()), directive is not None))
        return found

    def _closing(self, start: int) -> tuple[int, int] | None:
        depth = 0
        for match in _CLOSE_OR_BRACKET.finditer(self.code, start):
            if match[0] in b"({":
                depth += 1
            elif match[0] in b")}":
                depth -= 1
            elif depth == 0:
                return None if match[0] == b";" else match.span()
            if depth < 0:
                break
        return None

    @cached_property
    def does_gpu_work(self) -> bool:
        return any(pattern.search(self.text) for pattern in _DOES_GPU_WORK)

    @cached_property
    def offloads(self) -> str:
        """If it uses OpenACC or OpenMP offload, the macro that a compiler defines for the first of these."""
        uses = ((macro, it) for macro, pattern in _OFFLOADS for it in pattern.finditer(self.text))
        return next((macro for macro, it in uses if self.code[it.start()] == it[0][0]), "")

    def functions(self) -> list[tuple[Span, str]] | None:
        """Their extents and names, in a language whose text shows them plainly."""
        return None

    @cached_property
    def words(self) -> frozenset[str]:
        return distinct_words(self.code)

    @cached_property
    def called(self) -> frozenset[str]:
        return frozenset(word[::-1].decode() for word in set(_CALLED.findall(self.code[::-1])))

    @cached_property
    def qualifiers(self) -> list[tuple[str, int]]:
        """Each name before `<` or `::`, with its offset."""
        return _backwards(_QUALIFIER, self.code)

    @cached_property
    def members(self) -> frozenset[tuple[str, bool]]:
        """Each name after `.` or `->`, and whether it has template arguments."""
        return frozenset((name.decode(), bool(arguments)) for name, arguments in set(_MEMBER.findall(self.code)))

    def calls(self) -> list[tuple[str, int]]:
        """Each name before a `(` outside the directives, with its offset."""
        return _backwards(_CALLED, self._without_directives())

    def uses(self, names: Sequence[str]) -> list[tuple[str, int]]:
        """Where these names stand outside the directives."""
        if not names:
            return []
        pattern = rb"\b(?:%s)\b" % "|".join(map(re.escape, names)).encode()
        return [(each[0].decode(), each.start()) for each in re.finditer(pattern, self._without_directives())]

    def _without_directives(self) -> bytes:
        code = bytearray(self.code)
        for directive in self.directives:
            code[directive.start : directive.end] = b" " * (directive.end - directive.start)
        return bytes(code)


def _backwards(pattern: re.Pattern[bytes], code: bytes) -> list[tuple[str, int]]:
    return [(match[1][::-1].decode(), len(code) - match.end()) for match in pattern.finditer(code[::-1])][::-1]


def distinct_words(code: bytes) -> frozenset[str]:
    return frozenset(word for word in set(code.translate(_ONLY_WORDS).decode().split()) if not word[0].isdigit())


def all_words(text: bytes) -> str:
    """Each once, with spaces between. It reads comments too, which is quicker than to find them."""
    return " ".join(distinct_words(text))


def included_names(text: bytes) -> list[str]:
    """These too may be in comments."""
    return [name.decode(errors="surrogateescape").replace("\\", "/") for name in _NAMED_INCLUDE.findall(text)]


def words_in(code: bytes) -> list[str]:
    return [word.decode() for word in _WORD.findall(code)]
