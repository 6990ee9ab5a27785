"""Parse one file under one set of macros, repairing and parsing again for as long as that saves code."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping

from launchlint.core.records import record
from launchlint.ir import BUILT_IN, Span
from launchlint.languages.cxx.parsing.invented import INVENTED
from launchlint.languages.cxx.parsing.libclang import Diagnostic, TranslationUnit
from launchlint.languages.cxx.parsing.repair import Repairs
from launchlint.languages.cxx.text.headers import Closure

_MOST_PARSES = 5
_HARMLESS = "requires explicit conversion to 'long'"  # Clang goes on as if it were written: see invented.py.
_MACROS = "/launchlint/macros.h"

# Plain C++, not `-x cuda`: that mode needs the toolkit's headers and rejects launches from device code.
_ARGUMENTS = (
    "-x", "c++", "-std=gnu++20", "-nostdinc", "--target=x86_64-linux-gnu", "-Wno-everything", "-ferror-limit=0",
    "-fno-delayed-template-parsing", "-fno-spell-checking", "-fno-access-control", "-fno-builtin",
    "-include", INVENTED, "-include", BUILT_IN, "-include", _MACROS,
)  # fmt: skip


@record
class Parse:
    unit: TranslationUnit
    code: Mapping[str, bytes]
    """Each file as clang saw it, with comments and literals blanked."""
    skipped: Mapping[str, list[Span]]
    errors: list[Diagnostic]
    entered: frozenset[str]
    """The files that clang read."""

    def text(self, span: Span) -> bytes:
        return self.code.get(span.path, b"")[span.start : span.end]

    def is_skipped(self, path: str, offset: int) -> bool:
        return any(span.start <= offset < span.end for span in self.skipped.get(path, ()))

    def is_compiled(self, path: str, offset: int) -> bool:
        return path in self.entered and not self.is_skipped(path, offset)


def _digest(closure: Closure, arguments: list[str], files: Mapping[str, bytes]) -> bytes:
    whole = hashlib.sha256(ascii((closure.layout, arguments, sorted(files))).encode())
    for path in sorted(files):
        whole.update(hashlib.sha256(files[path]).digest())
    return whole.digest()


def parse(closure: Closure, macros: Mapping[str, str | None], repairs: Repairs) -> Parse:
    arguments = [*_ARGUMENTS]
    arguments += ["-DNDEBUG"] if macros.get("NDEBUG") is not None else []
    # The user's macros come after the prelude, whose own names they could otherwise replace.
    definitions = "".join(
        f"#undef {name.partition('(')[0]}\n" + ("" if value is None else f"#define {name} {value}\n")
        for name, value in macros.items()
    )
    arguments += [f"-I{folder}" for folder in closure.folders]
    arguments += [word for path in closure.forced for word in ("-include", path)]
    for attempt in range(1, _MOST_PARSES + 1):
        files, memory = {**repairs.files(), _MACROS: os.fsencode(definitions)}, repairs.memory
        key = _digest(closure, arguments, files) if memory and attempt < _MOST_PARSES else b""
        # A parse that only leads to another is not made twice.
        if memory and (stored := memory.get(key)) and repairs.learn(map(Diagnostic._make, json.loads(stored))):
            continue
        unit = TranslationUnit(closure.main.path, arguments, files)
        errors = [error for error in unit.errors() if _HARMLESS not in error.message]
        if attempt == _MOST_PARSES or not repairs.learn(errors):
            break
        if memory and unit.files() <= files.keys():
            memory.put(key, json.dumps(errors).encode())
    skipped: dict[str, list[Span]] = {}
    for span in unit.skipped():
        skipped.setdefault(span.path, []).append(span)
    return Parse(unit, dict(repairs.code), skipped, errors, unit.files())
