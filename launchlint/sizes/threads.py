"""Reason about all the threads of a grid from the run of any one."""

from __future__ import annotations

from collections.abc import Sequence, Set
from enum import Enum, auto
from math import inf, prod
from typing import NamedTuple

from launchlint.core.records import Tag
from launchlint.effects.rewriting import Fixed, Rewriting, is_shared
from launchlint.effects.summary import THREAD
from launchlint.effects.values import Dim3, Place, Source, Value
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.paths import Paths
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import ONE, ZERO, Atom, Term

WARP = 32


class Reach(Enum):
    """How many threads of a kernel get to a statement."""

    ONE = auto()
    ONE_PER_BLOCK = auto()
    MANY = auto()
    UNKNOWN = auto()


class Layout(Tag):
    """Which bytes of its range a piece of work is shown to use."""

    DENSE = auto()
    SPARSE = auto()
    """The first, and some others."""
    UNCLEAR = auto()
    """The data decides, or the use is atomic."""


class _Marking(Rewriting):
    """Derives each unknown that a kernel makes from one mark, by which what differs between threads is known."""

    def __init__(self, given: dict[Atom, Value], since: int, mark: Atom) -> None:
        super().__init__(given)
        self._since, self._mark = since, mark

    def _symbol(self, symbol: Atom) -> Value:
        is_own = symbol.serial > self._since and not is_shared(symbol)
        return self._renamed(symbol, self._mark.term) if is_own else symbol.term


class Axis(NamedTuple):
    """`threadIdx.x`, or one of its five companions."""

    of_block: bool
    is_x: bool
    extent: Term


