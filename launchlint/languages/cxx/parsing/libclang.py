"""The only module that touches libclang.

It calls the C API directly. The wheel's own Python binding raises on some C++20 cursor kinds, cannot name a binary
operator, and walks a tree many times more slowly.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, Structure, byref, c_char_p, c_double, c_int, c_longlong, c_size_t, c_uint, c_ulong, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final, NamedTuple

from launchlint.core.errors import UsageError
from launchlint.core.spans import Span


class K:
    """CXCursorKind."""

    UNEXPOSED_DECL: Final = 1
    STRUCT: Final = 2
    UNION: Final = 3
    CLASS: Final = 4
    ENUM: Final = 5
    FIELD: Final = 6
    ENUM_CONSTANT: Final = 7
    FUNCTION: Final = 8
    VARIABLE: Final = 9
    PARAMETER: Final = 10
    METHOD: Final = 21
    NAMESPACE: Final = 22
    LINKAGE: Final = 23
    CONSTRUCTOR: Final = 24
    DESTRUCTOR: Final = 25
    CONVERSION: Final = 26
    TYPE_PARAMETER: Final = 27
    VALUE_PARAMETER: Final = 28
    TEMPLATE_PARAMETER: Final = 29
    FUNCTION_TEMPLATE: Final = 30
    CLASS_TEMPLATE: Final = 31
    PARTIAL_SPECIALIZATION: Final = 32
    TYPE_REF: Final = 43
    BASE: Final = 44
    TEMPLATE_REF: Final = 45
    MEMBER_REF: Final = 47
    OVERLOADS: Final = 49
    CAPTURE: Final = 50
    UNEXPOSED: Final = 100
    NAME: Final = 101
    MEMBER: Final = 102
    CALL: Final = 103
    INTEGER: Final = 106
    REAL: Final = 107
    STRING: Final = 109
    CHARACTER: Final = 110
    PARENTHESES: Final = 111
    UNARY: Final = 112
    SUBSCRIPT: Final = 113
    BINARY: Final = 114
    COMPOUND_ASSIGN: Final = 115
    CONDITIONAL: Final = 116
    C_CAST: Final = 117
    COMPOUND_LITERAL: Final = 118
    INIT_LIST: Final = 119
    STATEMENT_EXPRESSION: Final = 121
    GNU_NULL: Final = 123
    STATIC_CAST: Final = 124
    DYNAMIC_CAST: Final = 125
    REINTERPRET_CAST: Final = 126
    CONST_CAST: Final = 127
    FUNCTIONAL_CAST: Final = 128
    BOOL: Final = 130
    NULLPTR: Final = 131
    THIS: Final = 132
    THROW: Final = 133
    NEW: Final = 134
    DELETE: Final = 135
    SIZEOF: Final = 136
    PACK_EXPANSION: Final = 142
    LAMBDA: Final = 144
    LABEL: Final = 201
    BLOCK: Final = 202
    CASE: Final = 203
    DEFAULT: Final = 204
    IF: Final = 205
    SWITCH: Final = 206
    WHILE: Final = 207
    DO: Final = 208
    FOR: Final = 209
    GOTO: Final = 210
    CONTINUE: Final = 212
    BREAK: Final = 213
    RETURN: Final = 214
    ASM: Final = 215
    CATCH: Final = 223
    TRY: Final = 224
    FOR_RANGE: Final = 225
    NULL_STATEMENT: Final = 230
    DECLARATIONS: Final = 231
    TRANSLATION_UNIT: Final = 350
    ANNOTATION: Final = 406
    FRIEND: Final = 603

    FUNCTIONS: Final = frozenset({FUNCTION, METHOD, CONSTRUCTOR, DESTRUCTOR, CONVERSION, FUNCTION_TEMPLATE})
    RECORDS: Final = frozenset({STRUCT, UNION, CLASS, CLASS_TEMPLATE, PARTIAL_SPECIALIZATION})
    TEMPLATE_PARAMETERS: Final = frozenset({TYPE_PARAMETER, VALUE_PARAMETER, TEMPLATE_PARAMETER})


class T:
    """CXTypeKind."""

    INVALID: Final = 0
    UNSIGNED: Final = range(3, 13)
    SIGNED: Final = range(13, 21)
    REAL: Final = range(21, 24)
    POINTER: Final = 101
    REFERENCES: Final = (103, 104)
    RECORD: Final = 105
    ENUM: Final = 106
    INCOMPLETE_ARRAY: Final = 114
    ARRAYS: Final = (112, 114, 115, 116)
    DEPENDENT: Final = 26


_BINARY_OPERATORS = ["", *".* ->* * / % + - << >> <=> < > <= >= == != & ^ | && ||".split()]  # noqa: SIM905
_BINARY_OPERATORS += "= *= /= %= += -= <<= >>= &= ^= |= ,".split()  # noqa: SIM905
_UNARY_OPERATORS = ["", "x++", "x--", "++", "--", "&", "*", "+", "-", "~", "!", "", "", "+", ""]
_KEEP_GOING, _RECORD_PREPROCESSING = 0x200, 0x01
_EXTERNAL_LINKAGE = 4
_PROTECTED_OR_PRIVATE = (2, 3)
_INCOMPLETE = 0x02  # Spares instantiating function templates. Only their patterns are read.
_ERROR = 3
_IN_A_MACRO = 1 << 31
"""A lower raw location is its file's first one plus an offset."""


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class _Location(Structure):
    _fields_ = (("manager", c_void_p), ("options", c_void_p), ("raw", c_uint))


