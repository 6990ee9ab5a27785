"""Which items a launch covers.

A kernel says which items there are by the bounds that it puts on its index. Items are left out if a block or a thread
that is not launched would pass those bounds, and blocks are idle if none of their threads does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from math import gcd
from typing import NamedTuple

from launchlint.core.witnesses import Flow
from launchlint.effects.summary import THREAD
from launchlint.effects.values import Site, Source
from launchlint.sizes.divisions import Division
from launchlint.sizes.footprint import Access, Footprint
from launchlint.sizes.shapes import MOST_THREADS, Case, Point, Shape, Sizing
from launchlint.sizes.variables import is_given, is_of_a_template, may_be_any_number, merged
from launchlint.symbolic import terms
from launchlint.symbolic.numbers import Valuation, computed, last_that, variables
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import ONE, Atom, Term

_BUILT_INS = frozenset(atom for each in THREAD for atom in each)
_INDICES = frozenset((*THREAD.in_grid, *THREAD.in_block))
_WHOLE = 15 << 10
"""A multiple of most blocks."""
_COUNTS = [*sorted({(1 << k) + past for k in range(2, 31) for past in (1, 4, 32)}), _WHOLE]
"""Just past each likely block, tile and clamp, for code that asserts no multiple, one of 4, or one of 32."""
_PROBES = [*((1 << k) + past for k in (12, 20, 30) for past in (1, 4, 32)), _WHOLE]
"""A launch that covers these, as nearly all do, is spared the rest."""
_LARGE = (1 << 14, 1 << 20)
_OTHERS = (16, 256, MOST_THREADS)
"""A fault must show for each of these as the value of what is no count, such as a block size that is a parameter."""
_MANY_TURNS = 1 << 24


class Cause(Enum):
    ROUNDED = auto()
    """Less than a block's worth of items is left out."""
    CEILING = auto()
    """The same, and the code shows that it means to round up."""
    INCLUSIVE = auto()
    """The kernel admits an index that equals the count, and the launch does not provide for it."""
    SHORT = auto()
    """A share of the items is left out."""
    CLAMPED = auto()
    """The size stops growing with the count."""


class Shortfall(NamedTuple):
    cause: Cause
    axis: int
    case: Case
    first: int | None
    """The first item that gets no thread. None if the kernel does not show what an item is."""
    size: int
    is_of_the_block: bool = False
    use: Site | None = None
    division: Division | None = None
    """The one that drops the remainder."""
    flow: Flow | None = None
    is_the_quotient: bool = False
    """Whether that division's quotient is the grid."""
    is_plain: bool = False
    """Whether it also divides the kernel's bound on a thread's own index by the block."""


class Excess(NamedTuple):
    axis: int
    case: Case
    busy: int
    blocks: int
    use: Site


class _Bound(NamedTuple):
    """A condition `position < limit`, of which only the position differs between threads."""

    slack: Term
    position: Term
    limit: Term
    indices: frozenset[Atom]
    counts: frozenset[Atom]
    """The variables of the limit."""


