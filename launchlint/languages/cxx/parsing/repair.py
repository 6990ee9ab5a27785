"""Turn clang's complaints about missing names into declarations and edits that let the next parse keep the code.

Every edit keeps the text's length, so an offset in the parse is an offset in the user's file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, filterfalse, islice, pairwise
from pathlib import Path

from launchlint.core.patterns import lazy
from launchlint.ir import BUILT_IN, Span
from launchlint.languages.cxx.memory import Memory
from launchlint.languages.cxx.parsing import hip, invented, rewriting
from launchlint.languages.cxx.parsing.invented import INVENTED, KEYWORDS, Role
from launchlint.languages.cxx.parsing.libclang import Diagnostic
from launchlint.languages.cxx.parsing.rewriting import enclosing_calls, skip_template_arguments
from launchlint.languages.cxx.parsing.roles import conventional_role, guess_role
from launchlint.languages.cxx.text.aliases import Aliases, Form
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.text.lexer import Source, words_in

_UNKNOWN_NAME = lazy(
    r"(use of undeclared identifier|unknown type name|no template named|use of undeclared template"
    r"|variable has incomplete type '(?:class|struct)) '?([\w$]+)'"
)
_UNKNOWN_MEMBER = lazy(r"no (?:member|type|template) named '(\w+)' in (?:namespace '|'|the global)([\w:$]*)")
_AMBIGUOUS = lazy(r"reference to '([\w$]+)' is ambiguous")
_LOST_ITS_ARGUMENTS = lazy(r"use of (?:alias|class) template '(\w+)' requires template arguments")
_AT_FILE_SCOPE = lazy(r"a type specifier is required|expected (parameter declarator|function body|unqualified-id)")
_IN_A_STATEMENT = ("use of undeclared identifier", "conditional expression", "no matching", "reinterpret_cast")
_BAD_CAST = lazy(r"(reinterpret|const)_cast (from|to)|'[^']*' is not a (pointer|class type|reference or pointer)$")
_BAD_LABEL = lazy(r"case value is not|duplicate case|(value of|conversion from) .* (convertible|converted constant)")
_LIBRARY_CALL = lazy(r"(cuda|cu[a-z]*|nccl|hip[a-z]*)[A-Z]\w+")
_NOT_DEDUCED = "for deduction of template arguments"
_MUST_BE_A_TYPE = "template argument for template type parameter must be a type"

_NAME = lazy(rb"[A-Za-z_$][\w$]*")
_UNQUALIFIED_NAME = lazy(rb"(?<![\w$.:>])[\w$]+")
_QUALIFIED_NAME = lazy(rb"(?:\w+::)*\w+(?=\s*[{(])")
_QUALIFIERS_BEFORE = lazy(rb"(?:typename\s+)?(?:::)?(?:\w+::)*\Z")
_LAST_QUALIFIER = lazy(rb"(\w+)\s*(?:<[^;{}]*>)?\s*::\s*(?:template\s+)?\Z")
_OPENS = lazy(rb"<|\s*::")
_NEXT_PART = lazy(rb"\s*::\s*(?:template\s+)?([A-Za-z_]\w*)")
_LAMBDA_QUALIFIERS = lazy(rb"\]((?:\s*(?:__host__|__device__|[A-Z_]*(?:DEVICE|HOST|LAMBDA|HD)[A-Z_]*))++)\s*[({]")
_GROUPS_NAME = lazy(rb"(cg|cooperative_groups)::(\w+)")
_STD_NAME = lazy(rb"std::(\w+)")
_DECLARED_AUTO = lazy(rb"[;{}(]\s*(?:(?:const|static|constexpr)\s+)*(auto)\b[\s\w&*]*[={(][^;{}]*\Z")
_LIBRARIES = ("at", "torch", "c10", "thrust", "cub", "nvcuda", "cutlass", "cute", "glm", "rmm", "py", "boost")
_HIP_LIBRARIES = ("hipcub", "rocprim")
_STAND_INS = (("thrust", "host_vector"), ("thrust", "universal_vector"))
_GROUPS_FUNCTIONS = (b"sync", b"reduce", b"plus", b"greater", b"less", b"coalesced_threads", b"memcpy_async", b"wait")
_COMPILER_BUILT_INS = ("__builtin_", "__sync_", "__atomic_")
_GIVEN_TO_MACROS = {"cudaGetErrorString", "cudaGetErrorName"}
_MOST_USES_READ = 12


@cache
def prelude() -> Source:
    return Source(BUILT_IN, Path(__file__).with_name("prelude.h").read_bytes())


@cache
def _standard_names() -> frozenset[str]:
    """The names that the prelude declares in `std`."""
    code = prelude().code
    heads = rb"struct|class|using|::|constexpr bool|&&|> T\*|_ptr<T>|void|(?:POINTER|TRAIT|RELATION|TRANSFORM|MAP)\("
    declared = rb"(?:%s)\s*(\w+)(?=[\s,;()])" % heads
    names = re.findall(declared, code[code.index(b"namespace std") : code.index(b"namespace thrust")])
    methods = {"fill", "reset", "resize", "clear", "reserve", "assign", "insert", "iterator"}
    found = {name.decode() for name in names} - methods
    return frozenset(found | {name + ending for name in found for ending in ("_v", "_t")})


class Repairs:
    def __init__(self, closure: Closure, is_modelled: Callable[[str], bool], memory: Memory | None = None) -> None:
        self._closure, self.memory = closure, memory
        self.sources, self.emptied = closure.sources, closure.emptied
        self._roles: dict[str, Role] = {}
        self._retracted: set[str] = set()
        self._roots: set[str] = set()
        """Unknown names that head a qualified name or have template arguments."""
        self._pairs: set[tuple[str, str]] = set()
        """Unknown members of known scopes."""
        self._untyped: set[Span] = set()
        """Types that could not be deduced, to be replaced by `$any`."""
        self._recast: set[str] = set()
        """The files whose casts are rewritten. If there are any, so are the casts in all macros."""
        self._relabelled: set[tuple[str, int]] = set()
        """Places in `case` labels that are no constants."""
        self._is_modelled = is_modelled
        self._aliases = Aliases(closure)
        self._uses_aliases = cache(lambda path: self._aliases.do_gpu_work(closure.sources[path].words))
        self.code: dict[str, bytes] = {}
        """Each file as clang sees it, with comments and literals blanked."""

        # What is sure to be unknown need not cost a parse to find out.
        sources = closure.sources.values()
        self._words = frozenset().union(*(source.words for source in sources))
        self._members = frozenset().union(*(source.members for source in sources))
        called = frozenset().union(*(source.called for source in sources))
        called |= self._aliases.reach(called.intersection(closure.macros), Form.RENAME)
        called |= _GIVEN_TO_MACROS
        self._prelude = hip.extended(prelude(), self._words, is_modelled) if closure.is_hip else prelude()
        for name in self._words - self._prelude.words - KEYWORDS:
            role = conventional_role(hip.as_cuda(name) if closure.is_hip else name)
            if role is not Role.DISPATCH_CASE and name in called and is_modelled(name):
                role = Role.FUNCTION
            if role and not name.startswith(_COMPILER_BUILT_INS) and (role is not Role.FUNCTION or name in called):
                self._roles[name] = role
        standard = {
            name.decode() for source in sources if "std" in source.words for name in _STD_NAME.findall(source.code)
        }
        self._pairs = {("std", name) for name in standard - _standard_names()}
        if "cooperative_groups" in self._words:
            used = {(each[1], each[2]) for source in sources for each in _GROUPS_NAME.finditer(source.code)}
            self._pairs |= {(scope.decode(), name.decode()) for scope, name in used if name in _GROUPS_FUNCTIONS}
        for library in self._words.intersection((*_LIBRARIES, *_HIP_LIBRARIES)):
            opened = re.compile(rb"(?:namespace|struct|class)\s+%s\b\s*[{=:]" % library.encode())
            if not any(library in source.words and opened.search(source.code) for source in sources):
                self._pairs.add((library, "*"))

    @property
    def invented_macros(self) -> set[str]:
        """Those that drop their arguments."""
        return {name for name, role in self._roles.items() if role in (Role.SPECIFIER_CALL, Role.DEFINITION, Role.LOOP)}

    def files(self) -> dict[str, bytes]:
        """Every file that the next parse reads, as repaired so far."""
        repaired = {path: self._rewrite(source) for path, source in self._closure.sources.items()}
        words = self._words.union(map(hip.as_cuda, self._words)) if self._closure.is_hip else self._words
        sections = "".join(f"#define $uses_{name}\n" for name in _sections() & words)
        repaired |= {path: b"" for path in self._closure.hidden if path not in repaired}
        repaired[INVENTED] = invented.header(self._roles, self._members) + sections.encode()
        repaired[BUILT_IN], self.code[BUILT_IN] = self._prelude.text, self._prelude.code
        return repaired

    def learn(self, errors: Iterable[Diagnostic]) -> bool:
        """Take in one parse's errors. Return whether another parse would differ."""
        before = self._learned()
        seen: set[str] = set()
        ours = [error for error in errors if error.path in self._closure.sources]
        for error in filter(self._matters, ours):
            self._learn(error, seen)
        if before == self._learned():
            return False
        for error in filterfalse(self._matters, ours):
            self._learn(error, seen)
        return True

    def _learned(self) -> tuple[object, ...]:
        edits = len(self._untyped), len(self._recast), len(self._relabelled)
        return dict(self._roles), frozenset(self._roots), len(self._pairs), len(self._members), edits

    def _matters(self, error: Diagnostic) -> bool:
        """A statement lost from a header that does no GPU work is not worth a parse. A lost declaration is."""
        source = self._closure.sources[error.path]
        if source is self._closure.main or source.does_gpu_work or self._uses_aliases(error.path):
            return True
        word = _NAME.match(source.code, error.offset)
        is_qualifier = word is not None and source.code.startswith((b"::", b"<"), word.end())
        return is_qualifier or not error.message.startswith(_IN_A_STATEMENT)

    def _learn(self, error: Diagnostic, seen: set[str]) -> None:
        code = self.code[error.path]
        word = _NAME.match(code, error.offset)
        here = word[0].decode() if word else ""
        if unknown := _UNKNOWN_NAME.match(error.message):
            if unknown[2] not in seen or unknown[1] == "unknown type name":
                seen.add(unknown[2])
                self._declare(unknown[2], error, is_type=unknown[1] == "unknown type name")
        elif (member := _UNKNOWN_MEMBER.match(error.message)) and not self._follows_a_dot(code, error.offset):
            written = _LAST_QUALIFIER.search(code, max(0, error.offset - 200), error.offset)
            if not member[2]:
                self._declare(member[1], error, is_type=False)
            elif written and here == member[1]:
                self._pairs.add((written[1].decode(), here))
            else:
                self._pairs.add((member[2].rpartition(":")[2], member[1]))
        elif member and member[2].startswith("$"):  # A macro spelled the member's name.
            self._members |= {(member[1], True)}
        elif ambiguous := _AMBIGUOUS.match(error.message):
            self._retracted.add(ambiguous[1])
            self._roles.pop(ambiguous[1], None)
        elif (template := _LOST_ITS_ARGUMENTS.match(error.message)) and template[1] in self._roots:
            # It seemed unknown only while a name in its own declaration was.
            self._retracted.add(template[1])
            self._roots.remove(template[1])
            self._roles.pop(template[1], None)
        elif _BAD_CAST.match(error.message):
            self._recast.add(error.path)
        elif _BAD_LABEL.match(error.message):
            self._relabel(error, here)
        elif error.message.startswith(_MUST_BE_A_TYPE) and self._roles.get(here) in (Role.VALUE, Role.FUNCTION):
            self._roles[here] = Role.TYPE
        elif _AT_FILE_SCOPE.match(error.message) and word and here.isupper() and here not in self._roles:
            role = guess_role(here, code, *word.span(), at_file_scope=True)
            if role in (Role.DEFINITION, Role.SPECIFIER_CALL, Role.SPECIFIER) and here not in self._closure.macros:
                self._roles[here] = role
        elif _NOT_DEDUCED in error.message and (name := _QUALIFIED_NAME.match(code, error.offset)):
            qualifiers = _QUALIFIERS_BEFORE.search(code, max(0, error.offset - 80), error.offset)
            if qualifiers and name.end() - qualifiers.start() >= len("$any"):
                self._untyped.add(Span(error.path, qualifiers.start(), name.end()))
        elif auto := _DECLARED_AUTO.search(code, max(0, error.offset - 400), error.offset + 1):
            # A variable whose type cannot be deduced takes every later use of it down too.
            self._untyped.add(Span(error.path, *auto.span(1)))

    def _relabel(self, error: Diagnostic, word: str) -> None:
        """Clang points at a label, or at the use of a macro that holds one, or at that macro's argument."""
        code = self.code[error.path]
        if any(case.start() <= error.offset < case.end() for case, _ in rewriting.labels(code)):
            self._relabelled.add((error.path, error.offset))
            return
        seen = set(queue := [word, *enclosing_calls(code, error.offset)])
        for macro in (each for name in queue for each in self._closure.macros.get(name, ())):
            path = macro.source.path
            self._relabelled.update((path, macro.start + case.start()) for case, _ in rewriting.labels(macro.code))
            queue += (more := set(words_in(macro.code)) - seen)
            seen |= more

    @staticmethod
    def _follows_a_dot(code: bytes, offset: int) -> bool:
        return code[max(0, offset - 80) : offset].rstrip().endswith((b".", b"->"))

    def _declare(self, name: str, error: Diagnostic, *, is_type: bool) -> None:
        if name in self._retracted or name in KEYWORDS or name.startswith(_COMPILER_BUILT_INS):
            return
        code = self.code[error.path]
        written = word[0].decode() if (word := _NAME.match(code, error.offset)) else ""
        if written == name or name in self._aliases.reach([written], Form.RENAME):
            uses = chain([(code, error.offset)], ((code, start) for start in _uses(written, code)))
        else:  # It stands in a macro's body.
            written = name
            uses = chain((text, start) for text in self.code.values() for start in _uses(name, text))
        roles = []
        for text, start in islice(uses, _MOST_USES_READ):
            end = start + len(written)
            after = skip_template_arguments(text, end)
            if written == name and (after > end or _NEXT_PART.match(text, after)):
                self._roots.add(name)
            else:
                roles.append(guess_role(name, text, start, end, at_file_scope=is_type and start == error.offset))
        if roles or name not in self._roots:
            first = roles[0] if roles else Role.VALUE
            if first in (Role.VALUE, Role.FUNCTION):
                first = Role.TYPE if is_type or Role.TYPE in roles else first
            if first is Role.VALUE and _LIBRARY_CALL.fullmatch(name) and self._is_modelled(name):
                first = Role.FUNCTION  # Its use need not show that, as in `auto gpuFree = cudaFree`.
            if name not in self._roles or is_type:
                self._roles[name] = first

    def _rewrite(self, source: Source) -> bytes:
        code = bytearray(source.text)
        seen = bytearray(source.code)

        def put(start: int, end: int, text: bytes) -> None:
            code[start:end] = seen[start:end] = text.ljust(end - start)

        for launch in source.launches:
            if launch.close:
                put(*launch.open, b"%$(")
                put(*launch.close, b")")
        for include in self._closure.absent.get(source.path, ()):
            put(include.start, include.end, b"")
        for include, name in self._closure.respelled.get(source.path, {}).items():
            spelled = os.fsencode(name)
            code[include.end - 1 - len(spelled) : include.end - 1] = spelled
        for qualifiers in _LAMBDA_QUALIFIERS.finditer(source.code):  # Plain C++ allows no attribute there.
            code[qualifiers.start(1) : qualifiers.end(1)] = b" " * len(qualifiers[1])
        for path, start, end in self._untyped:
            if path == source.path:
                put(start, end, b"$any")
        self._flatten(source, bytes(seen), put)
        self.code[source.path] = flattened = bytes(seen)
        # These stay out of `self.code`, which lowering reads as it was written.
        for start, end, text in self._respellings(source, flattened):
            code[start:end] = text.ljust(end - start)
        return bytes(code)

    def _respellings(self, source: Source, code: bytes) -> Iterator[rewriting.Edit]:
        for start, edits in rewriting.casts(code) if self._recast else ():
            if source.path in self._recast or any(each.start <= start < each.end for each in source.macros):
                yield from edits
        places = [offset for path, offset in self._relabelled if path == source.path]
        for case, edits in rewriting.labels(code) if "case" in source.words else ():
            is_invented = any("$$" in word for word in words_in(case[1]))
            if is_invented or any(case.start() <= offset < case.end() for offset in places):
                yield from edits

    def _flatten(self, source: Source, code: bytes, put: Callable[[int, int, bytes], None]) -> None:
        """Make each name such as `cub::Reduce<T, 4>::Storage` that has an unknown part one invented identifier."""
        heads = (self._roots | {scope for scope, _ in self._pairs}) & source.words
        if not heads:
            return
        done = 0
        for head, start in source.qualifiers:
            end = start + len(head)
            if head not in heads or start < done or not _OPENS.match(code, end) or self._follows_a_dot(code, start):
                continue
            qualifiers = _QUALIFIERS_BEFORE.search(code, max(done, start - 80), start)
            assert qualifiers
            parts = [word for word in words_in(qualifiers[0]) if word != "typename"] + [head]
            end = skip_template_arguments(code, end)
            while part := _NEXT_PART.match(code, end):
                parts.append(part[1].decode())
                end = skip_template_arguments(code, part.end())
            pairs = {(parts[0], "*")} if len(parts) > 1 and tuple(parts) not in _STAND_INS else set()
            if parts[0] in self._roots or self._pairs & (pairs | set(pairwise(parts))):
                start, done, name = qualifiers.start(), end, invented.flatten(parts)
                put(start, end, name.encode())
                role = guess_role(name, code, start, end, qualified=True)
                if name not in self._retracted and (name not in self._roles or role is Role.TYPE):
                    self._roles[name] = role


def _uses(name: str, code: bytes) -> Iterator[int]:
    """Where the name stands whole, and not as a member."""
    start, word = -1, name.encode()
    while (start := code.find(word, start + 1)) >= 0:
        if (use := _UNQUALIFIED_NAME.match(code, start)) and use[0] == word:
            yield start


@cache
def _sections() -> frozenset[str]:
    return frozenset(word.removeprefix("$uses_") for word in prelude().words if word.startswith("$uses_"))