class _Range(Structure):
    _fields_ = (("manager", c_void_p), ("options", c_void_p), ("begin", c_uint), ("end", c_uint))


class _Ranges(Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(_Range)))


class _Token(Structure):
    _fields_ = (("numbers", c_uint * 4), ("data", c_void_p))


class _UnsavedFile(Structure):
    _fields_ = (("name", c_char_p), ("contents", c_char_p), ("length", c_ulong))


class ClangType(Structure):
    _fields_ = (("kind", c_int), ("identity", c_size_t), ("unit", c_void_p))
    kind: int
    identity: int

    def canonical(self) -> ClangType:
        return _c.getCanonicalType(self)  # type: ignore[no-any-return]

    def spelling(self) -> str:
        return _text(_c.getTypeSpelling(self))

    def size(self) -> int | None:
        size: int = _c.Type_getSizeOf(self)
        return size if size > 0 else None

    def pointee(self) -> ClangType:
        return _c.getPointeeType(self)  # type: ignore[no-any-return]

    def element(self) -> ClangType:
        return _c.getArrayElementType(self)  # type: ignore[no-any-return]

    def declaration(self) -> Cursor | None:
        return _present(_c.getTypeDeclaration(self))

    def template_arguments(self) -> list[ClangType]:
        return [_c.Type_getTemplateArgumentAsType(self, i) for i in range(_c.Type_getNumTemplateArguments(self))]

    def is_const(self) -> bool:
        return bool(_c.isConstQualifiedType(self))

    def is_volatile(self) -> bool:
        return bool(_c.isVolatileQualifiedType(self))


