import re
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from mmsearch.query.library import Library
from mmsearch.query.parse import parse

TODAY = date(2024, 7, 10)
SIGNS = {"shows": "[{}]", "person": "@{}", "place": "^{}", "named": "#{}", "taken": "~{}"}
SIGNS["titled"] = "§{}"
OPERATORS = {" and ": " & ", " or ": " | ", "not ": "!"}


def in_signs(tree):
    def sign(found):
        return OPERATORS.get(found[0]) or SIGNS[found[1]].format(found[2])

    return re.sub(r"(\w+) “(.*?)”(?: \[.*?\])?| and | or |not ", sign, str(tree))


def test_every_query_of_the_table_has_its_tree(library):
    lines = Path(__file__).with_name("queries.txt").read_text("utf-8").splitlines()
    rows = (line.partition(" => ") for line in lines if line and not line.startswith("# "))
    table = {query: tree or f"[{query}]" for query, _, tree in rows}
    assert len(table) >= 300
    assert {query: in_signs(parse(query, library, TODAY)) for query in table} == table


@pytest.mark.parametrize("unit", ["1", "!", "(", "猫", "a-B", "Ingrid in Paris, not 2019 ", "no "])
def test_a_query_at_the_limit_is_read_with_few_look_ups(library, monkeypatch, unit):
    asked = set()
    monkeypatch.setattr(Library, "having", lambda _, *tokens: asked.add(tokens) or np.arange(0))
    tree = parse(("in X" + unit * 10_000)[:10_000], library, TODAY)
    assert len([*tree.leaves()]) <= 64 and len(asked) < 200
