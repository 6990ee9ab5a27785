"""Give an experiment the launch sizes of a recorded run."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from launchlint import ir
from launchlint.effects.values import PART, Input
from launchlint.ordering.facts import Facts, Launch
from launchlint.profile import names
from launchlint.profile.recording import Shape
from launchlint.profile.results import Shapes
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term
from launchlint.verify.plan.snippets.inputs import ELEMENTS, Inputs, Role
from launchlint.workspace.locator import Locator

Sized = tuple[Inputs, Sequence[Launch]]
"""Inputs, and the launches that get their recorded shapes with them."""

_VALUES = range(1, 1 << 31)
_OPERATIONS: Mapping[str, Callable[..., float]] = {
    "/": lambda a, b: a / b if isinstance(a + b, float) else a // b,
    "/.": operator.truediv,
    "%": operator.mod,
    "<<": lambda a, b: a * 2 ** min(b, 64),
    ">>": lambda a, b: a // 2 ** min(b, 64),
    "min": min,
    "max": max,
    "real": float,
    "ceil": math.ceil,
    terms.AT_LEAST_ZERO: lambda a: a >= 0,
    terms.IS_ZERO: operator.not_,
    terms.NOT: operator.not_,
    terms.SELECT: lambda condition, then, otherwise: then if condition else otherwise,
}


@dataclass(frozen=True)
class Recorded:
    """For one finding, the launches that ran and whose sizes the source leaves open."""

    shapes: Mapping[Launch, Shape] = field(default_factory=dict)
    own: tuple[Launch, ...] = ()
    """Those that the finding is about."""

    @staticmethod
    def of(facts: Facts, own: Iterable[Launch], shapes: Shapes, locator: Locator) -> Recorded:
        open_ended = [each for each in facts.launches if shapes and any(size.value is None for size in _sizes(each))]
        keys = {it: (*locator.position(*it.site.span[:2]), names.parse(it.kernel).own) for it in open_ended}
        known = {launch: shapes[key] for launch, key in keys.items() if key in shapes}
        return Recorded(known, tuple(each for each in own if each in known))

    def for_call(self, root: ir.Function, inputs: Inputs) -> Sized:
        """Arguments with which the root's launches get their shapes. Of those that give one grid, the largest."""
        chosen = {name: value for name, value in inputs.settings.items() if name in inputs.given}
        met = []
        for launch in (each for each in dict.fromkeys([*self.own, *self.shapes]) if each.root.key == root.key):
            shape, trial = self.shapes[launch], dict(chosen)
            wanted = zip(_sizes(launch), (*shape.block, *shape.grid, shape.shared), strict=True)
            if all(_meet(term, size, trial, inputs.settings) for term, size in wanted):
                chosen = trial
                met.append(launch)
        return inputs.with_settings(chosen), met

    def for_kernels(self, inputs: Inputs) -> Sized:
        """An item for each thread of the largest launch."""
        if not self.own:
            return inputs, []
        threads = max(math.prod((*self.shapes[each].grid, *self.shapes[each].block)) for each in self.own)
        extents = [each.name for each in inputs.items if each.role is Role.EXTENT]
        sizes = {name: round(threads ** (1 / len(extents))) for name in extents if name not in inputs.given}
        inputs = inputs.with_settings(sizes)
        is_too_short = inputs.elements < threads and ELEMENTS not in inputs.given
        return inputs.with_settings({ELEMENTS: threads} if is_too_short else {}), list(self.own)

    def notes(self, met: Sequence[Launch]) -> list[str]:
        def listed(launches: Iterable[Launch]) -> str:
            return ", ".join(dict.fromkeys(f"`{each.kernel}{self.shapes[each].spelled()}`" for each in launches))

        unmet = [each for each in self.own if each not in met]
        return [
            *[f"from the recording it took {listed(met)}"] * bool(met),
            *[f"it could not be given the recorded {listed(unmet)}"] * bool(unmet),
        ]


def _sizes(launch: Launch) -> tuple[Term, ...]:
    """The block comes first, since the grid is often worked out from it."""
    return (*launch.block, *launch.grid, launch.shared)


def _meet(term: Term, size: int, chosen: dict[str, float], defaults: Mapping[str, float]) -> bool:
    """Choose more inputs, so that the term has the size. Several are made as equal as that allows."""
    free = sorted((defaults.keys() - chosen.keys()).intersection(_inputs_of(term)))

    def solved(names: Sequence[str], fixed: Mapping[str, float]) -> int:
        def at(value: int) -> int:
            return int(_value(term, {**chosen, **fixed, **dict.fromkeys(names, value)}))

        largest = bisect_right(_VALUES, size, key=at)
        # Where a limit clamps the grid, every larger input gives it too, and the smallest is the safe one.
        return max(largest, 1) if largest < len(_VALUES) else bisect_left(_VALUES, size, key=at) + 1

    with suppress(LookupError, ArithmeticError):
        for power in reversed(range(solved(free, {}).bit_length() if len(free) > 1 else 1)):
            others = dict.fromkeys(free[:-1], 1 << power)
            trial = {**others, **dict.fromkeys(free[-1:], solved(free[-1:], others))}
            if int(_value(term, {**chosen, **trial})) == size:
                chosen.update(trial)
                return True
    return False


def _name(atom: Atom) -> str | None:
    """As `Inputs` has it, for a parameter or a member of one."""
    if atom.operator == terms.SYMBOL and isinstance(atom.meaning, Input):
        return "object" if atom.meaning.name == "this" else atom.meaning.name
    whole = _name(inner) if atom.operator == PART and (inner := atom.operands[0].atom) else None
    return f"{whole}.{atom.meaning}" if whole and isinstance(atom.meaning, str) and atom.meaning != "*" else whole


def _inputs_of(term: Term) -> Iterator[str]:
    for atom in term.atoms:
        yield from [name] if (name := _name(atom)) else (it for each in atom.operands for it in _inputs_of(each))


def _value(term: Term, inputs: Mapping[str, float]) -> float:
    """Raises `LookupError` for what does not follow from the inputs."""

    def of(atom: Atom) -> float:
        if name := _name(atom):
            return inputs[name]
        if atom.operator == "literal" and isinstance(atom.meaning, float):
            return atom.meaning
        return _OPERATIONS[atom.operator](*(_value(each, inputs) for each in atom.operands))

    return term.constant + sum(factor * math.prod(map(of, monomial)) for monomial, factor in term.parts)
