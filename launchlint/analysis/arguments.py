"""The arguments of a call that has a model."""

from __future__ import annotations

from dataclasses import dataclass

from launchlint.analysis.terms import Term
from launchlint.analysis.values import Place, Site, Value, as_place, as_term
from launchlint.models import Model


@dataclass(frozen=True)
class Arguments:
    """A call's arguments, already read, by their roles."""

    model: Model
    values: list[Value]
    site: Site

    @property
    def is_asynchronous(self) -> bool:
        return "stream" in self.model.arguments

    def get(self, role: str) -> Value | None:
        roles = self.model.arguments
        return self.values[roles.index(role)] if role in roles[: len(self.values)] else None

    def term(self, role: str) -> Term | None:
        value = self.get(role)
        return None if value is None else as_term(value)

    def place(self, role: str) -> Place | None:
        value = self.get(role)
        return None if value is None else as_place(value)
