"""Terms and records, whose shortcuts all of the analysis relies on."""

import dataclasses
import pickle
import random

import pytest

from launchlint.core.records import mutable, node, record
from launchlint.effects.values import Source
from launchlint.symbolic import terms
from launchlint.symbolic.terms import add, multiply, subtract


def test_equal_terms_are_one_object():
    a, b = terms.symbol().term, terms.symbol().term
    assert multiply(add(a, b), subtract(a, b)) is subtract(multiply(a, a), multiply(b, b))
    assert subtract(add(a, b), b) is a and subtract(a, a) is terms.Term(0)
    assert add(a, b) is not subtract(a, b)


def test_a_term_knows_its_sorts_of_leaves_without_looking():
    chance, sorts = random.Random(0), (Source.TURN, Source.BLURRED)
    made = [terms.symbol(each).term for each in (*sorts, None, None, None)]
    ways = add, subtract, lambda *both: terms.apply("f", *both), lambda *both: terms.symbol(None, both).term
    for _ in range(200):
        made.append(term := chance.choice(ways)(*chance.sample(made, 2)))
        assert [term.has(sort) for sort in sorts] == [any(it.meaning is sort for it in term.leaves()) for sort in sorts]


@record
class Point:
    x: int
    y: int = 0


@node
class Mark:
    at: Point


@mutable
class Trail:
    marks: list[Mark] = dataclasses.field(default_factory=list)


def test_records_behave_as_dataclasses_do():
    assert Point(1) == Point(x=1, y=0) != Point(1, 2) and len({Point(1), Point(1)}) == 1
    assert Mark(Point(1)) != Mark(Point(1))
    assert dataclasses.replace(Point(1), y=2) == pickle.loads(pickle.dumps(Point(1, 2)))
    assert repr(Mark(Point(1))) == "Mark(Point(1, 0))"
    assert Trail().marks == [] and Trail().marks is not Trail().marks
    with pytest.raises(TypeError, match="'x'"):
        Point()
