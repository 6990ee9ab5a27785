"""What memory holds on a set of paths."""

from __future__ import annotations

from dataclasses import field

from launchlint.core.records import mutable
from launchlint.effects.store import Snapshot, Store, initial
from launchlint.effects.values import Allocation, choose
from launchlint.symbolic.paths import Parting, Paths
from launchlint.symbolic.terms import Atom


def is_made_here(base: Atom) -> bool:
    """Whether the object had no contents before the function ran, so that a path that never wrote it adds nothing."""
    return isinstance(base.meaning, Allocation) and base.meaning.certain and base.meaning.site is not None


@mutable
class State(Paths):
    store: Store = field(default_factory=dict)

    def copy(self) -> State:
        return State(self.knowledge, self.path, self.alive, False, dict(self.store))

    def snapshot(self) -> Snapshot:
        return Snapshot(dict(self.store), self.knowledge)

    def _take_in(self, other: State, parting: Parting) -> None:
        store, choice = self.store, parting.choice
        for base, theirs in other.store.items():
            mine = store.get(base)
            if mine is None and is_made_here(base):
                store[base] = theirs
            elif mine is not theirs:
                store[base] = choose(choice, mine or initial(base), theirs)
        for base in [each for each in store if each not in other.store and not is_made_here(each)]:
            store[base] = choose(choice, store[base], initial(base))