class Cursor(Structure):
    _fields_ = (("kind", c_int), ("extra", c_int), ("identity", c_size_t), ("statement", c_size_t), ("unit", c_void_p))
    kind: int
    identity: int
    """For a declaration, a number that no other declaration of this parse has."""
    statement: int
    _extent: _Range | None = None

    def children(self) -> list[Cursor]:
        found: list[Cursor] = []
        _c.visitChildren(self, _collect, found)
        return found

    def operands(self) -> list[Cursor]:
        """The children that are expressions."""
        found: list[Cursor] = []
        _c.visitChildren(self, _collect_operand, found)
        return found

    def is_expression(self) -> bool:
        return 100 <= self.kind < 200

    def is_code(self) -> bool:
        """Whether this is an expression or a statement."""
        return 100 <= self.kind < 350

    def spelling(self) -> str:
        return _text(_c.getCursorSpelling(self))

    def usr(self) -> str:
        """Clang's name for what is declared, which is the same in every translation unit."""
        return _text(_c.getCursorUSR(self))

    def type(self) -> ClangType:
        return _c.getCursorType(self)  # type: ignore[no-any-return]

    def result_type(self) -> ClangType:
        return _c.getCursorResultType(self)  # type: ignore[no-any-return]

    def referenced(self) -> Cursor | None:
        return _present(_c.getCursorReferenced(self))

    def definition(self) -> Cursor | None:
        return _present(_c.getCursorDefinition(self))

    def first_declaration(self) -> Cursor:
        return _c.getCanonicalCursor(self)  # type: ignore[no-any-return]

    def parent(self) -> Cursor | None:
        return _present(_c.getCursorSemanticParent(self))

    def pattern(self) -> Cursor | None:
        """The template, or the member of a class template, that this was instantiated from or specializes."""
        return _present(_c.getSpecializedCursorTemplate(self))

    def templated_kind(self) -> int:
        return int(_c.getTemplateCursorKind(self)) if self.kind == K.FUNCTION_TEMPLATE else self.kind

    def template_arguments(self) -> list[ClangType | int | None]:
        arguments: list[ClangType | int | None] = []
        for i in range(_c.Cursor_getNumTemplateArguments(self)):
            match _c.Cursor_getTemplateArgumentKind(self, i):
                case 1:
                    arguments.append(_c.Cursor_getTemplateArgumentType(self, i))
                case 4:
                    arguments.append(_c.Cursor_getTemplateArgumentValue(self, i))
                case _:
                    arguments.append(None)
        return arguments

    def overloads(self) -> list[Cursor]:
        return [_c.getOverloadedDecl(self, i) for i in range(_c.getNumOverloadedDecls(self))]

    def arguments(self) -> list[Cursor] | None:
        """A call's arguments, or None where clang holds no list of them."""
        count = _c.Cursor_getNumArguments(self)
        return None if count < 0 else [_c.Cursor_getArgument(self, i) for i in range(count)]

    def initializer(self) -> Cursor | None:
        return _present(_c.Cursor_getVarDeclInitializer(self))

    def binary_operator(self) -> str:
        return _BINARY_OPERATORS[int(_c.getCursorBinaryOperatorKind(self))]

    def unary_operator(self) -> str:
        return _UNARY_OPERATORS[int(_c.getCursorUnaryOperatorKind(self))]

    def enumerator_value(self) -> int:
        return int(_c.getEnumConstantDeclValue(self))

    def evaluate(self) -> int | float | None:
        result = _c.Cursor_Evaluate(self)
        if not result:
            return None
        kind = _c.EvalResult_getKind(result)
        value: int | float | None = None
        if kind == 1:
            value = _c.EvalResult_getAsLongLong(result)
        elif kind == 2:
            value = _c.EvalResult_getAsDouble(result)
        _c.EvalResult_dispose(result)
        return value

    def is_definition(self) -> bool:
        return bool(_c.isCursorDefinition(self))

    def is_invalid(self) -> bool:
        return bool(_c.isInvalidDeclaration(self))

    def is_static_method(self) -> bool:
        return bool(_c.CXXMethod_isStatic(self))

    def is_const_method(self) -> bool:
        return bool(_c.CXXMethod_isConst(self))

    def is_virtual(self) -> bool:
        return bool(_c.CXXMethod_isVirtual(self))

    def is_defaulted(self) -> bool:
        return bool(_c.CXXMethod_isDefaulted(self))

    def is_dynamic_call(self) -> bool:
        return bool(_c.Cursor_isDynamicCall(self))

    def is_variadic(self) -> bool:
        return bool(_c.Cursor_isVariadic(self))

    def copies_or_moves(self) -> bool:
        return bool(_c.CXXConstructor_isCopyConstructor(self) or _c.CXXConstructor_isMoveConstructor(self))

    def has_global_storage(self) -> bool:
        return bool(_c.Cursor_hasVarDeclGlobalStorage(self) == 1)

    def is_external(self) -> bool:
        return bool(_c.getCursorLinkage(self) == _EXTERNAL_LINKAGE)

    def is_public(self) -> bool:
        return _c.getCXXAccessSpecifier(self) not in _PROTECTED_OR_PRIVATE

    def has_attributes(self) -> bool:
        return bool(_c.Cursor_hasAttrs(self))

    def extent(self) -> _Range:
        if self._extent is None:
            self._extent = _c.getCursorExtent(self)
        return self._extent

    def raw_extent(self) -> tuple[int, int]:
        """Equal for two cursors only if they cover the same tokens, even inside a macro."""
        extent = self._extent or self.extent()
        return extent.begin, extent.end


_Visitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, ctypes.py_object)


@_Visitor  # type: ignore[untyped-decorator]
def _collect(child: Cursor, _parent: Cursor, found: list[Cursor]) -> int:
    found.append(child)
    return 1


@_Visitor  # type: ignore[untyped-decorator]
def _collect_operand(child: Cursor, _parent: Cursor, found: list[Cursor]) -> int:
    if 100 <= child.kind < 200:
        found.append(child)
    return 1


_FileVisitor = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint, ctypes.py_object)


@_FileVisitor  # type: ignore[untyped-decorator]
def _collect_file(file: int, _includers: int, _depth: int, found: set[int]) -> None:
    found.add(file)


_UINT_OUT = POINTER(c_uint)
_SIGNATURES: dict[tuple[Any, ...], str] = {
    (c_int, Cursor): """isCursorDefinition isInvalidDeclaration CXXMethod_isStatic CXXMethod_isConst CXXMethod_isVirtual
        CXXMethod_isDefaulted Cursor_isDynamicCall Cursor_isVariadic CXXConstructor_isCopyConstructor Cursor_hasAttrs
        CXXConstructor_isMoveConstructor Cursor_hasVarDeclGlobalStorage getTemplateCursorKind getNumOverloadedDecls
        Cursor_getNumTemplateArguments Cursor_getNumArguments getCursorBinaryOperatorKind getCursorUnaryOperatorKind
        getCursorLinkage getCXXAccessSpecifier""",
    (Cursor, Cursor): """getCursorReferenced getCursorDefinition getCanonicalCursor getCursorSemanticParent
        getSpecializedCursorTemplate Cursor_getVarDeclInitializer""",
    (Cursor, Cursor, c_uint): "getOverloadedDecl Cursor_getArgument",
    (ClangType, Cursor): "getCursorType getCursorResultType",
    (ClangType, ClangType): "getCanonicalType getPointeeType getArrayElementType",
    (c_int, ClangType): "isConstQualifiedType isVolatileQualifiedType Type_getNumTemplateArguments",
    (ClangType, ClangType, c_uint): "Type_getTemplateArgumentAsType",
    (c_longlong, ClangType): "Type_getSizeOf",
    (_String, ClangType): "getTypeSpelling",
    (Cursor, ClangType): "getTypeDeclaration",
    (c_int, Cursor, c_uint): "Cursor_getTemplateArgumentKind",
    (ClangType, Cursor, c_uint): "Cursor_getTemplateArgumentType",
    (c_longlong, Cursor, c_uint): "Cursor_getTemplateArgumentValue",
    (c_longlong, Cursor): "getEnumConstantDeclValue",
    (_String, Cursor): "getCursorSpelling getCursorUSR",
    (_Range, Cursor): "getCursorExtent",
    (_Location, Cursor): "getCursorLocation",
    (c_void_p, Cursor): "Cursor_Evaluate",
    (c_uint, Cursor, _Visitor, ctypes.py_object): "visitChildren",
    (None, c_void_p, _FileVisitor, ctypes.py_object): "getInclusions",
    (c_int, c_void_p): "EvalResult_getKind getNumDiagnostics getDiagnosticSeverity",
    (c_longlong, c_void_p): "EvalResult_getAsLongLong",
    (c_double, c_void_p): "EvalResult_getAsDouble",
    (None, c_void_p): "EvalResult_dispose disposeDiagnostic disposeTranslationUnit disposeSourceRangeList",
    (_String, c_void_p): "getFileName getDiagnosticSpelling",
    (_Location, c_void_p): "getDiagnosticLocation",
    (Cursor, c_void_p): "getTranslationUnitCursor",
    (POINTER(_Ranges), c_void_p): "getAllSkippedRanges",
    (c_void_p, c_void_p, c_uint): "getDiagnostic",
    (c_char_p, _String): "getCString",
    (None, _String): "disposeString",
    (None, _Location, POINTER(c_void_p), _UINT_OUT, _UINT_OUT, _UINT_OUT): "getFileLocation",
    (None, c_void_p, _Range, POINTER(POINTER(_Token)), _UINT_OUT): "tokenize",
    (None, c_void_p, POINTER(_Token), c_uint): "disposeTokens",
    (_String, c_void_p, _Token): "getTokenSpelling",
    (c_void_p, c_int, c_int): "createIndex",
    (c_int, c_void_p, c_char_p, POINTER(c_char_p), c_int, POINTER(_UnsavedFile), c_uint, c_uint, POINTER(c_void_p)): (
        "parseTranslationUnit2"
    ),
}
_BY_NAME = {name: types for types, names in _SIGNATURES.items() for name in names.split()}


