"""The rows of `rules/models/`, and users' own."""

import pytest

from launchlint import UsageError, models


def test_every_built_in_row_is_well_formed_and_no_name_has_two():
    rows = models.built_in_rows()
    for row in rows:
        models.validate(row)
    names = [name for row in rows for name in models.names_of(row)]
    assert sorted(names) == sorted(set(names))


def test_a_users_pattern_beats_our_exact_name():
    found = models.with_rows([{"names": ["cudaMem*"], "effect": "none"}]).find("cudaMemcpy")
    assert found.effect == "none" and found.overrides


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"names": ["f"]}, "needs `names` and `effect`"),
        ({"names": "f", "effect": "none"}, "`names` must be a list of strings"),
        ({"names": ["f"], "effect": "synchronise"}, "did you mean `synchronize`"),
        ({"names": ["f"], "effect": "copy", "arguments": ["to", "form"]}, "did you mean `from`"),
        ({"names": ["f"], "effect": "copy", "argument": []}, "did you mean `arguments`"),
        ({"names": ["f"], "effect": "copy", "fields": {"to": 1}}, "must be a table of strings"),
    ],
)
def test_a_malformed_row_is_refused_with_its_cause(row, message):
    with pytest.raises(UsageError, match=message):
        models.with_rows([row])
