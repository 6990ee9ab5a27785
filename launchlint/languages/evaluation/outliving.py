"""What a summary keeps of the memory that its function wrote. Each call and join in a caller pays for all of it."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint.effects.rewriting import is_shared
from launchlint.effects.store import MOST_ALIASES, Store
from launchlint.effects.values import (
    FUNCTION,
    TOUCHED,
    Aggregate,
    Input,
    Local,
    Place,
    Pointer,
    Value,
    as_term,
    scalars,
)
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term, Traced


def outliving(store: Store, result: Value) -> Store:
    """The objects that a caller can reach: by its arguments, by a global variable, or by what it is left."""
    kept: Store = {}
    rest, held, values = dict(store), set[Atom](), [result]
    while values:
        held.update(atom for value in values for each in scalars(value) for atom in _pointed_to(each))
        sight = _Sight(held)
        found = {base: rest.pop(base) for base in list(rest) if sight.reaches(base)}
        kept |= found
        values = list(found.values())
    return {base: _thinned(contents, sight) for base, contents in kept.items()}


def grantable(wishes: set[Term]) -> set[Term]:
    """Those that lie in memory which a caller can come to."""
    return set(filter(_Sight(set()).has, wishes))


def is_numbers(value: Value) -> bool:
    """Whether it shows no stream, buffer or function."""
    pending = list(scalars(value))
    while pending:
        if not isinstance(item := pending.pop(), Term):
            return False
        for atom in item.atoms:
            if isinstance(atom.meaning, Local | Traced | Place) or atom.operator == FUNCTION:
                return False
            pending += atom.operands[1:] if atom.operator == terms.SELECT else ()
    return True


def _thinned(value: Value, sight: _Sight) -> Value:
    """A read meets only a few of the items at offsets that are the callee's own, yet each call would add them all."""
    if not isinstance(value, Aggregate):
        return value
    own = [key for key in value.items if isinstance(key, Term) and not sight.has(key)]
    spare = {key for key in own[MOST_ALIASES:] if is_numbers(value.items[key])}
    items = {key: _thinned(item, sight) for key, item in value.items.items() if key not in spare}
    return Aggregate(value.rest, items, value.type)


def _pointed_to(value: Value) -> Iterator[Atom]:
    term = value.place.base.term if isinstance(value, Pointer) else as_term(value)
    return terms.inside(term, lambda atom: atom.operator != terms.SELECT)


class _Sight:
    """A caller cannot come to `table[i]->field` if only the callee has the unknown `i`."""

    def __init__(self, held: set[Atom]) -> None:
        self._known = dict.fromkeys(held, True)

    def reaches(self, atom: Atom) -> bool:
        if (found := self._known.get(atom)) is None:
            if atom.operator == terms.SYMBOL:
                found = isinstance(atom.meaning, Input) or is_shared(atom)
            elif atom.operator == terms.SELECT:
                found = any(self.has(arm) for arm in atom.operands[1:] if arm.parts)
            else:
                found = all(map(self.has, atom.operands[:1] if atom.operator == TOUCHED else atom.operands))
            self._known[atom] = found
        return found

    def has(self, term: Term) -> bool:
        return all(map(self.reaches, term.atoms))
