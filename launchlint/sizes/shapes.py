"""A launch's configuration as terms, and as the numbers that it has for chosen inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, Protocol

from launchlint.core.records import mutable
from launchlint.core.spans import Span
from launchlint.core.witnesses import Flow
from launchlint.effects.summary import THREAD
from launchlint.effects.values import Dim3
from launchlint.effects.vocabulary import Width
from launchlint.sizes.divisions import Division, Divisions
from launchlint.sizes.footprint import Footprint
from launchlint.sizes.variables import is_item_size, merged, name_of
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.numbers import Valuation, variables
from launchlint.symbolic.terms import Atom, Term

MOST_THREADS = 1024
ITEM_SIZE = "sizeof"
"""The name of a setting that is the size of a template's type."""
_ITEM_SIZES = (4, 2, 8, 1)
_FIRST_THREAD = dict.fromkeys((*THREAD.in_grid, *THREAD.in_block), 0)


class Surroundings(Protocol):
    """What is costly to learn about a launch, and is worked out when a question needs it. Its terms are the root's."""

    @property
    def divisions(self) -> Divisions: ...

    @property
    def arguments(self) -> Sequence[tuple[str, Term, int | None]]:
        """The numbers that the kernel is given, each with its parameter's name and size."""

    @property
    def widths(self) -> Sequence[Width]:
        """This and the next four are the launch's `Workings`."""

    @property
    def compared(self) -> Sequence[Term]: ...

    @property
    def names(self) -> Sequence[tuple[Term, str]]: ...

    @property
    def checked(self) -> Sequence[Term]: ...

    @property
    def spelled(self) -> Sequence[str]: ...

    @property
    def indexing(self) -> Footprint | None:
        """Only the conditions of the kernel's accesses. None if it is out of sight, or tests no index."""

    def footprint(self, *, at_any_cost: bool) -> Footprint | None:
        """None if the kernel is out of sight, or too large."""

    def source(self, axis: int, quotient: Term) -> tuple[Division, Flow | None] | None:
        """The division of this value that is written to size the grid, and where else its quotient goes."""

    def leads_to_grid(self, span: Span) -> bool:
        """Whether the grid is worked out from the product, the variable or the call that is written there."""

    def is_guarded(self, axis: int) -> bool:
        """Whether the kernel is shown to use no memory in threads past its limit."""


@mutable
class Shape:
    """A launch's configuration at one of the times that it is reached."""

    grid: Dim3
    block: Dim3
    shared: Term
    cluster: Dim3 | None
    knowledge: Knowledge
    path: tuple[Term, ...]
    guard: tuple[Term, ...]
    """The path without what is asserted, and without the tests of loops."""
    may_raise_its_limit: bool
    """Whether an attribute of the launch itself may allow more shared memory."""
    surroundings: Surroundings

    @cached_property
    def sizing(self) -> Sizing:
        return Sizing(self)


class Point(NamedTuple):
    """The launch for one choice of its variables."""

    values: Mapping[Atom, int]
    grid: tuple[int, ...]
    block: tuple[int, ...]

    @property
    def can_run(self) -> bool:
        return min(*self.grid, *self.block) > 0 and prod(self.block) <= MOST_THREADS

    def first_thread(self) -> dict[Atom, int]:
        """With the numbers that its kernel can ask for."""
        sizes = zip((*THREAD.grid, *THREAD.block), (*self.grid, *self.block), strict=True)
        return {**self.values, **dict(sizes), **_FIRST_THREAD}


class Setting(NamedTuple):
    """The value of a variable that shows a fault."""

    name: str
    value: int


Case = tuple[Setting, ...]