class _Kernel:
    def __init__(self, sizing: Sizing, footprint: Footprint) -> None:
        self._sizing, self.turns, self.asks = sizing, footprint.turns, footprint.asks
        self.accesses = [it._replace(conditions=tuple(map(merged, it.conditions))) for it in footprint.accesses]
        conditions = dict.fromkeys(each for access in self.accesses for each in access.conditions)
        self._variables = {each: variables(each) for each in conditions}
        self.bounds = {each: bound for each in conditions if (bound := self._bound(each))}

    def _bound(self, condition: Term) -> _Bound | None:
        atom, needed = condition.atom, self._variables[condition]
        is_known = needed - _BUILT_INS - self.turns <= self._sizing.variables
        if not (atom and atom.operator == terms.AT_LEAST_ZERO and is_known and needed & _INDICES):
            return None
        slack, own = atom.operands[0], _INDICES | self.turns
        varying = (part for part in slack.parts if own & variables(*(each.term for each in part[0])))
        index = terms.subtract(terms.ZERO, Term(0, tuple(varying)))
        if any(each.operator == "%" and variables(each.term) & set(THREAD.in_grid) for each in computed(index)):
            return None  # It does not grow with the block's index.
        limit = terms.add(terms.add(slack, index), ONE)
        return _Bound(slack, index, limit, needed & _INDICES, variables(limit) - _BUILT_INS)

    def first_thread(self, point: Point) -> dict[Atom, int]:
        return point.first_thread() | dict.fromkeys(self.turns, 0)

    def bounds_of(self, access: Access) -> Iterator[_Bound]:
        return (self.bounds[each] for each in access.conditions if each in self.bounds)

    def comes_round(self, bound: _Bound, index: Atom, point: Point) -> bool:
        """Whether a loop may carry a thread's index on to the limit."""
        far = Valuation(point.first_thread() | dict.fromkeys(self.turns, _MANY_TURNS))
        for access in self.accesses:
            tests = [it for it in access.conditions if self._variables[it] >= bound.counts and index in it.leaves()]
            for needed in map(self._variables.__getitem__, tests):
                if any(each.meaning is Source.BLURRED for each in needed):
                    return True
                turns = needed & self.turns
                others = (it for it in access.conditions if it not in tests and turns & self._variables[it])
                # A loop over a block's row may be cut to the row's length, where one over a tile has a fixed count.
                if turns and (index in THREAD.in_block or not any(map(far.denies, others))):
                    return True
        return False

    def gets_to(self, bound: _Bound, item: int, point: Point) -> bool:
        """Whether the first thread tests this item too, as in an unrolled loop whose stride is the launch's size."""
        first = self.first_thread(point)
        alike = (it for it in self.bounds.values() if it.counts >= bound.counts and it.indices == bound.indices)
        return item > _value(bound.position, first) and any(
            _value(bound.limit, first) - 1 - _value(each.slack, first) >= item for each in alike
        )

    def grain(self, bound: _Bound, point: Point) -> int:
        """The fewest items that it tells apart. One that tests only every fourth takes the count for a multiple."""
        start, steps = self.first_thread(point), list[int]()
        alike = [
            it for it in self.bounds.values() if it.limit.parts == bound.limit.parts and it.indices & bound.indices
        ]
        for each in alike:
            moved = (start | {atom: 1} for atom in variables(each.position) & (_INDICES | self.turns))
            steps += (_value(each.position, values) - _value(each.position, start) for values in moved)
            steps.append(each.limit.constant - bound.limit.constant)
        return gcd(*steps) or 1


def _value(term: Term, values: Mapping[Atom, int]) -> int:
    return Valuation(values).integer(term) or 0


def _kernel(sizing: Sizing) -> _Kernel | None:
    return _Kernel(sizing, footprint) if (footprint := sizing.surroundings.indexing) else None


def _unwrapped(size: Term) -> Term:
    return size.atom.operands[0] if size.atom and size.atom.operator == "real" else size


def _raises_a_question(shape: Shape) -> bool:
    """Kernels are costly to read, so the launch must be sized by something that it may hand to its kernel."""
    sizing = shape.sizing
    if variables(*sizing.grid, *sizing.block):
        return True
    counts = {term for _, term, _ in shape.surroundings.arguments}
    return any(
        size != ONE and (size in counts or shape.surroundings.source(axis, size))
        for axis, size in enumerate(shape.grid)
    )


def _is_sized_by(bound: _Bound, axis: int, shape: Shape, *, of_block: bool) -> bool:
    """Whether the host works the size out from what the kernel takes for the limit."""
    sizing = shape.sizing
    own = variables(sizing.block[axis] if of_block else sizing.grid[axis])
    if bound.counts or own:
        return bool(bound.counts) and bound.counts <= own
    found = None if of_block else shape.surroundings.source(axis, shape.grid[axis])
    dividend = found[0].dividend.value if found else shape.grid[axis].value
    return not of_block and dividend is not None and 0 <= dividend - bound.limit.constant < max(dividend, 1) // 2 + 1


def _are_crossed(kernel: _Kernel, sizing: Sizing) -> bool:
    """Whether `grid.x` comes from the limit of the kernel's `y`, and `grid.y` from that of its `x`."""
    x, y = (
        {it.counts for it in kernel.bounds.values() if it.counts and it.indices & set(THREAD.in_grid) == {index}}
        for index in THREAD.in_grid[:2]
    )
    return x != y and x == {variables(sizing.grid.y)} and y == {variables(sizing.grid.x)}


