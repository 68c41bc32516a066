"""Options that several commands share."""

import functools
import glob
import json
import os
import re
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource
from platformdirs import user_data_path

import mmsearch

Command = Callable[..., None]

model_option = click.option(
    "--model", metavar="FOLDER", help="A checkpoint, in place of the shipped model."
)
encoder_option = click.option(
    "--encoder", metavar="NAME", help="Another encoder: its name on the hub, or its folder."
)
device_option = click.option(
    "--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps.  [default: the best there is]"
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
        settings = {name: options.pop(name, None) for name in ("model", "device", "index")}
        if (encoder := options.pop("encoder", None)) is not None:
            source, device = settings["model"], settings["device"]
            settings["model"] = mmsearch.load_model(source, encoder=encoder, device=device)
        with mmsearch.Collection(collection, database=database, **settings) as photos:
            command(photos, **options)

    return opened
