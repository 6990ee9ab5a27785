"""Sizes that CUDA rejects: always, for one value that the code dispatches on, or for some inputs."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from launchlint.effects.values import Input, Source
from launchlint.sizes import items
from launchlint.sizes.names import Counted, counted, is_a_plain_count, words
from launchlint.sizes.shapes import MOST_THREADS, Case, Shape, Sizing
from launchlint.sizes.variables import (
    is_a_constant,
    is_count,
    is_downloaded,
    is_given,
    is_of_a_template,
    may_well_be_zero,
    merged,
    name_of,
)
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.numbers import Valuation, computed, last_that, variables
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import Atom, Term

_MOST_BLOCKS = 2**31 - 1
_MOST_IN_HIP = 2**32 - 1
"""Of threads along one axis of a grid."""
_MOST_CASES = 32
_LARGE = tuple(1 << k for k in (7, 11, 14, 17, 20, 24, 30))
_OTHERS = (1, 16, 256)
"""A risk must show for each of these as the value of the size's other variables, which may be limits or divisors."""
_ORDINARY_WIDTH, _ORDINARY_ROWS, _ORDINARY_PRODUCT, _ORDINARY_ITEMS = 1 << 14, 1 << 18, 1 << 20, 1 << 22


class Kind(Enum):
    GRID = auto()
    THREADS = auto()
    DEPTH = auto()
    """`block.z`"""
    ACROSS = auto()
    """`grid.x` times `block.x`"""
    SHARED = auto()


class Size(NamedTuple):
    kind: Kind
    term: Term
    limit: int
    axis: int = 0


def sizes(shape: Shape | Sizing, *, is_hip: bool) -> Iterator[Size]:
    for axis, limit in enumerate((_MOST_IN_HIP if is_hip else _MOST_BLOCKS, 65535, 65535)):
        yield Size(Kind.GRID, shape.grid[axis], limit, axis)
    yield Size(Kind.THREADS, shape.block.total(), MOST_THREADS)
    if is_hip:
        yield Size(Kind.ACROSS, terms.multiply(shape.grid.x, shape.block.x), _MOST_IN_HIP)
    else:
        yield Size(Kind.DEPTH, shape.block.z, 64)


class Value(NamedTuple):
    """A constant that a size has on some path to the launch."""

    number: int
    is_one_of_several: bool
    is_reachable: bool
    """Whether only parameters and template arguments choose it."""
    path: tuple[Term, ...]

    @property
    def is_compared(self) -> bool:
        """Whether the code has tested it, or it and a margin, against an unknown such as the device's limit."""
        tests = (it.operands[0] for each in self.path for it in computed(each) if it.operator == terms.AT_LEAST_ZERO)
        return any(self.number - 1 <= abs(each.constant) < 2 * self.number for each in tests)


def values_of(term: Term, shape: Shape, least: int) -> Iterator[Value]:
    """The path is costly to follow, so there are none unless some choice alone gives a number that is this large."""
    knowledge, known = shape.knowledge, _largest_choices(term)
    ranges = tuple([knowledge.bounds(each.term) for each in (*variables(term), *computed(term))])
    if (key := (ranges, knowledge.bounds(term))) not in known:
        choices = _values(term, (), knowledge)
        known[key] = max((each.number if each.is_one_of_several else inf for each in choices), default=-inf)
    return _values(term, shape.path, knowledge) if known[key] >= least else iter(())


@terms.remembered
def _largest_choices(_size: Term) -> dict[object, float]:
    """By what is known of its parts. A few sizes serve most of a program's launches."""
    return {}


