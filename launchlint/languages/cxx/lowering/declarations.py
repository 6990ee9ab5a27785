"""Lower one parse's functions, classes and variables, each when it is first asked for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from launchlint import ir
from launchlint.core.patterns import lazy
from launchlint.languages.cxx.lowering.expressions import Expressions
from launchlint.languages.cxx.lowering.statements import Statements
from launchlint.languages.cxx.lowering.types import Types, qualified_name
from launchlint.languages.cxx.parsing.invented import INVENTED, unflatten
from launchlint.languages.cxx.parsing.libclang import Cursor, K, T
from launchlint.languages.cxx.parsing.parse import Parse

_SPECIAL_METHODS = {K.CONSTRUCTOR: ir.CONSTRUCTOR, K.DESTRUCTOR: ir.DESTRUCTOR, K.CONVERSION: ir.CONVERSION}
_STORAGE = {
    "managed": ir.Storage.MANAGED,
    "shared": ir.Storage.SHARED,
    "constant": ir.Storage.CONSTANT,
    "device": ir.Storage.DEVICE,
}
_BOUND, _BLOCK, _CLUSTER = "bound ", "block ", "cluster "
_LAUNCH_OR_LAMBDA = lazy(rb"%\$\(|\[[&=]?\]\s*(?:\(|\{[^}]*;)")
_PRODUCT = lazy(r"[\w\s()*]+")


def _annotations(cursor: Cursor) -> set[str]:
    if not cursor.has_attributes() and cursor.kind != K.FUNCTION_TEMPLATE:
        return set()
    return {child.spelling() for child in cursor.children() if child.kind == K.ANNOTATION}


def _attribute(cursor: Cursor, prefix: str) -> str:
    return next((each.removeprefix(prefix) for each in _annotations(cursor) if each.startswith(prefix)), "")


def _side(cursor: Cursor) -> ir.Side:
    annotations = _annotations(cursor)
    if "global" in annotations:
        return ir.Side.KERNEL
    if "device" in annotations:
        return ir.Side.BOTH if "host" in annotations else ir.Side.DEVICE
    return ir.Side.HOST


class Declarations:
    def __init__(self, parse: Parse, met: list[str]) -> None:
        """Each new key is added to `met`."""
        self.parse, self._met = parse, met
        self.unit = parse.unit
        self.types = Types(parse.unit, self.key)
        self.expressions = Expressions(self)
        self.statements = Statements(self)
        self.cursors: dict[str, Cursor] = {}
        self.in_scope: list[ir.Variable] = []
        """The variables met so far in the function being lowered."""
        self.local_methods: list[str] = []
        """Those of the classes inside the functions lowered so far."""
        self.too_deep: list[ir.Span] = []
        """The parts of expressions that were left out."""
        self._keys: dict[int, str] = {}
        self._variables: dict[int, ir.Variable] = {}
        self._resolved: dict[int, tuple[str, str | None, tuple[tuple[str, ir.Type | int], ...]]] = {}
        self._invented: dict[int, bool] = {}

    def key(self, cursor: Cursor) -> str:
        """A name for a declaration that is the same in every parse of the file."""
        if (key := self._keys.get(cursor.identity)) is None:
            path, offset = self.unit.position(cursor)
            key = f"{cursor.spelling()}@{path}:{offset}"
            if path == ir.BUILT_IN and cursor.kind in K.FUNCTIONS:  # Its macros declare overloads.
                key += cursor.type().spelling()
            while key in self.cursors:  # One macro declared both.
                key += "'"
            self._keys[cursor.identity] = key
            self.cursors[key] = cursor
            self._met.append(key)
        return key

    def is_invented(self, cursor: Cursor) -> bool:
        if (known := self._invented.get(cursor.identity)) is None:
            known = self._invented[cursor.identity] = self.unit.position(cursor)[0] == INVENTED
        return known

    def definitions(self, path: str) -> Iterator[str]:
        """The functions that this file defines, and its global variables that hold a launch or a lambda."""
        return self._defined_in(self._by_file.get(path, []))

    @cached_property
    def _by_file(self) -> dict[str, list[Cursor]]:
        found: dict[str, list[Cursor]] = {}
        pending = self.unit.declarations()[::-1]
        while pending:
            cursor = pending.pop()
            if cursor.kind in (K.NAMESPACE, K.LINKAGE, K.UNEXPOSED_DECL):
                pending += cursor.children()[::-1]
            else:
                found.setdefault(self.unit.position(cursor)[0], []).append(cursor)
        return found

    def global_named(self, name: str, span: ir.Span) -> ir.Expr | None:
        """A variable or an enumerator that is named in text which clang did not read."""
        found = self._globals.get(name)
        if found is None:
            return None
        return ir.Name(self.variable(found), span) if found.kind == K.VARIABLE else ir.Const(found.enumerator_value())

    @cached_property
    def _globals(self) -> dict[str, Cursor]:
        declared = (each for path, cursors in self._by_file.items() if path != INVENTED for each in cursors)
        named = (it for each in declared for it in (each.children() if each.kind == K.ENUM else [each]))
        return {each.spelling(): each for each in named if each.kind in (K.VARIABLE, K.ENUM_CONSTANT)}

    def _defined_in(self, cursors: list[Cursor]) -> Iterator[str]:
        """A class's methods count with the class, though they may stand in a file that its body includes."""
        for cursor in cursors:
            if cursor.kind in K.RECORDS or cursor.kind == K.FRIEND:
                yield from self._defined_in(cursor.children())
            elif self._holds_code(cursor):
                yield self.key(cursor)

    def meet_local_class(self, cursor: Cursor) -> None:
        self.local_methods += self._defined_in([cursor])

    def _holds_code(self, cursor: Cursor) -> bool:
        if cursor.kind == K.VARIABLE:
            return _LAUNCH_OR_LAMBDA.search(self.parse.text(self.unit.span(cursor))) is not None
        return cursor.kind in K.FUNCTIONS and self.has_body(self.key(cursor))

    def has_body(self, key: str) -> bool:
        return any(child.kind in (K.BLOCK, K.TRY) for child in self.cursors[key].children())

    def resolve(self, function: Cursor) -> tuple[str, str | None, tuple[tuple[str, ir.Type | int], ...]]:
        """A function's name, the key of the code to run for it, and the template arguments to run that with.

        One error in an instantiation removes its whole body, while the pattern keeps its own. So the key is always
        the pattern's.
        """
        if function.identity not in self._resolved:
            name = qualified_name(function)
            if self.is_invented(function):
                self._resolved[function.identity] = name, None, ()
            else:
                target = self._pattern(function)
                self._resolved[function.identity] = name, self.key(target), self._bindings(function, target)
        return self._resolved[function.identity]

    def _pattern(self, function: Cursor) -> Cursor:
        own = function.definition()
        pattern = function
        while (next_pattern := pattern.pattern()) is not None and next_pattern.identity != pattern.identity:
            pattern = next_pattern
        pattern = pattern.definition() or pattern
        is_explicit_specialization = own is not None and self.unit.position(own) != self.unit.position(pattern)
        return own if own is not None and is_explicit_specialization else pattern

    def _bindings(self, function: Cursor, pattern: Cursor) -> tuple[tuple[str, ir.Type | int], ...]:
        bound: list[tuple[str, ir.Type | int]] = []
        parent = function.parent()
        if function.is_static_method() and parent is not None:
            owner = self.types.of(parent)
            if owner.arguments:
                names = [parameter.name for parameter in self._template(self.cursors[owner.record].children())]
                bound += [pair for pair in zip(names, owner.arguments, strict=False) if pair[1] is not None]  # type: ignore[misc]
        if pattern.kind == K.FUNCTION_TEMPLATE and function.kind != K.FUNCTION_TEMPLATE:
            declared = [each for each in pattern.children() if each.kind in K.TEMPLATE_PARAMETERS]
            arguments = function.template_arguments()
            for cursor, parameter, argument in zip(declared, self._template(declared), arguments, strict=False):
                if isinstance(argument, int):
                    bound.append((parameter.name, _in_range(argument, self.types.of(cursor))))
                elif argument is not None:
                    bound.append((parameter.name, self.types.lower(argument)))
        return tuple(bound)

    def _template(self, children: list[Cursor]) -> tuple[ir.TemplateParameter, ...]:
        parameters = []
        for child in children:
            if child.kind == K.VALUE_PARAMETER:
                default = next((self.expressions.lower(value) for value in child.operands()), None)
                parameters.append(ir.TemplateParameter(child.spelling(), False, default))
            elif child.kind in K.TEMPLATE_PARAMETERS:
                parameters.append(ir.TemplateParameter(self.types.of(child).name, True))
        return tuple(parameters)

    def variable(self, cursor: Cursor) -> ir.Variable:
        if cursor.kind == K.VARIABLE and cursor.has_global_storage():
            cursor = cursor.definition() or cursor.first_declaration()
        if (known := self._variables.get(cursor.identity)) is None:
            span = self.unit.span(cursor)
            type = ir.UNKNOWN if cursor.is_invalid() else self.types.of(cursor)
            pack = cursor.kind == K.PARAMETER and cursor.type().spelling().endswith("...")
            storage = self._storage(cursor)
            symbol = qualified_name(cursor) if storage is ir.Storage.GLOBAL and cursor.is_external() else ""
            name = unflatten(cursor.spelling())
            known = ir.Variable(name, type, span, storage, pack=pack, symbol=symbol, is_public=cursor.is_public())
            self._variables[cursor.identity] = known  # Its initializer may name it.
            if (value := self._value(cursor, known)) is not None:
                known = self._variables[cursor.identity] = replace(known, value=value)
            self.in_scope.append(known)
        return known

    def _storage(self, cursor: Cursor) -> ir.Storage:
        if cursor.kind != K.VARIABLE:
            return ir.Storage.LOCAL
        annotations = _annotations(cursor)
        if special := next((storage for word, storage in _STORAGE.items() if word in annotations), None):
            is_unsized = cursor.type().canonical().kind == T.INCOMPLETE_ARRAY
            return ir.Storage.DYNAMIC_SHARED if special is ir.Storage.SHARED and is_unsized else special
        if not cursor.has_global_storage():
            return ir.Storage.LOCAL
        parent = cursor.parent()
        return ir.Storage.STATIC if parent is not None and parent.kind in K.FUNCTIONS else ir.Storage.GLOBAL

    def _value(self, cursor: Cursor, variable: ir.Variable) -> ir.Expr | None:
        if cursor.kind == K.PARAMETER:
            if (default := cursor.initializer()) is not None:
                return self.expressions.initializer(default, variable.type)
        elif cursor.kind == K.FIELD:
            # An array's bound and a bit field's width are children too.
            values = cursor.operands()
            if values and (b"=" in (text := self.parse.text(variable.span)) or text.endswith(b"}")):
                return self.expressions.initializer(values[-1], variable.type)
        elif variable.storage is ir.Storage.GLOBAL and variable.type.kind is ir.Kind.REFERENCE:
            value = cursor.initializer()
            if value is not None and isinstance(function := self.expressions.lower(value), ir.FunctionName):
                return function
        elif variable.storage is ir.Storage.GLOBAL and variable.type.const:
            if variable.type.kind is ir.Kind.INTEGER and (constant := cursor.evaluate()) is not None:
                return ir.Const(constant)
            if (value := cursor.initializer()) is not None:
                return self.expressions.initializer(value, variable.type)
        return None

    def signature(self, cursor: Cursor) -> ir.Function:
        if cursor.kind == K.VARIABLE:
            return ir.Function(
                self.key(cursor), cursor.spelling(), self.unit.span(cursor), ir.Side.HOST, (), ir.UNKNOWN, None
            )
        children = cursor.children()
        parameters = [self.variable(child) for child in children if child.kind == K.PARAMETER]
        first = cursor.first_declaration()
        if first.identity != cursor.identity:
            # Defaults stand on the first declaration, and the body names the definition's parameters.
            own = [child for child in children if child.kind == K.PARAMETER]
            declared = [self.variable(child) for child in first.children() if child.kind == K.PARAMETER]
            for i, (child, earlier) in enumerate(zip(own, declared, strict=False)):
                if earlier.value is not None and parameters[i].value is None:
                    parameters[i] = self._variables[child.identity] = replace(parameters[i], value=earlier.value)
        parent = cursor.parent()
        is_method = parent is not None and parent.kind in K.RECORDS and not first.is_static_method()
        side = _side(cursor)
        block, cluster = self._shapes(cursor) if side is ir.Side.KERNEL else ((), ())
        return ir.Function(
            key=self.key(cursor),
            name=qualified_name(cursor),
            span=self.unit.span(cursor),
            side=_side(first) if side is ir.Side.HOST else side,
            parameters=tuple(parameters),
            result=self.types.lower(cursor.result_type()),
            body=None,
            template=self._template(children),
            owner=self.types.record(parent) if parent is not None and is_method else None,
            const=cursor.is_const_method(),
            variadic=cursor.is_variadic(),
            virtual=cursor.is_virtual(),
            is_constructor=cursor.templated_kind() == K.CONSTRUCTOR,
            launch_bound=self._launch_bound(cursor) if side is ir.Side.KERNEL else None,
            is_public=first.is_public(),
            own_block=block,
            cluster=cluster,
        )

    def _launch_bound(self, kernel: Cursor) -> ir.Expr | None:
        return self._product(_attribute(kernel, _BOUND), kernel)

    def _shapes(self, kernel: Cursor) -> tuple[tuple[ir.Expr, ...], tuple[ir.Expr, ...]]:
        """The block of `__block_size__((x, y, z), (x, y, z))`, and its cluster or that of `__cluster_dims__`."""

        def sizes(text: str) -> tuple[ir.Expr, ...]:
            written = [self._product(each, kernel) or ir.Const(None) for each in text.split(",")]
            return (*written, ir.Const(1), ir.Const(1))[:3] if text else ()

        block, cluster, *_ = *re.findall(r"\(([^()]*)\)", _attribute(kernel, _BLOCK)), "", ""
        return sizes(block), sizes(cluster or _attribute(kernel, _CLUSTER))

    def _product(self, text: str, kernel: Cursor) -> ir.Expr | None:
        """libclang shows an attribute only as text, so this reads no more than a product of numbers and names."""
        if not _PRODUCT.fullmatch(text):
            return None
        product: ir.Expr = ir.Const(1)
        for factor in (each.strip("() ") for each in text.split("*")):
            product = ir.Binary("*", product, self._factor(factor, kernel))
        return product

    def _factor(self, word: str, kernel: Cursor) -> ir.Expr:
        if number := re.fullmatch(r"([1-9]\d*)[uUlL]*", word):
            return ir.Const(int(number[1]))
        scope = kernel.parent()
        if scope is not None and all(each.name != word for each in self._template(kernel.children())):
            beside = self.unit.declarations() if scope.kind == K.TRANSLATION_UNIT else scope.children()
            if constant := next((it for it in beside if it.kind == K.VARIABLE and it.spelling() == word), None):
                return ir.Const(constant.evaluate())
        return ir.TemplateValue(word)

    def function(self, cursor: Cursor, signature: ir.Function) -> ir.Function:
        self.in_scope = list(signature.parameters)
        if cursor.kind == K.VARIABLE:
            values = tuple(self.expressions.lower(value) for value in cursor.operands())
            call = ir.Call(ir.FunctionName("", (), signature.span), values, signature.span)
            return replace(signature, body=ir.Block((ir.Evaluate(call, signature.span),), signature.span))
        children = cursor.children()
        block = next((child for child in children if child.kind in (K.BLOCK, K.TRY)), None)
        if block is None:
            return replace(signature, body=ir.Block((), signature.span)) if cursor.is_defaulted() else signature
        initializers = tuple(self._initializers(children)) if signature.is_constructor else ()
        return replace(signature, body=self.statements.block(block), initializers=initializers)

    def _initializers(self, children: list[Cursor]) -> Iterator[tuple[str, ir.Expr]]:
        field, type = "", ir.UNKNOWN
        for child in children:
            if child.kind == K.MEMBER_REF:
                field, type = child.spelling(), self.types.of(child)
            elif child.kind == K.TYPE_REF and not field:
                type = self.types.of(child)
            elif child.is_expression():
                yield field, self.expressions.initializer(child, type)
                field, type = "", ir.UNKNOWN

    def record(self, cursor: Cursor) -> ir.Record:
        children = cursor.children()
        methods: dict[str, tuple[str, ...]] = {}
        for child in children:
            if child.kind in K.FUNCTIONS and not (child.kind == K.DESTRUCTOR and child.is_defaulted()):
                name = _SPECIAL_METHODS.get(child.templated_kind()) or child.spelling()
                methods[name] = (*methods.get(name, ()), self.key(child.definition() or child))
        return ir.Record(
            key=self.key(cursor),
            name=qualified_name(cursor),
            fields=tuple(self.variable(child) for child in children if child.kind == K.FIELD),
            methods=methods,
            bases=tuple(self.types.of(child) for child in children if child.kind == K.BASE),
            template=self._template(children),
        )


def _in_range(value: int, type: ir.Type) -> int:
    """libclang gives every template argument as a signed number, and so `true` as -1."""
    if type.name == "bool":
        return int(bool(value))
    return value % 256**type.size if type.unsigned and type.size else value
