"""The options that choose photos by folder, date and field."""

import re
from typing import Any

import click

from mmsearch.cli.options import typed

_CONDITION = re.compile(r"([^<>!=]+?)\s*([<>!~]=|[<>]|==?)\s*(.*)", re.DOTALL)
_LISTS = {"=": "in", "==": "in", "!=": "not in", "~=": "contains"}


def _period(text: str) -> tuple[str | None, str | None]:
    start, dots, end = text.partition("..")
    if not start and not end:
        raise click.BadParameter("Give a date or a range, such as 2024 or 2024-06..2024-08.")
    return start or None, (end if dots else start) or None


def _conditions(texts: list[str]) -> dict[str, Any]:
    """From album=Rome and rating>=4 to the API's `where`."""
    if not texts:
        raise click.BadParameter("'--where or' needs a condition before it and after it.")
    where: dict[str, dict[str, Any]] = {}
    for text in texts:
        if not (parts := _CONDITION.fullmatch(text)):
            raise click.BadParameter(f"{text!r} is not like album=Rome or 'rating>=4'.")
        field, operator, value = parts.groups()
        tests, sign = where.setdefault(field, {}), _LISTS.get(operator, operator)
        repeated = operator not in _LISTS and sign in tests
        if repeated or (tests and ("in" in tests) != (sign == "in")):
            raise click.BadParameter(f"{text!r} clashes with an earlier condition on {field}.")
        if operator in _LISTS:
            # A shell cannot say whether 123 is a number or text, so both match.
            either = [value] if sign == "contains" else dict.fromkeys([typed(value), value])
            tests.setdefault(sign, []).extend(either)
        else:
            tests[sign] = typed(value)
    return where


def _where(_: object, __: object, texts: tuple[str, ...]) -> list[dict[str, Any]] | None:
    alternatives: list[list[str]] = [[]]
    for text in texts:
        if text == "or":
            alternatives.append([])
        else:
            alternatives[-1].append(text)
    return [_conditions(each) for each in alternatives] if texts else None


folder_option = click.option(
    "--folder", multiple=True, metavar="FOLDER", help="Absolute, or within a folder that was added."
)
taken_option = click.option(
    "--taken", type=_period, metavar="FROM..TO", help="2024, 2024-06..2024-08, 2020.. or ..2019."
)
where_option = click.option(
    "--where",
    multiple=True,
    callback=_where,
    metavar="CONDITION",
    help="album=Rome, 'rating>=4', or name~=shoe for text within. Repeat it: values of one field "
    "are alternatives, and so are the conditions on each side of '--where or'.",
)
id_option = click.option("--id", "ids", multiple=True, metavar="ID", help="This photo. Repeatable.")