def _values(term: Term, path: tuple[Term, ...], knowledge: Knowledge) -> Iterator[Value]:
    pending: list[tuple[Term, tuple[Term, ...], Knowledge, tuple[Term, ...]]] = [(term, path, knowledge, ())]
    for _ in range(_MOST_CASES):
        if not pending:
            return
        size, path, knowledge, choices = pending.pop()
        if (number := knowledge.value(size)) is not None:
            deciding = variables(*choices)
            is_reachable = all(isinstance(each.meaning, Input) or is_of_a_template(each) for each in deciding)
            if is_reachable or number < _MOST_BLOCKS:  # Or else it is where a search for the least value starts.
                yield Value(number, bool(choices), is_reachable, path)
        elif choice := max((each for each in computed(size) if each.operator == terms.SELECT), default=None):
            condition, then, otherwise = choice.operands
            for when, value in ((terms.negate(condition), otherwise), (condition, then)):
                chosen, known = Substitution({choice: value}).term, knowledge.assume(when)
                rest = tuple(map(chosen, path))
                if knowledge.decide(when) is not False and all(known.decide(each) is not False for each in rest):
                    pending.append((chosen(size), rest, known, (*choices, when)))


class Evidence(Enum):
    """Why an input that breaks the launch is likely to come."""

    COUNT = auto()
    """The size is a container's, or a tensor's dimension, or is named as a number of items."""
    RESULT = auto()
    """The GPU counted it."""
    PRODUCT = auto()
    """Modest factors are enough."""
    ORDINARY = auto()
    """A modest value is enough."""
    ROOM = auto()
    """`grid.x` is 1."""
    SMALL = auto()
    """It is 0 for an input that is not empty, and the kernel expects any count."""
    WRAPS = auto()
    """It is written to be at least 1, and an unsigned count wraps around."""


class Risk(NamedTuple):
    size: Size
    variable: Atom
    case: Case
    value: int | None
    """None if it wraps around."""
    evidence: Evidence | None


class Risks(NamedTuple):
    open: list[Risk]
    guarded: list[tuple[Atom, bool]]
    """The variables that the code keeps from failing, each with whether that is from being 0."""
    tiled: list[Atom]
    """Those that it expects to be large, since it gives a block hundreds of them."""