def shortfalls(shape: Shape) -> Iterator[Shortfall]:
    """At most one for each axis."""
    kernel = _kernel(shape.sizing) if _raises_a_question(shape) else None
    for axis in range(3):
        found = next(_left_out(shape, kernel, axis), None) if kernel else None
        if found := _with_its_ceiling(shape, axis, found):
            yield found


def _with_its_ceiling(shape: Shape, axis: int, found: Shortfall | None) -> Shortfall | None:
    """`ceil` of an integer quotient is a fault whatever the kernel does."""
    if not shape.surroundings.divisions.has_a_ceiling:  # To find the source takes a look at each equal division.
        return found
    sizing, source = shape.sizing, shape.surroundings.source(axis, _unwrapped(shape.grid[axis]))
    if source is None or not source[0].written.has_ceiling or source[0].written.is_sum:
        return found
    division, flow = source
    if found:
        return found._replace(cause=Cause.CEILING) if found.cause is Cause.ROUNDED else found
    remainder = merged(terms.remainder(division.dividend, division.divisor))
    counts = sorted(variables(merged(division.dividend)) & sizing.variables)
    for count in _COUNTS if counts else (0,):
        point = sizing.at(dict.fromkeys(counts, 1) | dict.fromkeys(counts[:1], count), _OTHERS[0])
        if point and point.grid[axis] and _value(remainder, point.values):
            case = sizing.case(point.values, [*counts, *variables(sizing.grid[axis])])
            return Shortfall(Cause.CEILING, axis, case, None, point.grid[axis], False, None, division, flow, True)
    return None


def _left_out(shape: Shape, kernel: _Kernel, axis: int) -> Iterator[Shortfall]:
    sizing, block, thread = shape.sizing, THREAD.in_grid[axis], THREAD.in_block[axis]
    bounded = [each for each in kernel.accesses if any(it.indices & {block, thread} for it in kernel.bounds_of(each))]
    # A read alone may be of a halo. But a reduction bounds nothing else.
    accesses = [each for each in bounded if each.writes] or bounded
    for bound in dict.fromkeys(it for each in accesses for it in kernel.bounds_of(each)):
        of_block = bound.indices == {thread}
        if not of_block and (bound.indices & set(THREAD.in_grid) != {block} or THREAD.grid[axis] in kernel.asks):
            continue
        is_crossed = not of_block and axis < 2 and _are_crossed(kernel, sizing)
        if not (is_crossed or _is_sized_by(bound, axis, shape, of_block=of_block)):
            continue
        search = _Search(shape, kernel, bound, axis, [it for it in accesses if bound in kernel.bounds_of(it)])
        counts = sorted(each for each in bound.counts if may_be_any_number(each) and not is_of_a_template(each))
        for count in counts if bound.counts else [None]:
            if found := search.shortfall(count):
                yield found


