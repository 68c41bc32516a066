"""Options that several commands share."""

import functools
import glob
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from platformdirs import user_data_path

import mmsearch

Command = Callable[..., None]
_CONDITION = re.compile(r"([^<>!=]+?)\s*([<>!~]=|[<>]|==?)\s*(.*)", re.DOTALL)
_LISTS = {"=": "in", "==": "in", "!=": "not in", "~=": "contains"}

model_option = click.option(
    "--model", metavar="FOLDER", help="A checkpoint, in place of the shipped model."
)
encoder_option = click.option(
    "--encoder", metavar="NAME", help="Another encoder: its name on the hub, or its folder."
)
device_option = click.option(
    "--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps.  [default: the best there is]"
)
null_option = click.option(
    "-0", "--null", is_flag=True, help="Print paths only, each ended by NUL, for xargs."
)
text_weight_option = click.option(
    "--text-weight", type=float, metavar="W", help="The text score's weight.  [default: fitted]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
effort_option = click.option(
    "--effort",
    type=click.Choice(["fast", "standard", "deep"]),
    default="standard",
    show_default=True,
    help="How hard to rank.",
)
direction_option = click.option(
    "--direction",
    type=click.Choice(["both", "forward", "backward"]),
    default="both",
    show_default=True,
    help="Which way the caption model reads.",
)


def _depth(value: str) -> int | str:
    if value != "all" and not value.isdecimal():
        raise click.BadParameter(f"{value!r} is neither a count nor 'all'.")
    return value if value == "all" else int(value)


rerank_option = click.option(
    "--rerank", type=_depth, metavar="N|all", help="How many hits the caption model reorders."
)


def expand_wildcards(_: object, __: object, names: tuple[str, ...]) -> tuple[str, ...]:
    """Windows' shells leave *.jpg to the program. Click would expand --exclude's patterns too."""

    def matches(name: str) -> list[str]:
        if os.path.lexists(path := os.path.expanduser(name)) or not {"*", "?"} & set(name):
            return [name]
        return sorted(glob.glob(path.replace("[", "[[]"), recursive=True)) or [name]

    return tuple(match for name in names for match in matches(name))


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the repeatable options that were left out, for which click gives ()."""
    return {name: each for name, each in options.items() if not isinstance(each, tuple) or each}


def typed(text: str) -> Any:
    """A number, true, false or null as in JSON. Anything else is text."""
    is_number = re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?", text)
    return json.loads(text) if is_number or text in ("true", "false", "null") else text


def _period(text: str) -> str | tuple[str | None, str | None]:
    start, dots, end = text.partition("..")
    if not start and not end:
        raise click.BadParameter("Give a date or a range, such as 2024 or 2024-06..2024-08.")
    return (start or None, end or None) if dots else text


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
            either = [typed(value)] if value == "null" else dict.fromkeys([typed(value), value])
            tests.setdefault(sign, []).extend([value] if sign == "contains" else either)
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
    "--taken", type=_period, metavar="WHEN", help="2024, 'last summer', 2024-06..2024-08 or 2020.."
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


def filter_options(command: Command) -> Command:
    return id_option(folder_option(taken_option(where_option(command))))


def array(text: str) -> Any:
    import numpy as np

    try:
        return np.load(Path(text).expanduser())
    except (ValueError, EOFError):
        raise click.BadParameter(f"{text} was not written by numpy.save.") from None


def assignment(text: str, example: str = "album=Rome") -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name:
        raise click.BadParameter(f"{text!r} is not like {example}.")
    return name, typed(value)


def chosen_model(source: str | None, encoder: str | None) -> "mmsearch.Model | str | None":
    """A checkpoint stays a name, so that it loads only if it is needed."""
    if encoder is None:
        return source
    device = click.get_current_context().params.get("device")
    return mmsearch.load_model(source, encoder=encoder, device=device)


def with_collection(command: Command) -> Command:
    """Add --collection and --database, and pass the open collection as the first argument."""

    @click.option(
        "-c",
        "--collection",
        metavar="FOLDER",
        envvar="MMSEARCH_COLLECTION",
        show_envvar=True,
        default=lambda: user_data_path("mmsearch", appauthor=False) / "collection",
        show_default="in your data folder",
        type=click.Path(),
        help="The collection.",
    )
    @click.option(
        "--database",
        metavar="URL",
        envvar="MMSEARCH_DATABASE",
        show_envvar=True,
        help="A PostgreSQL server that holds the catalogue.",
    )
    @functools.wraps(command)
    def opened(collection: str, database: str | None, **options: Any) -> None:
        context = click.get_current_context()
        if context.get_parameter_source("collection") is not ParameterSource.COMMANDLINE:
            collection = context.find_root().params["collection"] or collection
        settings = {name: options.pop(name, None) for name in ("device", "index")}
        settings["model"] = chosen_model(options.pop("model", None), options.pop("encoder", None))
        with mmsearch.Collection(collection, database=database, **settings) as photos:
            command(photos, **options)

    return opened
