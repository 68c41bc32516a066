"""The search command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mmsearch.cli.filters import folder_option, id_option, taken_option, where_option
from mmsearch.cli.options import (
    device_option,
    effort_option,
    given,
    json_option,
    model_option,
    rerank_option,
    with_collection,
)
from mmsearch.cli.output import counted, note, print_json, print_terminated, row
from mmsearch.display.text import clock

if TYPE_CHECKING:
    from mmsearch import Collection


def _page(text: str) -> Path:
    page = Path(text).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot overwrite a photo
        raise click.BadParameter(f"{text} does not end in .html.")
    if not os.access(page.parent, os.W_OK):
        raise click.BadParameter(f"The folder {page.parent} does not exist or is read-only.")
    return page


def _vector(text: str) -> Any:
    import numpy as np

    try:
        return np.load(Path(text).expanduser())
    except (ValueError, EOFError):
        raise click.BadParameter(f"{text} was not written by numpy.save.") from None


@click.command()
@click.argument("words", nargs=-1)
@click.option("-k", type=int, default=10, show_default=True, help="How many hits.")
@click.option("--all", "every", is_flag=True, help="No limit: use it with --min-confidence.")
@click.option("--offset", type=int, default=0, help="Pass over this many hits first.")
@click.option("--image", metavar="FILE", help="Find photos like this file.")
@click.option("--like", multiple=True, metavar="ID", help="Find photos like this hit. Repeatable.")
@click.option("--unlike", multiple=True, metavar="ID", help="Steer away from this hit. Repeatable.")
@click.option("--vector", type=_vector, metavar="FILE", help="Find photos near this .npy vector.")
@click.option("--without", multiple=True, metavar="WORDS", help="Steer away from this.")
@folder_option
@taken_option
@where_option
@id_option
@click.option("--group-by", metavar="FIELD", help="One hit for each value of this field.")
@click.option("--min-confidence", type=float, metavar="0..1", help="Drop unlikely matches.")
@click.option("--sort", metavar="FIELD", help="Reorder the hits. --sort=-taken is newest first.")
@click.option("--pixels-only", is_flag=True, help="Read no names, places, dates or negation.")
@effort_option
@rerank_option
@json_option
@click.option("-0", "--null", is_flag=True, help="Print paths only, each ended by NUL, for xargs.")
@click.option("--html", type=_page, metavar="FILE", help="Also write a contact sheet.")
@click.option("--copy-to", metavar="FOLDER", help="Also copy the hits there. Overwrites nothing.")
@model_option
@device_option
@with_collection
def search(
    photos: "Collection",
    words: tuple[str, ...],
    every: bool,
    as_json: bool,
    null: bool,
    html: Path | None,
    copy_to: str | None,
    **options: Any,
) -> None:
    """Find photos by a sentence, an image or both.

    Prints each hit's score and path, best first.
    """
    query = " ".join(words) if words else None
    example = options["image"] or ", ".join(options["like"])
    if query is None and not example and options["vector"] is None:
        raise click.UsageError("Say what to look for, or give --image.")
    if as_json and null:
        raise click.UsageError("Give --json or -0, not both.")
    if every:
        options["k"] = None
    hits = photos.search(query, **given(options))
    if html:
        from mmsearch.display.grid import contact_sheet

        html.write_text(
            contact_sheet(hits, query or f"Like {example or 'a vector'}"), encoding="utf-8"
        )
    if copy_to is not None:
        note(f"Copied {counted(len(hits.copy_to(copy_to)), 'file')} to {copy_to}")
    if as_json:
        print_json([hit.to_dict() for hit in hits])
        return
    for hit in hits:
        if not null:
            moment = [] if hit.seconds is None else [clock(hit.seconds)]
            row(f"{hit.score:.3f}", hit.path or hit.id, *moment)
        elif hit.path:  # an id that looks like a path must not reach `xargs rm`
            print_terminated(hit.path)
    if not hits:
        note("No photos match.")