def risks(shape: Shape, shared_limit: int | None, *, is_hip: bool) -> Risks:
    """`shared_limit` is None if the kernel's limit may have been raised."""
    sizing, found = shape.sizing, Risks([], [], [])
    shared = [] if shared_limit is None else [Size(Kind.SHARED, sizing.shared, shared_limit)]
    for size in (*sizes(sizing, is_hip=is_hip), *shared) if sizing.variables else ():
        for variable in sorted(each for each in variables(size.term) if _is_from_the_data(each, sizing)):
            if size.limit < _MOST_BLOCKS:
                _too_large(sizing, size, variable, found)
            if size.kind in (Kind.GRID, Kind.THREADS):
                _empty(shape, size, variable, found)
    if len(counts := variables(sizing.grid.x)) == 1 and counted(sizing.names(*counts)) is Counted.UNKNOWN:
        blocks = Valuation(dict.fromkeys(counts, _ORDINARY_ITEMS)).integer(sizing.grid.x) or 0
        found.tiled.extend(counts if 0 < blocks <= _ORDINARY_ITEMS // 128 + 1 else ())
    return found


def _is_from_the_data(variable: Atom, sizing: Sizing) -> bool:
    """Whatever else an unknown call gives, such as an occupancy, is trusted."""
    if is_a_constant(variable) or variable.meaning is Source.TURN:
        return False
    if is_given(variable) or is_count(variable) or is_downloaded(variable):
        return True
    return counted(sizing.names(variable)) >= Counted.ROWS


def _too_large(sizing: Sizing, size: Size, variable: Atom, found: Risks) -> None:
    needed = variables(size.term)

    def value(count: int, others: int) -> int:
        return Valuation(sizing.values({variable: count}, others)).integer(size.term) or 0

    def fails(count: int, others: int) -> bool:
        if size.kind is not Kind.SHARED:
            return value(count, others) > size.limit and sizing.is_reached(sizing.values({variable: count}, others))
        point = sizing.at({variable: count}, others) if value(count, others) > size.limit else None
        return bool(point and point.can_run)

    failures = []
    for others in _OTHERS if len(sizing.variables) > 1 else _OTHERS[:1]:
        if count := next((each for each in _LARGE if fails(each, others)), None):
            least = last_that(lambda it: value(it, others) <= size.limit, 0, count) + 1  # noqa: B023
            nearest = (-(-least // it) * it for it in (1, 8, 128, 1024))
            failures.append((next((it for it in nearest if fails(it, others)), count), others))
        elif any(sizing.is_reached(sizing.values({variable: each}, others)) for each in _LARGE[:2]):
            is_clamped = value(_LARGE[-1], others) == value(_LARGE[-2], others) == size.limit
            if size.kind is Kind.GRID and (is_clamped or value(_LARGE[-1], others) > size.limit):
                found.guarded.append((variable, False))
            return
    if not failures or sizing.may_be_bounded(variable, min(size.limit, _ORDINARY_WIDTH) // 2):
        return
    # `numel() / size(-1)` is the number of rows, however long a row is.
    count, others = failures[0] if all(map(is_count, needed)) else max(failures)
    if size.kind is Kind.GRID and all(map(is_a_constant, needed - {variable})):
        count, others = failures[len(failures) // 2]  # A tile of a middling size.
    if (evidence := _evidence(sizing, size, variable, count)) is Evidence.PRODUCT:
        count, others = next((each for each in reversed(failures) if each[0] > 1), (count, others))
    values = sizing.values({variable: count}, others)
    as_limits = dict.fromkeys((each for each in needed - {variable} if _may_be_the_limit(each, sizing)), size.limit)
    if (Valuation(values | as_limits).integer(size.term) or 0) <= size.limit or sizing.is_checked_for(values, variable):
        return
    shown = (it for it in needed if Valuation(values | {it: 4 * values[it]}).integer(size.term) != value(count, others))
    case = sizing.case(values, [variable, *shown])
    found.open.append(Risk(size, variable, case, value(count, others), evidence))


def _may_be_the_limit(variable: Atom, sizing: Sizing) -> bool:
    is_unread = not (is_a_constant(variable) or _is_from_the_data(variable, sizing))
    return is_unread or any("max" in words(each) for each in sizing.names(variable))


def _evidence(sizing: Sizing, size: Size, variable: Atom, count: int) -> Evidence | None:
    """That the variable may get as far as this count."""
    kind = counted(sizing.names(variable))
    if size.kind is Kind.SHARED:
        return Evidence.ORDINARY if count <= _ORDINARY_WIDTH and kind is not Counted.SETTING else None
    if size.kind is not Kind.GRID:
        # A kernel has `blockDim`, so what it is handed besides is no mere setting of the launch.
        is_data = is_count(variable) or bool(sizing.handed_as(variable))
        return Evidence.COUNT if is_data and count <= _ORDINARY_WIDTH and kind is not Counted.SETTING else None
    is_a_dimension = kind >= Counted.ROWS or (is_count(variable) and kind is Counted.UNKNOWN)
    if _is_a_factor(size.term, variable, sizing) and count <= _ORDINARY_PRODUCT:
        return Evidence.PRODUCT if is_a_dimension or kind is Counted.UNKNOWN else None
    # A count that sizes two axes costs its square, which limits it long before CUDA does.
    is_long = kind >= Counted.ITEMS or (may_well_be_zero(variable) and kind is Counted.UNKNOWN)
    is_squared = sum(variable in variables(each) for each in sizing.grid) > 1
    if is_a_dimension and count <= (_ORDINARY_ITEMS if is_long and not is_squared else _ORDINARY_ROWS):
        return Evidence.COUNT
    if count > _ORDINARY_ROWS or kind in (Counted.SETTING, Counted.WIDTH):
        return None
    # What is cut into tiles is expected to be large. A bare parameter may be a number of heads or of channels.
    return Evidence.ORDINARY if count > size.limit + 1 else Evidence.ROOM if sizing.grid.x == terms.ONE else None


def _is_a_factor(size: Term, variable: Atom, sizing: Sizing) -> bool:
    """Whether it is multiplied by another number that comes from the data."""
    wholes = (size, *(each.operands[0] for each in computed(size) if each.operator == "/"))
    products = ([variables(it.term) for it in monomial] for each in wholes for monomial, _ in each.parts)
    return any(
        any(variable in each for each in factors)
        and sum(any(_is_from_the_data(it, sizing) for it in each) for each in factors) > 1
        for factors in products
    )


def _empty(shape: Shape, size: Size, variable: Atom, found: Risks) -> None:
    sizing = shape.sizing
    for count in (1, 0):
        values = sizing.values({variable: count}, _OTHERS[-1])
        wraps = not count and _wraps(size, variable, values)
        if not wraps and Valuation(values).integer(size.term) != 0:
            continue
        # An early return may test another count of the same data, such as that of the output.
        emptied = Valuation(values | {each: 0 for each in variables(*sizing.guard) if _is_a_total(each, sizing)})
        if not sizing.is_reached(values) or (not count and any(map(emptied.denies, sizing.guard))):
            if not count and sizing.is_reached(sizing.values({variable: 1}, _OTHERS[-1])):
                found.guarded.append((variable, True))
            continue
        if sizing.is_checked_for(values, variable):
            continue
        evidence = Evidence.WRAPS if wraps else _may_be_none(variable, sizing)
        if count:
            if not _expects_any(shape, size, variable):
                continue
            evidence = Evidence.SMALL
        case = sizing.case(values, [variable, *(variables(size.term) if count else ())])
        found.open.append(Risk(size, variable, case, None if wraps else 0, evidence))
        return


def _is_a_total(variable: Atom, sizing: Sizing) -> bool:
    names = sizing.names(variable)
    return may_well_be_zero(variable) or counted(names) >= Counted.ROWS or any(map(is_a_plain_count, names))


def _may_be_none(variable: Atom, sizing: Sizing) -> Evidence | None:
    kind = counted(sizing.names(variable))
    # A list of columns may be empty, where a tensor that has no columns is a mistake.
    is_a_list = may_well_be_zero(variable) and name_of(variable).endswith(("size()", "_size"))
    if kind is Counted.SETTING or (kind is Counted.WIDTH and not is_a_list):
        return None
    if is_downloaded(variable):
        return Evidence.RESULT
    return Evidence.COUNT if may_well_be_zero(variable) or kind is Counted.FOUND else None


def _expects_any(shape: Shape, size: Size, variable: Atom) -> bool:
    """Whether the code shows that the count need not be a multiple of anything."""
    remainders = (merged(dividend) for dividend, _ in shape.surroundings.divisions.remainders())
    if size.kind is not Kind.GRID or variables(size.term) != {variable} or variable in variables(*remainders):
        return False
    outer = size.term.atom
    inner = outer.operands[0].atom if outer and outer.operator == "/" else None
    rounds_up_first = inner is not None and inner.operator == "/" and inner.operands[0].constant > 0
    # Where items are left out, that says more.
    return (rounds_up_first or items.has_a_bound_on(shape, variable)) and not any(items.shortfalls(shape))


def _wraps(size: Size, variable: Atom, values: dict[Atom, int]) -> bool:
    """As `(n - 1) / block + 1` does, if `n` is unsigned."""
    if size.kind is not Kind.GRID or variable.low != 0:
        return False
    valuation, wrapped = Valuation(values), {}
    for division in (each for each in computed(size.term) if each.operator == "/"):
        dividend, divisor = map(valuation.integer, division.operands)
        if dividend == -1 and divisor:
            wrapped[division] = (2**64 - 1) // divisor
    return bool(wrapped) and (Valuation(values | wrapped).integer(size.term) or 0) > _MOST_BLOCKS