class Threads:
    def __init__(self, grid: Dim3, block: Dim3) -> None:
        self._mark = terms.symbol(Fixed())
        self._axes: dict[Atom, Axis] = {}
        self.used: set[Atom] = set()
        self.variables = {
            "gridDim": grid,
            "blockDim": block,
            "blockIdx": self._indices(grid, of_block=False),
            "threadIdx": self._indices(block, of_block=True),
        }
        self._built_ins = {
            atom: term
            for atoms, sizes in zip(THREAD, self.variables.values(), strict=True)
            for atom, term in zip(atoms, sizes, strict=True)
        }
        parts = zip(self.variables["blockIdx"], block, self.variables["threadIdx"], strict=True)
        self._in_grid = [terms.add(terms.multiply(which, size), thread) for which, size, thread in parts]

    def _indices(self, shape: Dim3, *, of_block: bool) -> Dim3:
        indices = []
        for i, extent in enumerate(shape):
            axis = Axis(of_block, i == 0, extent)
            atom = terms.symbol(None, [self._mark.term], low=0, high=extent.value - 1 if extent.value else None)
            if extent != ONE:
                self._axes[atom] = axis
            indices.append(ZERO if extent == ONE else atom.term)
        return Dim3(*indices)

    def rewritings(self) -> tuple[Rewriting, Rewriting]:
        """From a kernel's terms to its launcher's, and from the root's terms to those of this grid."""
        stand_ins = {atom: terms.symbol(Fixed(), low=atom.low) for atom in self._built_ins}
        first = _Marking({atom: each.term for atom, each in stand_ins.items()}, self._mark.serial, self._mark)
        return first, Rewriting({stand_ins[atom]: term for atom, term in self._built_ins.items()})

    def note_uses(self, asked: Set[Atom]) -> None:
        self.used = {atom for each in asked if (atom := self._built_ins[each].atom) and atom in self._axes}

    def reach(self, state: Paths) -> tuple[Reach, int | None]:
        """How many threads get here, and at most how many if the grid's size is known."""
        # An unknown `y` or `z` that the kernel never asks about is taken to be 1.
        free = {atom for atom, axis in self._axes.items() if axis.is_x or axis.extent.value or atom in self.used}
        ceiling, divisor = inf, 1
        for term, (low, high) in state.knowledge.facts():
            indices = free.intersection(term.atoms)
            only_indices = all(not self._axes.keys().isdisjoint(monomial) for monomial, _ in term.parts)
            if only_indices and all(factor > 0 for _, factor in term.parts):
                low = max(low, 0)
            if low == high:
                free -= indices
                if (atom := term.atom) and atom.operator == "%" and free & atom.leaves:
                    divisor *= atom.operands[1].value or 1
            elif only_indices and indices == free:
                ceiling = min(ceiling, high - low + 1)
        if not free:
            return Reach.ONE, 1
        # An atomic or an unknown call can elect one thread.
        deciding = (atom for condition in state.path for atom in condition.leaves() if self._is_own(atom))
        if any(atom.meaning in (Source.ATOMIC, Source.UNKNOWN_CALL) for atom in deciding):
            return Reach.UNKNOWN, None
        ranges = [state.knowledge.bounds(atom.term) for atom in free]
        most = min(ceiling, prod(high - low + 1 for low, high in ranges))
        count = None if most == inf else -(-int(most) // divisor)
        if count == 1:
            return Reach.ONE, 1
        return Reach.MANY if any(self._axes[atom].of_block for atom in free) else Reach.ONE_PER_BLOCK, count

    def _is_own(self, atom: Atom) -> bool:
        """Whether it differs between threads or between turns of the kernel's loops."""
        return self._mark in atom.leaves

    def is_own(self, term: Term) -> bool:
        return any(map(self._is_own, term.atoms))

    def is_per_thread(self, offset: Term) -> bool:
        """Whether it depends on every index that tells threads apart."""
        return {atom for atom, axis in self._axes.items() if axis.is_x or axis.extent.value} <= set(offset.atoms)

    def _is_plain(self, term: Term) -> bool:
        """Whether it differs between threads only by their indices and their loops' turns, and not by any data."""
        return all(atom in self._axes or atom.meaning is Source.TURN or not self._is_own(atom) for atom in term.atoms)

    def is_upper_bound(self, condition: Term) -> bool:
        """Whether it is a check such as `i < n` or `threadIdx.x == 0`, which the first thread passes."""
        atom = condition.atom
        if atom is None or not self._is_own(atom):
            return False
        if atom.operator == terms.NOT and (inner := atom.operands[0].atom) and inner.operator == terms.OR:
            return all(self.is_upper_bound(terms.negate(each)) for each in inner.operands)
        if atom.operator == terms.AND:
            return all(map(self.is_upper_bound, atom.operands))
        if atom.operator not in (terms.AT_LEAST_ZERO, terms.IS_ZERO) or not self._is_plain(atom.operands[0]):
            return False
        shared = self._shared_part(atom.operands[0])
        own = terms.subtract(atom.operands[0], shared)
        return shared == ZERO if atom.operator == terms.IS_ZERO else all(factor < 0 for _, factor in own.parts)

    def layout(self, place: Place, size: Term | None, conditions: Sequence[Term]) -> Layout:
        """How much of its `extent` an access under these conditions is shown to use."""
        offsets = [key for key in place.path if isinstance(key, Term)]
        is_plain = not self._is_own(place.base) and all(map(self._is_plain, offsets))
        if not (is_plain and all(map(self.is_upper_bound, conditions))):
            return Layout.UNCLEAR
        own, index = terms.subtract(place.offset, self._shared_part(place.offset)), self._in_grid[0]
        if not own.parts or size is None:
            return Layout.SPARSE if own.parts else Layout.DENSE
        checks = (atom.operands[0] for each in conditions if (atom := each.atom))
        is_whole = not any(self.is_own(terms.add(each, index)) for each in checks)
        return Layout.DENSE if is_whole and own == terms.multiply(index, size) else Layout.SPARSE

    def reached(self, length: Term | None, size: Term, knowledge: Knowledge) -> tuple[Term | None, Layout]:
        """A bounds check allows this many bytes, but the grid may have too few threads to use them all."""
        most = terms.multiply(terms.multiply(self.variables["gridDim"].x, self.variables["blockDim"].x), size)
        is_enough = knowledge.decide(terms.at_least(most, length)) if length else None
        return (length, Layout.SPARSE) if is_enough is None else (length if is_enough else most, Layout.DENSE)

    def _shared_part(self, term: Term) -> Term:
        return Term(term.constant, tuple(part for part in term.parts if not any(map(self._is_own, part[0]))))

    def extent(self, place: Place, size: Term | None, knowledge: Knowledge) -> tuple[Place, Term | None]:
        """The range that all threads' accesses at this place cover, as far as that can be told."""
        shared = tuple(key if isinstance(key, str) else self._shared_part(key) for key in place.path)
        start = Place(place.base, shared)
        offset = place.offset
        if start.offset == offset or size is None:
            return start, size
        own = terms.subtract(offset, start.offset)
        nearest = knowledge.bounds(own)[0]
        if nearest != -inf:
            start = start.moved(Term(int(nearest)))
        last = self._last(offset, own, knowledge)
        return start, None if last is None else terms.add(terms.subtract(last, start.offset), size)

    def _last(self, offset: Term, own: Term, knowledge: Knowledge) -> Term | None:
        """The largest offset: from a bounds check if there is one, and otherwise from the grid's size."""
        for term, limits in knowledge.facts():
            checked = terms.subtract(term, self._shared_part(term))
            if not checked.parts:
                continue
            for scale in self._scales(own, checked):
                limit = limits[1] if knowledge.bounds(scale)[0] > 0 else limits[0]
                if terms.multiply(scale, checked) == own and abs(limit) != inf:
                    return terms.add(offset, terms.multiply(scale, terms.subtract(Term(int(limit)), term)))
        highest = {atom: terms.subtract(axis.extent, ONE) for atom, axis in self._axes.items()}
        last = Substitution(highest).term(offset) if self._is_plain(offset) else offset
        return last if self._shared_part(last) == last and all(factor > 0 for _, factor in own.parts) else None

    @staticmethod
    def _scales(own: Term, checked: Term) -> list[Term]:
        """Guesses at the item size that turns the checked index into this offset."""
        factor = own.parts[0][1] // checked.parts[0][1]
        sizes = [atom.term for atom in own.atoms if atom.operator == "sizeof"]
        return [Term(factor), *(terms.multiply(Term(sign), size) for size in sizes[:1] for sign in (1, -1))]
