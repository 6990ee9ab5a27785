"""How much dynamic shared memory a kernel touches, beside what its launch gives it."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from launchlint.effects.summary import THREAD
from launchlint.effects.values import PART, Site
from launchlint.sizes.footprint import Footprint, SharedAccess
from launchlint.sizes.shapes import Case, Point, Shape, Sizing
from launchlint.sizes.threads import WARP
from launchlint.sizes.variables import is_given, is_of_a_template, merged
from launchlint.symbolic import terms
from launchlint.symbolic.numbers import Valuation, last_that, variables
from launchlint.symbolic.terms import ZERO, Atom, Term

_BUILT_INS = frozenset(atom for each in THREAD for atom in each)
_INDICES = frozenset((*THREAD.in_grid, *THREAD.in_block))
_SIZES = (256, 64, 1024, 32, 16, 4096)
"""Only powers of two, since code often takes a block or a row for one without saying so."""
_LARGE = 1 << 20
_MOST_ACCESSES = 64


class Overrun(NamedTuple):
    use: Site
    case: Case
    given: int
    needed: int | None
    """None if no bytes are given, and any use is too much."""
    is_certain: bool
    """Whether it shows for every size that was tried."""


def overrun(shape: Shape) -> Overrun | None:
    sizing = shape.sizing
    if not all(is_given(each) or is_of_a_template(each) for each in variables(sizing.shared)):
        return None
    if (footprint := shape.surroundings.footprint(at_any_cost=shape.shared == ZERO)) is None:
        return None
    accesses = [
        SharedAccess(site, tuple(map(merged, conditions)), tuple(map(merged, branches)), merged(end), is_presumed)
        for site, conditions, branches, end, is_presumed in footprint.shared[:_MOST_ACCESSES]
    ]
    if shape.shared == ZERO:
        use = next(
            (each for each in accesses if not each.is_presumed and _is_sure_to_run(each, sizing, footprint)), None
        )
        return Overrun(use.site, (), 0, None, True) if use else None
    return _too_few(sizing, accesses, footprint.turns)


def _is_sure_to_run(access: SharedAccess, sizing: Sizing, footprint: Footprint) -> bool:
    """Whether only loops and checks such as `i < n`, which the first thread passes, stand before it."""
    # `T options{};` looks the same as `T options;`, so a field that the host never set may be a count of 0.
    needed = variables(*access.conditions) - _BUILT_INS - footprint.turns
    if any(each.operator == PART and not any(it.meaning for it in each.leaves) for each in needed):
        return False
    fixed = {
        atom: size.constant
        for atom, size in zip((*THREAD.grid, *THREAD.block), (*sizing.grid, *sizing.block), strict=True)
        if not size.parts
    }
    start = fixed | dict.fromkeys((*_INDICES, *footprint.turns), 0)
    known = Valuation(start)
    large = Valuation(dict.fromkeys((*needed, *_BUILT_INS), _LARGE) | start)

    def is_passed(branch: Term) -> bool:
        unknowns = variables(branch) - _BUILT_INS - footprint.turns
        is_data = any(each.leaves & _INDICES for each in unknowns)
        is_a_bound = branch.atom and branch.atom.operator == terms.AT_LEAST_ZERO and variables(branch) & _INDICES
        return known.integer(branch) == 1 or bool(is_a_bound and not is_data and large.integer(branch))

    return not any(map(known.denies, access.conditions)) and all(map(is_passed, access.branches))


def _too_few(sizing: Sizing, accesses: list[SharedAccess], turns: frozenset[Atom]) -> Overrun | None:
    """Both sides must follow from the same variables. Of any others, a caller may know how they are related."""
    given, own = variables(sizing.shared), _BUILT_INS | turns
    tied = given | variables(*sizing.grid)
    usable = [
        each
        for each in accesses
        if _variables(sizing, each.end) - own <= given and _variables(sizing, *each.conditions) - own <= tied
    ]
    used = _variables(sizing, *(term for each in usable for term in (each.end, *each.conditions)))
    if not given <= used:
        return None
    found: list[Overrun | None] = []
    for size in _SIZES if given else _SIZES[:1]:
        point = sizing.at(dict.fromkeys(tied - given - variables(*sizing.block), _LARGE), size) or sizing.at({}, size)
        bytes = Valuation(point.values).integer(sizing.shared) if point else None
        if point is None or bytes is None or not point.can_run or (given and prod(point.block) < WARP):
            continue
        ends = ((_furthest(it, point, turns, bytes), it) for it in usable)
        needed, use = max(ends, key=lambda each: each[0], default=(0, None))
        if use and needed > bytes:
            is_certain = not use.is_presumed and variables(*use.conditions) - own <= given
            found.append(Overrun(use.site, sizing.case(point.values, sorted(given)), bytes, needed, is_certain))
        else:
            found.append(None)
    first = next(filter(None, found), None)
    return first and first._replace(is_certain=first.is_certain and all(found))


def _variables(sizing: Sizing, *of: Term) -> frozenset[Atom]:
    """With those that decide the range of each index in them."""
    found = variables(*of)
    axes = [*zip(THREAD.block, THREAD.in_block, sizing.block, strict=True)]
    axes += zip(THREAD.grid, THREAD.in_grid, sizing.grid, strict=True)
    return found | variables(*(size for extent, index, size in axes if extent in found or index in found))


def _furthest(access: SharedAccess, point: Point, turns: frozenset[Atom], given: int) -> int:
    """An end that some thread does reach, found by raising one index after another as far as the conditions allow."""
    needed = variables(access.end, *access.conditions)
    values = point.first_thread() | dict.fromkeys(turns, 0)
    last = {each: size - 1 for each, size in zip(THREAD.in_block, point.block, strict=True) if each in needed}

    def is_reached(changes: dict[Atom, int]) -> bool:
        thread = Valuation(values | changes)
        return all(thread.integer(each) for each in access.conditions)

    def end() -> int:
        return Valuation(values).integer(access.end) or 0

    def highest(index: Atom, most: int) -> int:
        """Often it is the last thread, or the first of the last warp."""
        likely = (each for each in (most, most - most % WARP) if is_reached({index: each}))
        return next(likely, 0) or last_that(lambda each: is_reached({index: each}), values[index], most)

    if turns.isdisjoint(needed) and max(end(), Valuation(values | last).integer(access.end) or 0) <= given:
        return 0
    if not is_reached({}):
        values |= last
    if not is_reached({}) or any(is_reached({each: _LARGE}) for each in turns & variables(access.end)):
        return 0  # Nothing in sight ends such a loop.
    furthest = end()
    for index, most in (*((each, _LARGE) for each in sorted(turns & variables(access.end))), *reversed(last.items())):
        values[index] = highest(index, most)
        furthest = max(furthest, end())
    return furthest