class Sizing:
    def __init__(self, shape: Shape) -> None:
        self.surroundings = shape.surroundings
        self.grid, self.block = (Dim3(*map(merged, each)) for each in (shape.grid, shape.block))
        self.shared = merged(shape.shared)
        self.variables = variables(*self.grid, *self.block, self.shared)
        self._shape = shape
        self._ranges = {each: shape.knowledge.bounds(each.term) for each in self.variables}
        self._nearest: dict[tuple[int, int], dict[Atom, int]] = {}
        self._points: dict[object, Point | None] = {}
        self._item_size = _ITEM_SIZES[0]
        for size in _ITEM_SIZES if any(map(is_item_size, self.variables)) else ():
            if self.is_reached(self.values(dict.fromkeys(filter(is_item_size, self.variables), size), 256)):
                self._item_size = size
                break

    @cached_property
    def path(self) -> list[Term]:
        """The conditions that bear on its variables."""
        conditions = map(merged, self._shape.path if self.variables else ())
        return [each for each in conditions if not self.variables.isdisjoint(variables(each))]

    @cached_property
    def guard(self) -> list[Term]:
        return list(map(merged, self._shape.guard)) if self.variables else []

    def values(self, chosen: Mapping[Atom, int], others: int) -> dict[Atom, int]:
        """Each variable that is not chosen gets the number nearest to `others` that it may have."""
        if (key := (others, self._item_size)) not in self._nearest:
            self._nearest[key] = {
                each: int(min(max(self._item_size if is_item_size(each) else others, low), high))
                for each, (low, high) in self._ranges.items()
            }
        return {**self._nearest[key], **chosen}

    def is_reached(self, values: Mapping[Atom, int]) -> bool:
        """Whether nothing on the way to the launch rules these numbers out."""
        if not all(low <= values[each] <= high for each, (low, high) in self._ranges.items()):
            return False
        valuation = Valuation(values)
        for condition in self.path:
            known, needed = _outcomes(condition), variables(condition)
            if (key := frozenset([each for each in values.items() if each[0] in needed])) not in known:
                holds = valuation.integer(condition)
                # One that has all its variables and no value divides by zero.
                known[key] = len(key) < len(needed) if holds is None else bool(holds)
            if not known[key]:
                return False
        return True

    def at(self, chosen: Mapping[Atom, int], others: int) -> Point | None:
        """None if the launch is not reached with these numbers."""
        point = self.if_reached(chosen, others)
        return point if point and self.is_reached(point.values) else None

    def if_reached(self, chosen: Mapping[Atom, int], others: int) -> Point | None:
        """As `at`, with no look at the path, which is the costly part."""
        values = self.values(chosen, others)
        if (key := tuple(values.items())) not in self._points:
            self._points[key] = self._point(values)
        return self._points[key]

    def _point(self, values: Mapping[Atom, int]) -> Point | None:
        valuation = Valuation(values)
        sizes = [valuation.integer(each) if each.parts else each.value for each in (*self.grid, *self.block)]
        known = tuple([each for each in sizes if each is not None])
        return Point(values, known[:3], known[3:]) if len(known) == len(sizes) else None

    def may_be_bounded(self, variable: Atom, least: int) -> bool:
        """Whether the code compares it with something unknown, such as the device's limit, or with a large number."""
        asserted = (it for each in self.path for it in terms.inside(each, _is_a_number) if _is_a_comparison(it))
        written = map(merged, self.surroundings.compared)
        return any(
            variable in (found := variables(each)) and (not found <= self.variables or abs(each.constant) >= least)
            for each in (*written, *(it.operands[0] for it in asserted if not variables(it.term) <= self.variables))
        )

    def is_checked_for(self, values: Mapping[Atom, int], variable: Atom) -> bool:
        """Whether a check that is out of sight can tell these values from the same with an ordinary count."""
        failing, ordinary = Valuation(values), Valuation({**values, variable: 64})
        checks = map(merged, self.surroundings.checked)
        return any(failing.integer(each) != ordinary.integer(each) for each in checks)

    def handed_as(self, variable: Atom) -> list[str]:
        """The kernel's parameters that are given it."""
        return self._parameters.get(variable, [])

    def names(self, variable: Atom) -> list[str]:
        """Its own, then those of the variables and parameters that hold it."""
        return list(filter(None, (name_of(variable), *self._holders.get(variable, ()), *self.handed_as(variable))))

    @cached_property
    def _parameters(self) -> dict[Atom | None, list[str]]:
        return _by_value((term, name) for name, term, _ in self.surroundings.arguments)

    @cached_property
    def _holders(self) -> dict[Atom | None, list[str]]:
        return _by_value(self.surroundings.names)

    def name(self, variable: Atom) -> str:
        """If it can, one that others do not share, as they do `shape[i]`, or the `size(0)` of a temporary."""
        return min(
            self.names(variable), key=lambda each: "[i]" in each or each.startswith(("size(", "numel(")), default=""
        )

    def case(self, values: Mapping[Atom, int], shown: Iterable[Atom]) -> Case:
        """The variables in the order that they are given in, less those that have one value or no name."""
        fixed = {each for each, (low, high) in self._ranges.items() if low == high}
        listed = [each for each in dict.fromkeys(shown) if each not in fixed]
        named = [Setting(self.name(each), values[each]) for each in listed if not is_item_size(each)]
        sized = [Setting(ITEM_SIZE, self._item_size)] if any(map(is_item_size, listed)) else []
        return (*named[:1], *sorted(each for each in named[1:] if each.name), *sized)


@terms.remembered
def _outcomes(_condition: Term) -> dict[frozenset[tuple[Atom, int]], bool]:
    """Whether it may hold, by the values of its variables. Launches are tried with the same few."""
    return {}


def _by_value(names: Iterable[tuple[Term, str]]) -> dict[Atom | None, list[str]]:
    found: dict[Atom | None, list[str]] = {}
    for term, name in names:
        found.setdefault(merged(term).atom, []).append(name)
    return found


def _is_a_comparison(atom: Atom) -> bool:
    return atom.operator == terms.AT_LEAST_ZERO


def _is_a_number(atom: Atom) -> bool:
    return atom.operator not in (terms.AND, terms.OR, terms.NOT)
