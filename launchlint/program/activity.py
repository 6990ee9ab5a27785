"""What a call by a given name may do, as the models have it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from enum import IntFlag, auto
from fnmatch import filter as matching
from fnmatch import fnmatchcase
from functools import cache, cached_property

from launchlint import models
from launchlint.models import Effect, Memory, Model, Row


class Does(IntFlag):
    NOTHING = 0
    COPY = auto()
    """It queues a copy that the host may see, or starts a capture, which any later call may meet."""
    LAUNCH = auto()
    """It queues other work, which the host sees only in pinned or managed memory."""
    ALLOCATE = auto()
    SHARE = auto()
    """It allocates memory that both the host and the device can reach."""
    CREATE_STREAM = auto()
    WAIT = auto()
    WAIT_FOR_STREAM = auto()
    """It waits only for the stream that it is given."""
    READ_CLOCK = auto()
    SET_DEVICE = auto()


_BY_EFFECT = {
    Effect.LAUNCH: Does.LAUNCH,
    Effect.SET: Does.LAUNCH,
    Effect.LAUNCH_GRAPH: Does.COPY,
    Effect.BEGIN_CAPTURE: Does.COPY,
    Effect.CREATE_STREAM: Does.CREATE_STREAM,
    Effect.CLOCK: Does.READ_CLOCK,
    Effect.SET_DEVICE: Does.SET_DEVICE,
}


def _does(model: Model) -> Does:
    waits = Does.WAIT if model.blocks else Does.NOTHING
    match model.effect:
        case Effect.COPY | Effect.COPY_BATCH | Effect.ENQUEUE if model.blocks:
            return waits
        case Effect.COPY | Effect.COPY_BATCH if not model.is_asynchronous:
            return Does.WAIT
        case Effect.COPY | Effect.COPY_BATCH if model.direction != "device":
            return Does.COPY | waits
        case Effect.COPY | Effect.COPY_BATCH | Effect.ENQUEUE:
            return Does.LAUNCH | waits
        case Effect.ALLOCATE | Effect.REGISTER:
            return Does.ALLOCATE | (Does.SHARE if model.memory in (Memory.PINNED, Memory.MANAGED) else 0) | waits
        case Effect.SYNCHRONIZE:
            return Does.WAIT_FOR_STREAM if model.is_asynchronous else Does.WAIT
    return _BY_EFFECT.get(model.effect, Does.NOTHING) | waits


class _Words:
    """Rows by the last word of their names, since that is all that the text of a call is sure to have."""

    def __init__(self, rows: Iterable[Row], known: models.Models) -> None:
        self._exact: dict[str, list[tuple[str, Does]]] = {}
        self._patterns: list[tuple[str, str, str, Does]] = []
        by_model: dict[int, Does] = {}
        for name in (name for row in rows for name in models.names_of(row)):
            if (model := known.find(name)) and id(model) not in by_model:
                by_model[id(model)] = _does(model)
            if does := by_model.get(id(model)):
                *scopes, word = name.removesuffix("::(constructor)").split("::")
                scope = scopes[-1] if scopes else ""
                if "*" in word:
                    self._patterns.append((max(word.split("*"), key=len), word, scope, does))
                else:
                    self._exact.setdefault(word, []).append((scope, does))

    def find(self, word: str) -> list[tuple[str, Does]]:
        exact = self._exact.get(word) or self._exact.get(models.unversioned(word))
        # Looking for a literal part first spares compiling nearly all of them.
        likely = (each for each in self._patterns if each[0] in word)
        return exact or [(scope, does) for _, it, scope, does in likely if fnmatchcase(word, it)]

    def names(self, does: Does) -> list[tuple[str, str]]:
        meets = int(does).__and__  # A flag's own is written in Python.
        exact = ((scope, word) for word, rows in self._exact.items() for scope, each in rows if meets(each))
        return [*exact, *((scope, word) for _, word, scope, each in self._patterns if meets(each))]


@cache
def _built_in_words() -> _Words:
    return _Words(models.built_in_rows(), models.built_in())


class Activities:
    def __init__(self, users_rows: Sequence[Row]) -> None:
        self._models = models.with_rows(users_rows)
        self._own = _Words((*users_rows, *models.built_in_rows()), self._models) if users_rows else _built_in_words()
        self._known: dict[str, list[tuple[str, Does]]] = {}

    @cached_property
    def _twins(self) -> _Words:
        return _Words(models.twin_rows(), self._models)

    def of(self, word: str, scopes: Callable[[], Collection[str]]) -> Does:
        """`scopes` gives the namespaces and classes that the caller names. It is seldom needed."""
        if (rows := self._known.get(word)) is None:
            twins = self._twins.find(word) if word.startswith(models.twin_prefixes()) else []
            rows = self._known[word] = twins or self._own.find(word)
        found = Does.NOTHING
        for scope, does in rows:
            if not scope or (matching(scopes(), scope) if "*" in scope else scope in scopes()):
                found |= does
        return found

    def declared(self, name: str) -> Does | None:
        """What a user's row says of a qualified name, which holds whatever the function's body does."""
        model = self._models.find(name) if self._models.overrides(name) else None
        return None if model is None else _does(model)

    def names(self, does: Does, *, with_twins: bool) -> list[tuple[str, str]]:
        """The innermost scope and the last word of each name that does this. Either may have a `*`."""
        return list(dict.fromkeys([*self._own.names(does), *(self._twins.names(does) if with_twins else ())]))