class _Search:
    """For a count at which one more block, or one more thread, would have had work."""

    def __init__(self, shape: Shape, kernel: _Kernel, bound: _Bound, axis: int, accesses: list[Access]) -> None:
        self._shape, self._sizing, self._kernel = shape, shape.sizing, kernel
        self._bound, self._axis, self._accesses = bound, axis, accesses
        self._of_block = bound.indices == {THREAD.in_block[axis]}
        self._index = (THREAD.in_block if self._of_block else THREAD.in_grid)[axis]
        self._size = (self._sizing.block if self._of_block else self._sizing.grid)[axis]
        self._others = variables(self._size, self._sizing.block[axis], bound.position) & self._sizing.variables
        self._companions = {each for each in bound.counts if not is_of_a_template(each)}
        self._others = (self._others | bound.counts) - self._companions
        self._chosen: dict[int, dict[Atom, int]] = {}

    def _at(self, count: Atom | None, value: int, others: int) -> Point | None:
        point = self._if_reached(count, value, others)
        return point if point and self._is_reached(point) else None

    def _if_reached(self, count: Atom | None, value: int, others: int) -> Point | None:
        if others not in self._chosen:
            chosen = {each: it for each, it in self._sizing.values({}, others).items() if each in self._others}
            chosen |= {each: it for each, it in self._sizing.values({}, 1).items() if each in self._companions}
            self._chosen[others] = chosen
        point = self._sizing.if_reached(self._chosen[others] | ({count: value} if count else {}), _OTHERS[0])
        return point if point and point.can_run else None

    def _is_reached(self, point: Point) -> bool:
        return self._sizing.is_reached(point.values)

    def _index_at(self) -> Term:
        """With this launch's block for `blockDim`."""
        return Substitution(dict(zip(THREAD.block, self._sizing.block, strict=True))).term(self._bound.position)

    def _extent(self, point: Point) -> int:
        return (point.block if self._of_block else point.grid)[self._axis]

    def _beyond(self, point: Point) -> dict[Atom, int]:
        return self._kernel.first_thread(point) | {self._index: self._extent(point)}

    def _missed(self, point: Point) -> Access | None:
        beyond = Valuation(values := self._beyond(point))
        slack = beyond.integer(self._bound.slack)
        if slack is None or slack < 0 or slack <= _value(self._bound.slack, values | {self._index: _MANY_TURNS << 16}):
            return None
        if slack + 1 < self._kernel.grain(self._bound, point):
            return None
        return next((each for each in self._accesses if not any(map(beyond.denies, each.conditions))), None)

    def shortfall(self, count: Atom | None) -> Shortfall | None:
        found: list[tuple[Point, Access, int]] = []
        for others in _OTHERS if self._others else _OTHERS[:1]:
            probes = [point for each in _PROBES if count and (point := self._if_reached(count, each, others))]
            if any(map(self._is_reached, probes)) and not any(map(self._is_reached, filter(self._missed, probes))):
                return None
            points = filter(None, (self._if_reached(count, each, others) for each in (_COUNTS if count else (0,))))
            missed = ((point, access, others) for point in points if (access := self._missed(point)))
            if first_missed := next((each for each in missed if self._is_reached(each[0])), None):
                found.append(first_missed)
            elif not count or any(self._at(count, each, others) for each in _COUNTS):
                return None
        if not found:
            return None
        point, access, others = found[len(found) // 2]
        first = _value(self._bound.position, self._beyond(point))
        if self._kernel.comes_round(self._bound, self._index, point) or self._kernel.gets_to(self._bound, first, point):
            return None
        cause = self._cause(count, point, others)
        if cause is not Cause.ROUNDED and not all(is_given(it) or is_of_a_template(it) for it in self._others):
            return None  # What is out of sight may grow with the count.
        if cause is not Cause.ROUNDED and count and _is_tested_unseen(count, self._shape):
            return None
        shown = [*([count] if count else []), *self._bound.counts, *self._others]
        case = self._sizing.case(point.values, shown)
        shortfall = Shortfall(cause, self._axis, case, first, self._extent(point), self._of_block, access.site)
        return self._with_its_division(shortfall, point) if cause is Cause.ROUNDED else shortfall

    def _cause(self, count: Atom | None, point: Point, others: int) -> Cause:
        if count:
            larger = (self._at(count, (point.values[count] << it) + past, others) for it in (4, 5) for past in (0, 1))
            points = [each for each in larger if each]
            if len({point.values[count], *(it.values[count] for it in points)}) > 2:
                if self._extent(points[0]) == self._extent(points[-1]):
                    return Cause.CLAMPED
                point = points[-1]
        further = self._beyond(point) | {self._index: self._extent(point) + 1}
        return Cause.ROUNDED if _value(self._bound.slack, further) < 0 else Cause.SHORT

    def _with_its_division(self, shortfall: Shortfall, point: Point) -> Shortfall | None:
        """None if the code works out what is left over, and so has thought of it."""
        shape, sizing, axis, values = self._shape, self._sizing, self._axis, point.values
        left = _value(self._bound.slack, self._beyond(point)) + 1
        for dividend, divisor in shape.surroundings.divisions.remainders():
            rest = Valuation(values).integer(merged(terms.apply("%", dividend, divisor)))
            is_of_the_count = variables(merged(dividend)) == self._bound.counts
            if is_of_the_count and rest and (rest >= left or not dividend.constant) and dividend not in _padded(shape):
                return None
        size = _unwrapped((shape.block if self._of_block else shape.grid)[axis])
        for quotient in (size, *(each.term for each in computed(size) if each.operator == "/")):
            if not (source := shape.surroundings.source(axis, quotient)):
                continue
            division, flow = source
            dividend = merged(division.dividend)
            is_lossy = _value(merged(terms.remainder(division.dividend, division.divisor)), values)
            if is_lossy and not (division.written.is_sum and dividend != self._bound.limit):
                own = terms.add(terms.multiply(self._index.term, sizing.block[axis]), THREAD.in_block[axis].term)
                is_whole = quotient == size and not self._of_block
                is_plain = (dividend, division.divisor, own) == (self._bound.limit, shape.block[axis], self._index_at())
                return shortfall._replace(division=division, flow=flow, is_the_quotient=is_whole, is_plain=is_plain)
        is_inclusive = left == 1 and self._bound.limit.constant > 0
        return shortfall._replace(cause=Cause.INCLUSIVE) if is_inclusive else shortfall


def _is_tested_unseen(count: Atom, shape: Shape) -> bool:
    """Whether a branch before the launch is on something that follows from the count in a way that is not tracked."""
    opaque = (each for each in variables(*shape.guard) if each.sources and not is_given(each))
    return any(count in variables(merged(it.term)) for each in opaque for it in terms.inside(each.term))


def _padded(shape: Shape) -> set[Term]:
    """The dividends whose remainders are part of the grid's own size, so that the search has taken them in."""
    return {each.operands[0] for size in shape.grid for each in computed(size) if each.operator == "%"}


def has_a_bound_on(shape: Shape, count: Atom | None = None) -> bool:
    """Whether the kernel checks its index in the grid against a limit, and so expects counts that fill no block."""
    bounds = kernel.bounds.values() if (kernel := _kernel(shape.sizing)) else ()
    wanted = [each for each in bounds if count is None or count in each.counts]
    return any(each.indices & set(THREAD.in_grid) and each.indices & set(THREAD.in_block) for each in wanted)


def excess(shape: Shape) -> Excess | None:
    """Whether at least half of the blocks have no work, at every size."""
    kernel = _kernel(shape.sizing) if _raises_a_question(shape) else None
    writes = [each for each in kernel.accesses if each.writes] if kernel else []
    if not (kernel and writes):
        return None
    for axis, index in enumerate(THREAD.in_grid):
        limits = [
            [it for it in kernel.bounds_of(each) if it.indices & set(THREAD.in_grid) == {index}] for each in writes
        ]
        sized = [it for it in limits[0] if _is_sized_by(it, axis, shape, of_block=False)]
        if all(limits) and sized and (found := _idle(shape.sizing, kernel, axis, limits, sized[0])):
            return Excess(axis, *found, writes[0].site)
    return None


def _idle(
    sizing: Sizing, kernel: _Kernel, axis: int, limits: list[list[_Bound]], bound: _Bound
) -> tuple[Case, int, int] | None:
    index, counts = THREAD.in_grid[axis], sorted(each for each in bound.counts if not is_of_a_template(each))
    others = variables(sizing.grid[axis], sizing.block[axis]) - bound.counts
    if not all(is_given(each) or is_of_a_template(each) for each in others):
        return None

    def has_work(point: Point, block: int) -> bool:
        first = kernel.first_thread(point) | {index: block}
        last = first | {each: size - 1 for each, size in zip(THREAD.in_block, point.block, strict=True)}
        threads = [Valuation(first), Valuation(last)]
        return any(
            all((thread.integer(it.slack) or 0) >= 0 for it in bounds) for bounds in limits for thread in threads
        )

    sizes = [dict.fromkeys(counts, 1 << (size.bit_length() - 1) // len(counts)) for size in _LARGE] if counts else [{}]
    found = (sizing.at(each, value) for value in (256, 16, *([1] if others else [])) for each in sizes)
    points = [each for each in found if each and each.can_run]
    for point in points:
        blocks = point.grid[axis]
        if blocks < 4 or not has_work(point, 0) or has_work(point, (blocks + 1) // 2) or has_work(point, blocks - 1):
            return None
    if not points:
        return None
    point = points[0]
    busy = last_that(lambda block: has_work(point, block), 0, point.grid[axis] - 1) + 1
    return sizing.case(point.values, [*counts, *others]), busy, point.grid[axis]