class _Library:
    """libclang's functions without their `clang_` prefix, bound on first use."""

    def __getattr__(self, name: str) -> Any:
        # Only a parse is long enough to be worth letting other threads run.
        function = getattr(_load(ctypes.CDLL if name.startswith("parse") else ctypes.PyDLL), "clang_" + name)
        function.restype, *function.argtypes = _BY_NAME[name]
        setattr(self, name, function)
        return function


_c = _Library()


@cache
def _load(kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    spec = find_spec("clang")
    for folder in (spec and spec.submodule_search_locations) or ():
        for library in Path(folder, "native").glob("libclang.*"):
            return _checked(kind(str(library)), library)
    raise UsageError("the libclang package is missing or another 'clang' package hides it: reinstall libclang==18.1.1")


def _checked(library: ctypes.CDLL, path: Path) -> ctypes.CDLL:
    if lacking := [name for name in _BY_NAME if not hasattr(library, "clang_" + name)]:
        raise UsageError(
            f"the libclang at {path} is too old, since it lacks clang_{lacking[0]}: install libclang==18.1.1"
        )
    return library


@cache
def _index() -> int:
    return int(_c.createIndex(0, 0))


def _text(string: _String) -> str:
    raw = _c.getCString(string)
    _c.disposeString(string)
    return os.fsdecode(raw or b"")


def _present(cursor: Cursor) -> Cursor | None:
    return None if 70 <= cursor.kind <= 73 else cursor


class Diagnostic(NamedTuple):
    message: str
    path: str
    offset: int


class TranslationUnit:
    """One parse. Its cursors are valid for as long as it is alive."""

    _handle = c_void_p()

    def __init__(self, path: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
        unsaved = [_UnsavedFile(os.fsencode(name), text, len(text)) for name, text in files.items()]
        self._handle = c_void_p()
        self._names: dict[int | None, str] = {None: ""}
        self._positions: dict[int, tuple[str, int]] = {}
        self._sizes = {name: len(text) for name, text in files.items()}
        self._latest = "", 0, -1
        """The file of the latest place outside a macro, and the raw locations of its two ends."""
        self._declarations: list[Cursor] = []
        self._file, self._offset = c_void_p(), c_uint()
        self._outputs = (byref(self._file), None, None, byref(self._offset))
        status = _c.parseTranslationUnit2(
            _index(),
            os.fsencode(path),
            (c_char_p * len(arguments))(*map(os.fsencode, arguments)),
            len(arguments),
            (_UnsavedFile * len(unsaved))(*unsaved),
            len(unsaved),
            _KEEP_GOING | _RECORD_PREPROCESSING | _INCOMPLETE,
            byref(self._handle),
        )
        if status:
            raise UsageError(
                "libclang crashed on it" if status == 2 else "libclang could not parse it with these flags"
            )

    def __del__(self) -> None:
        if self._handle:
            _c.disposeTranslationUnit(self._handle)

    def declarations(self) -> list[Cursor]:
        if not self._declarations:  # Every macro and every use of one is a child too, so this is slow.
            root: Cursor = _c.getTranslationUnitCursor(self._handle)
            self._declarations = [child for child in root.children() if not 500 <= child.kind < 600]
        return self._declarations

    def errors(self) -> Iterator[Diagnostic]:
        for i in range(_c.getNumDiagnostics(self._handle)):
            diagnostic = _c.getDiagnostic(self._handle, i)
            if _c.getDiagnosticSeverity(diagnostic) >= _ERROR:
                message = _text(_c.getDiagnosticSpelling(diagnostic))
                yield Diagnostic(message, *self._position(_c.getDiagnosticLocation(diagnostic)))
            _c.disposeDiagnostic(diagnostic)

    def files(self) -> frozenset[str]:
        found: set[int] = set()
        _c.getInclusions(self._handle, _collect_file, found)
        return frozenset(os.path.normpath(_text(_c.getFileName(file))) for file in found)

    def skipped(self) -> list[Span]:
        """The inactive parts of `#if`s, each from the directive that opens it."""
        found = _c.getAllSkippedRanges(self._handle)
        spans = [self._span(found.contents.ranges[i]) for i in range(found.contents.count)]
        _c.disposeSourceRangeList(found)
        return spans

    def span(self, cursor: Cursor) -> Span:
        return self._span(cursor._extent or cursor.extent())

    def position(self, cursor: Cursor) -> tuple[str, int]:
        """Where a declaration's or a member's name stands."""
        return self._position(_c.getCursorLocation(cursor))

    def token(self, cursor: Cursor) -> str:
        """The text at `position`. Unlike the file's bytes, this sees into a macro's body."""
        at = _c.getCursorLocation(cursor)
        tokens, count = POINTER(_Token)(), c_uint()
        _c.tokenize(self._handle, _Range(at.manager, at.options, at.raw, at.raw), byref(tokens), byref(count))
        text = _text(_c.getTokenSpelling(self._handle, tokens[0])) if count.value else ""
        _c.disposeTokens(self._handle, tokens, count)
        return text

    def _span(self, extent: _Range) -> Span:
        path, first, final = self._latest
        if first <= (start := extent.begin) < (end := extent.end) <= final:
            return Span(path, start - first, end - first)
        known, manager, options = self._positions, extent.manager, extent.options
        path, start = known.get(extent.begin) or self._position(_Location(manager, options, extent.begin))
        last, end = known.get(extent.end) or self._position(_Location(manager, options, extent.end))
        return Span(path, start, end if last == path and end > start else start + 1)

    def _position(self, location: _Location) -> tuple[str, int]:
        _c.getFileLocation(location, *self._outputs)
        file = self._file.value
        if file not in self._names:
            self._names[file] = os.path.normpath(_text(_c.getFileName(file)))
        path, offset = position = self._positions[location.raw] = self._names[file], self._offset.value
        if location.raw < _IN_A_MACRO and path in self._sizes:
            self._latest = path, location.raw - offset, location.raw - offset + self._sizes[path]
        return position
