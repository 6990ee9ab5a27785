"""The unknowns that a launch's sizes depend on: which of them may be given any number, and what they are called."""

from __future__ import annotations

import re

from launchlint.effects.values import COUNT, PART, SHIFTED, TEMPLATE, TOUCHED, Allocation, Input, Source, untouched
from launchlint.symbolic import terms
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import ZERO, Atom, Term

_COUNTING_FIELD = re.compile(r"(?:^|\.)(?:size\(\)|_size|size_|m_size)(?:\[i\])?$")
_SHAPE = re.compile(r"(?:^shape|\.(?:m_)?(?:shape|sizes|sizes\(\)|dims|extents|ne|dims\.d))_?(?:\[i\])*$")


def _method(atom: Atom) -> str:
    """The name of a modelled method that counts an object's items."""
    is_one = atom.operands and atom.operator.endswith(("::size", "::sizes", "::numel"))
    return atom.operator.rpartition("::")[2] if is_one else ""


@terms.remembered
def merged(term: Term) -> Term:
    """Each time that the code asks for one count is one variable, though code that is out of sight ran in between."""
    return _merging(None).term(term)


@terms.remembered
def _merging(_: None) -> Substitution:
    return _Merging()


class _Merging(Substitution):
    def _replacement(self, atom: Atom) -> Term:
        if atom.operator == COUNT:
            return terms.apply(COUNT, detail=atom.meaning)
        if _method(atom):
            return terms.apply(atom.operator, untouched(atom.operands[0]), *map(self.term, atom.operands[1:]))
        return self._rebuilt(atom)


def is_count(variable: Atom) -> bool:
    """Whether it is the number of items in a container or a tensor, or along one of its dimensions."""
    if variable.operator == PART:
        return bool(_COUNTING_FIELD.search(name := name_of(variable)) or _SHAPE.search(name))
    return variable.operator == COUNT or bool(_method(variable))


def may_well_be_zero(variable: Atom) -> bool:
    """Whether it counts all the items, or the first dimension. The others are more often a model's constants."""
    return is_count(variable) and name_of(variable).endswith(("()", "(0)", "size", "size_", "shape", "shape_"))


def is_of_pytorch(variable: Atom) -> bool:
    return bool(_method(variable)) and variable.operator.startswith(("at::", "torch::"))


def is_downloaded(variable: Atom) -> bool:
    """Whether a copy or a kernel left it in the host's memory, or it is the value of a tensor."""
    return _origin(variable) is Source.WRITTEN or (variable.operator == COUNT and name_of(variable).endswith(".item()"))


def _origin(variable: Atom) -> object:
    holder: Atom | None = variable
    while holder and holder.operator in (PART, SHIFTED, TOUCHED):
        holder = holder.operands[0].atom
    return holder.meaning if holder else None


def is_given(variable: Atom) -> bool:
    """Whether it comes from outside the function, as a parameter, a member, a global or the count of something."""
    if variable.operator == COUNT or _method(variable):
        return True
    meaning = _origin(variable)
    return isinstance(meaning, Input) or (isinstance(meaning, Allocation) and meaning.variable is not None)


def is_item_size(variable: Atom) -> bool:
    return variable.operator == "sizeof"


def is_of_a_template(variable: Atom) -> bool:
    return variable.operator in ("sizeof", TEMPLATE)


def is_a_constant(variable: Atom) -> bool:
    """One that is not in sight: a template's, a policy's, or a name that nothing declares."""
    return is_of_a_template(variable) or variable.operator == "function" or "::" in name_of(variable).partition(".")[0]


def may_be_any_number(variable: Atom) -> bool:
    """Not what a loop or an unread function has worked out, which may be a multiple of something."""
    return variable.meaning not in (Source.BLURRED, Source.TURN) and variable.operator not in ("call", "sizeof")


@terms.remembered
def name_of(variable: Atom | None) -> str:
    """As the code might spell it. Empty if it has no name."""
    if variable is None:
        return ""
    meaning, holder = variable.meaning, name_of(variable.operands[0].atom) if variable.operands else ""
    if isinstance(meaning, Input | Allocation):
        return meaning.name
    if variable.operator in (COUNT, TEMPLATE):
        return str(meaning)
    if method := _method(variable):
        indices = ", ".join("i" if each.parts else str(each.constant) for each in variable.operands[1:])
        return f"{holder}.{method}({indices})".lstrip(".")
    if variable.operator not in (PART, TOUCHED):
        return ""
    if not holder:
        return meaning if isinstance(meaning, str) and meaning.isidentifier() else ""
    if variable.operator == TOUCHED or meaning == "*" or variable.operands[1:] == (ZERO,):
        return holder
    if meaning == "$items":
        return f"{holder}[i]"
    if isinstance(meaning, str):
        return f"{holder}.{'size()' if meaning == '$count' else meaning}".removeprefix("this.")
    return f"{holder.removesuffix('[i]')}[i]"
