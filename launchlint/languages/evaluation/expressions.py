"""Evaluate expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.effects import vocabulary as does
from launchlint.effects.handles import SUCCESS, Reading, is_status
from launchlint.effects.summary import THREAD
from launchlint.effects.values import (
    TEMPLATE,
    Aggregate,
    Closure,
    Dim3,
    Input,
    Operand,
    Pointer,
    Reference,
    Source,
    Value,
    as_place,
    as_term,
    choose,
    is_inherited,
)
from launchlint.languages.evaluation import classes, launches, modelled
from launchlint.languages.evaluation.frames import is_vague
from launchlint.languages.evaluation.memory import size_of
from launchlint.models import Effect
from launchlint.symbolic import terms
from launchlint.symbolic.terms import FALSE, TRUE, ZERO, Term

if TYPE_CHECKING:
    from launchlint.languages.evaluation.evaluator import Evaluator

_OF_VARIABLES = (Effect.POLICY, Effect.CURRENT_STREAM, Effect.DEFAULT_STREAM)
_BUILT_INS = dict(zip(("gridDim", "blockDim", "blockIdx", "threadIdx"), THREAD, strict=True))


def _integer(term: Term) -> Term:
    return term.atom.operands[0] if term.atom and term.atom.operator == "real" else term


def _referent(type: ir.Type) -> ir.Type:
    return type.element or ir.UNKNOWN if type.kind is ir.Kind.REFERENCE else type


class Expressions:
    def __init__(self, evaluator: Evaluator) -> None:
        self._m = evaluator
        self._memory = evaluator.memory
        self._last_division: does.Divide | None = None

    def value(self, expression: ir.Expr) -> Value:
        return self._memory.load(self.evaluate(expression))

    def condition(self, expression: ir.Expr) -> Term:
        value = self.value(expression)
        return terms.truth(as_term(self._m.objects.converted(value) if isinstance(value, Aggregate) else value))

    def arguments(self, expressions: Iterable[ir.Expr]) -> list[Operand]:
        operands: list[Operand] = []
        for expression in expressions:
            if isinstance(expression, ir.Expand):
                operands += self._expand(expression.pattern)
            else:
                operands.append(self.evaluate(expression))
        return operands

    def _expand(self, pattern: ir.Expr) -> list[Operand]:
        frame = self._m.frame
        variable = next((n.variable for n in ir.walk(pattern) if isinstance(n, ir.Name) and n.variable.pack), None)
        pack = frame.pack(variable) if variable else None
        if variable is None or pack is None:
            return [terms.unknown()]
        expanded = []
        for item in pack:
            own = item if isinstance(item, Reference) else self._memory.temporary(item, ir.UNKNOWN, variable.span)
            frame.variables[variable] = own
            expanded.append(self.evaluate(pattern))
        return expanded

    def evaluate(self, expression: ir.Expr) -> Operand:
        m = self._m
        m.steps_left -= 1
        match expression:
            case ir.Name(variable, span):
                return self._name(variable, span)
            case ir.Const(value):
                return Term(value) if isinstance(value, int) else terms.apply("literal", detail=value)
            case ir.Binary("*", left, right, ir.Span() as span, type):
                product = self._binary("*", left, right)
                m.arithmetic.held(product, type, span, is_product=True)
                return product
            case ir.Binary(operator, left, right):
                return self._binary(operator, left, right)
            case ir.Quotient(left, right, _, _):
                return self._quotient(as_term(self.value(left)), as_term(self.value(right)), expression)
            case ir.Call():
                return m.calls.call(expression)
            case ir.Member(base, name, type, span):
                return m.objects.member(self.evaluate(base), name, m.frame.resolve(type), span)
            case ir.Index(base, index, span):
                return self.index(self.evaluate(base), self.value(index), span)
            case ir.Assign():
                return self._assign(expression)
            case ir.Cast(type, operand):
                return self._cast(self.evaluate(operand), m.frame.resolve(type))
            case ir.This():
                return m.frame.this or terms.unknown()
            case ir.AddressOf(operand):
                target = self.evaluate(operand)
                return self._memory.address(target) if isinstance(target, Reference) else target
            case ir.Unary("!", operand):
                return terms.negate(self.condition(operand))
            case ir.Unary(operator, operand):
                negated = terms.subtract(ZERO, as_term(self.value(operand)))
                return negated if operator == "-" else terms.subtract(negated, terms.ONE)
            case ir.Conditional(condition, then, otherwise):
                return self.choose(self.condition(condition), lambda: self.value(then), lambda: self.value(otherwise))
            case ir.Construct(type, _, span):
                target = self._memory.local(m.frame.resolve(type), span)
                m.objects.construct(target, expression)
                return self._memory.peek(target.place) if target.type.kind is not ir.Kind.ARRAY else target
            case ir.SizeOf(type):
                return size_of(m.frame.resolve(type))
            case ir.TemplateValue(name):
                bound = m.frame.bindings.get(name)
                return terms.apply(TEMPLATE, detail=name) if bound is None or isinstance(bound, ir.Type) else bound
            case ir.FunctionName():
                return m.calls.named(expression)
            case ir.Lambda(function):
                m.containers.capture(function)
                return Closure(function, m.frame, m.site(function.span))
            case ir.Launch():
                launches.from_chevrons(m, expression)
            case ir.New():
                return m.objects.new(expression)
            case ir.Opaque(parts, span):
                return self._opaque(self.arguments(parts), span)
            case ir.Lost(span, variables):
                for variable in variables:
                    if known := m.frame.lookup(variable):
                        m.outside.clobber(known)
                m.outside.doubt(does.Sight.HIDDEN, span)
                return terms.symbol(Source.UNKNOWN_CALL).term
            case ir.Offloading():
                from launchlint.languages.evaluation import offload

                return offload.evaluate(m, expression)
            case ir.Throw():
                m.abort()
            case ir.Statements(body):
                m.statements.run(body)
        return terms.unknown()

    def _name(self, variable: ir.Variable, span: ir.Span) -> Operand:
        m = self._m
        known = m.frame.lookup(variable)
        if known is None:
            if variable.storage is ir.Storage.LOCAL:  # Its declaration was lost, or is outside this root.
                known = m.frame.variables[variable] = self._memory.temporary(
                    terms.symbol(Input(variable.name)).term, m.frame.resolve(_referent(variable.type)), span
                )
            elif m.on_device and variable.span.path == ir.BUILT_IN and (axes := _BUILT_INS.get(variable.name)):
                return Dim3(*(each.term for each in axes)).as_value(variable.type)
            elif is_vague(variable.type) and (model := m.models.find(variable.name)) and model.effect in _OF_VARIABLES:
                return modelled.apply(m, model, variable.name, [], span, None)
            elif variable.value is not None:
                return self._memory.coerce(self.evaluate(variable.value), variable.type)
            else:
                known, _ = self._memory.static(variable)
        return Reference(known.place, known.type, span)

    def index(self, base: Operand, index: Value, span: ir.Span) -> Operand:
        type = self._memory.type_of(base)
        if type.kind is ir.Kind.UNKNOWN and type.name:
            model = self._m.models.find(f"{type.name}::operator[]")
            if model and model.effect is Effect.MAY_WAIT:
                self._m.outside.doubt(does.Sight.WAITS, span)
            elif model and model.effect is Effect.ITEM:
                return modelled.apply(self._m, model, type.name, [index], span, self._m.objects.holder(base, "", span))
        elif type.kind is ir.Kind.RECORD:
            names = ("operator[]", "operator*") if index == ZERO else ("operator[]",)
            for name in names:
                arguments: list[Operand] = [index] if name == "operator[]" else []
                if (item := self._m.objects.try_method(base, name, arguments, span)) is not None:
                    return item
            base = self._m.objects.converted(self._memory.load(base))
        pointer = self._memory.load(base)
        target = pointer.target if isinstance(pointer, Pointer) else ir.UNKNOWN
        place = as_place(pointer).moved(terms.multiply(as_term(index), size_of(target)))
        return Reference(place, target, span)

    def choose(self, condition: Term, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        m = self._m
        verdict = m.state.knowledge.decide(condition)
        if verdict is not None:
            return then() if verdict else otherwise()
        values: list[Value] = []
        ended = m.branch(condition, lambda: values.append(then()), lambda: values.append(otherwise()))
        return choose(condition, *values) if ended[0] == ended[1] else values[ended.index(True)]

    def _binary(self, operator: str, left: ir.Expr, right: ir.Expr) -> Operand:
        if operator == ",":
            self.evaluate(left)
            return self.evaluate(right)
        if operator in (">>", "&"):
            return self._combine_or_extract(operator, self.evaluate(left), self.evaluate(right))
        if operator not in ("&&", "||"):
            return self.combine(operator, self.value(left), self.value(right))
        # The right side runs on some paths only, and its value matters on just those.
        first = self.condition(left)
        seen = [TRUE if operator == "||" else FALSE]

        def second() -> Term:
            seen[0] = self.condition(right)
            return ZERO

        self.choose(first if operator == "&&" else terms.negate(first), second, lambda: ZERO)
        return terms.both(first, seen[0]) if operator == "&&" else terms.either(first, seen[0])

    def _combine_or_extract(self, operator: str, left: Operand, right: Operand) -> Value:
        """`std::cin >> n` and `archive & n` assign to `n`."""
        is_stream = isinstance(left, Reference) or operator == ">>"
        is_stream &= self._memory.type_of(left).kind is not ir.Kind.INTEGER
        if is_stream and isinstance(right, Reference) and not self._m.on_device:
            self._m.outside.clobber(right)
        return self.combine(operator, self._memory.load(left), self._memory.load(right))

    def _quotient(self, dividend: Term, divisor: Term, quotient: ir.Quotient) -> Term:
        if terms.is_real(dividend) or terms.is_real(divisor):
            return terms.apply("/", dividend, divisor)  # In a template, only the values show that it is not integral.
        is_sum = isinstance(quotient.left, ir.Binary) and quotient.left.operator in "+-"
        division = does.Divide(self._m.site(quotient.span), dividend, divisor, is_sum)
        division.is_of_ints = quotient.type.size == 4 and not quotient.type.unsigned
        self._divided(division, is_typed=quotient.is_typed)
        return terms.divide(dividend, divisor)

    def _divided(self, division: does.Divide, *, is_typed: bool) -> None:
        if not self._m.on_device:
            self._m.emit(division)
            self._last_division = division if is_typed else None

    def ceiling(self, value: Term) -> Term:
        last = self._last_division
        if last and terms.divide(last.dividend, last.divisor) == _integer(value):
            last.has_ceiling = True
            return _integer(value)
        return terms.apply("ceil", value)

    def _observe(self, operator: str, a: Term, b: Term) -> None:
        m = self._m
        if m.on_device:
            return
        if operator in ("<", ">", "<=", ">="):
            m.arithmetic.compared(a, b)
        elif operator in ("-", "+") and a.parts and b.parts:
            # They are added in `spent -= now(); ...; spent += now();`.
            if a.has(Reading) or b.has(Reading) or (operator == "-" and (is_inherited(a) or is_inherited(b))):
                m.emit(does.Difference(a, b))
        elif operator == "%":
            m.emit(does.Remainder(a, b))
        elif operator == "&":
            m.emit(does.Remainder(a, terms.add(b, terms.ONE)))
        elif operator in ("*", "<<"):  # `n / size * size` is the other way to find the remainder.
            factor = b if operator == "*" else terms.BINARY["<<"](terms.ONE, b)
            for quotient, by in ((a, factor), (factor, a)):
                if (atom := quotient.atom) and atom.operator == "/" and atom.operands[1] == by:
                    m.emit(does.Remainder(*atom.operands))

    def combine(self, operator: str, left: Value, right: Value) -> Value:
        if operator == "+" and isinstance(right, Pointer):
            left, right = right, left
        if isinstance(left, Pointer) and operator in ("+", "-"):
            size = size_of(left.target)
            if isinstance(right, Pointer):
                return terms.divide(terms.subtract(as_term(left), as_term(right)), size)
            distance = terms.multiply(as_term(right), size)
            return Pointer(
                left.place.moved(distance if operator == "+" else terms.subtract(ZERO, distance)), left.target
            )
        a, b = as_term(left), as_term(right)
        self._observe(operator, a, b)
        fold = terms.BINARY.get(operator)
        return fold(a, b) if fold else terms.apply(operator, a, b)

    def _assign(self, assignment: ir.Assign) -> Operand:
        source = self.evaluate(assignment.value)
        value = self._memory.load(source)
        target = self.evaluate(assignment.target)
        if not isinstance(target, Reference):
            return value
        old = value
        if assignment.operator:
            old = self._memory.load(target)
            if assignment.operator == "/" and target.type.kind is ir.Kind.INTEGER:
                division = does.Divide(self._m.site(assignment.span), as_term(old), as_term(value), is_sum=False)
                self._divided(division, is_typed=False)
            value = self.combine(assignment.operator, old, value)
        self._memory.write(target, self._memory.coerce(value, target.type))
        self._m.arithmetic.held(value, target.type, assignment.span, is_product=assignment.operator == "*")
        return old if assignment.yields_old else target

    def _cast(self, operand: Operand, type: ir.Type) -> Operand:
        if type.name == "void":
            return ZERO
        # libclang drops the `&` of a cast to a reference, and a cast of an object to a class never needs a copy.
        if isinstance(operand, Reference) and (is_vague(type) or type.record == operand.type.record != ""):
            return operand
        if type.kind is ir.Kind.UNKNOWN and isinstance(operand, Reference) and operand.type.element:
            model = self._m.models.find(constructor := f"{type.name}::{ir.CONSTRUCTOR}")
            if model and model.effect is Effect.HOST_ACCESS:  # As a string is made of what a pointer points to.
                return self._m.outside.call(constructor, [operand], operand.span)
        value = self._memory.coerce(operand, type)
        if type.kind is ir.Kind.REAL and isinstance(value, Term):
            return terms.apply("real", value)
        if isinstance(value, Term) and classes.is_known_by_name_alone(type):  # The models have to see its class.
            return Aggregate(value, {}, type)
        return value

    def _opaque(self, operands: list[Operand], span: ir.Span) -> Value:
        for operand in operands:
            if isinstance(operand, Closure):
                self._m.outside.maybe_invoke(operand)
        # Whether any part is read is not known, so none counts as read.
        parts = list(map(self._memory.held, operands))
        if any(isinstance(each, Term) and each != SUCCESS and is_status(each) for each in parts):
            # What a query said may decide a branch in a way that can no longer be seen.
            self._m.outside.doubt(does.Sight.WAITS, span)
        if operands and isinstance(operands[0], Reference):
            self._m.outside.clobber(operands[0])
        return terms.unknown(*map(as_term, parts))
