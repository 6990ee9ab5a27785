"""A grid whose size passes through 32 bits, where the code shows that it expects more."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from launchlint.core.spans import Span
from launchlint.effects.vocabulary import Width
from launchlint.sizes.shapes import Case, Shape, Sizing
from launchlint.sizes.variables import is_count, is_given, is_of_a_template, merged
from launchlint.symbolic import terms
from launchlint.symbolic.numbers import Valuation, computed, last_that, variables
from launchlint.symbolic.terms import Term

_LARGEST_INT = 2**31 - 1


class Loss(Enum):
    PRODUCT = auto()
    """The same product is computed in 64 bits elsewhere."""
    NARROWED = auto()
    """A wider count is cut down for the grid, and the kernel takes it in 64 bits."""
    FACTORS = auto()
    """A wider product is cut down for the grid, and the kernel takes its factors in 64 bits."""
    WIDENED_LATE = auto()
    """The product is converted to 64 bits, but only once it has been computed."""
    ROUNDING = auto()
    """The sum that rounds a count up, in code that also rounds it up by its remainder, which cannot overflow."""


class Overflow(NamedTuple):
    loss: Loss
    span: Span
    wide: Span | None
    """Where the code shows that it expects more."""
    case: Case
    value: int
    limit: int


def overflow(shape: Shape) -> Overflow | None:
    sizing = shape.sizing
    if not variables(*sizing.grid):
        return None
    for loss, narrow, wide in (*_losses(sizing), *_roundings(shape)):
        limit = 2 * _LARGEST_INT + 1 if narrow.is_unsigned else _LARGEST_INT
        is_the_grids = loss is Loss.ROUNDING or shape.surroundings.leads_to_grid(narrow.span)
        if is_the_grids and (found := _past(sizing, narrow.value, limit)):
            is_asked = any(map(_asks_whether_it_fits, shape.path))
            return None if is_asked else Overflow(loss, narrow.span, wide, *found, limit)
    return None


def _asks_whether_it_fits(condition: Term) -> bool:
    return any(each.operator.endswith("canUse32BitIndexMath") for each in terms.inside(condition))


def _losses(sizing: Sizing) -> Iterator[tuple[Loss, Width, Span | None]]:
    widths = [Width(span, merged(value), *rest) for span, value, *rest in sizing.surroundings.widths]
    also_wide = {each.value for each in widths if each.is_wide}
    for i, narrow in enumerate(widths):
        is_a_wide_count = narrow.value.atom and _is_wide_count(narrow.value)
        may_lose = not narrow.is_wide and (narrow.value in also_wide or is_a_wide_count)
        if not (may_lose and _is_part_of(narrow.value, sizing)):
            continue
        wide = [(j, each) for j, each in enumerate(widths) if each.is_wide and each.value == narrow.value]
        product = next((each for _, each in wide if each.is_product), None)
        if narrow.is_product and product:
            yield Loss.PRODUCT, narrow, product.span
        elif narrow.is_product and wide:
            yield Loss.WIDENED_LATE, narrow, wide[0][1].span
        elif not narrow.is_product and not any(each.value == narrow.value and not each.is_wide for each in widths[:i]):
            was_wide = (wide and wide[0][0] < i) or is_a_wide_count
            taken = [merged(term) for _, term, size in sizing.surroundings.arguments if size == 8]
            if was_wide and narrow.value in taken and not _is_one_dimension(narrow.value):
                yield Loss.NARROWED, narrow, None
            elif was_wide and product and all(each.term in taken for each in variables(narrow.value)):
                yield Loss.FACTORS, narrow, product.span


def _is_one_dimension(count: Term) -> bool:
    """It is all of a tensor's dimensions together that pass 32 bits."""
    return count.atom is not None and _is_wide_count(count) and len(count.atom.operands) > 1


def _is_wide_count(count: Term) -> bool:
    """Whether it is what a library that is known to count in 64 bits gives."""
    return count.atom is not None and is_count(count.atom) and "::" in count.atom.operator


def _roundings(shape: Shape) -> Iterator[tuple[Loss, Width, Span | None]]:
    source = shape.surroundings.source(0, shape.grid.x) if shape.surroundings.divisions.remainders() else None
    if source and source[0].written.is_sum and source[0].written.is_of_ints:
        division = source[0]
        counts = (each.term for each in division.dividend.atoms)
        if any(map(shape.surroundings.divisions.rounds_up_exactly, counts)):
            yield Loss.ROUNDING, Width(division.site.span, merged(division.dividend)), None


def _is_part_of(value: Term, sizing: Sizing) -> bool:
    """Whether the grid is this value, or divides it, but for a margin that rounds it up."""
    dividends = (it.operands[0] for size in sizing.grid for it in computed(size) if it.operator in ("/", "/."))
    if all(not is_given(each) and not is_of_a_template(each) for each in variables(*sizing.grid)):
        return True  # An unread function works the grid out, and what it is given is asked about later.
    wholes = (each.atom.operands[0] if each.atom and each.atom.operator == "real" else each for each in dividends)
    needed = variables(value)
    return any(needed.isdisjoint(variables(terms.subtract(each, value))) for each in (*sizing.grid, *wholes))


def _past(sizing: Sizing, value: Term, limit: int) -> tuple[Case, int] | None:
    """The least number that, in each of the value's variables, takes it past the limit."""
    counts = sorted(filter(is_given, variables(value)))
    if not counts or any(sizing.may_be_bounded(each, 1 << 15) for each in counts):
        return None

    def at(count: int) -> int:
        return Valuation(sizing.values(dict.fromkeys(counts, count), 256)).integer(value) or 0

    if at(limit + 1) <= limit:
        return None
    least = last_that(lambda count: at(count) <= limit, 0, limit + 1) + 1
    for count in (least, -(-least // 256) * 256):
        if sizing.is_reached(values := sizing.values(dict.fromkeys(counts, count), 256)):
            return sizing.case(values, counts), at(count)
    return None
